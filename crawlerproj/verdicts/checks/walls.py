"""`bot_wall`: the answer is a challenge or a block, and not the page.

The check uses only what a vendor sends when it blocks. Headers such as `x-datadome` and `x-iinfo`,
and captcha scripts, are on good pages too.
"""

import re
from typing import NamedTuple

from crawlerproj.verdicts.checks.answer import MOST_READ, Answer
from crawlerproj.verdicts.checks.signals import Signal, find_signal, plain_title, signals_of


class _Header(NamedTuple):
    vendor: str
    on_success: tuple[str, ...] = ()  # These values count even below status 400.
    statuses: range | tuple[int, ...] = range(400, 1000)  # With these statuses, any value counts.


_HEADERS = {
    b"Cf-Mitigated": _Header("Cloudflare", ("challenge",)),
    b"X-Vercel-Mitigated": _Header("Vercel", ("challenge", "deny")),
    b"X-Amzn-Waf-Action": _Header("AWS WAF", ("challenge", "captcha")),
    b"Sg-Captcha": _Header("SiteGround", ("challenge",)),
    b"X-Dd-B": _Header("DataDome", statuses=(401, 403)),
    b"X-Sucuri-Block": _Header("Sucuri"),
    b"X-Px-Blocked": _Header("HUMAN"),
}
_SIGNALS = signals_of("bot_wall")
_CODES = tuple(signal for signal in _SIGNALS if signal.code)
# Titles that make a page worth a closer look. Articles have them too.
_ASKING = (
    r"(?:just a|one) moment(?:, please)?|please wait|checking your browser.*|one more step"
    r"|(?:client|browser|security|robot|bot) (?:challenge|check|verification|checkpoint).*"
    r"|amazon\.[a-z.]+|establishing a secure connection"
    r"|challenge validation|human verification|verification required|captcha.*|access denied"
    r"|(?:please )?verify(?:ing)? (?:that )?you.{1,4}e (?:a |not a )?(?:human|robot|bot)"
    r"|(?:.* - )?are you (?:a )?(?:human|robot|bot)|robot or human|bot or not"
    r"|you are being redirected|nur einen moment|einen moment bitte|sicherheits(?:über)?prüfung"
    r"|un instant|un momento"
    r"|um momento|even geduld|vérification de sécurité|один момент|проверка браузера|вы не робот"
    r"|ой|しばらくお待ちください|请稍候|.{0,4}安全验证|人机验证|잠시만 기다리십시오"
)
_TITLES = re.compile("|".join([_ASKING, *(signal.title for signal in _SIGNALS if signal.title)]))
_ASKS_FOR_PROOF = re.compile(
    r"(?:verify|verifying|confirm|prove|sure|know) (?:that )?you.{1,4}e (?:a |not a )?"
    r"(?:human|robot|bot)\b|checking (?:your browser|if the site connection is secure)"
    r"|verif(?:y|ying) your browser|unusual (?:traffic|activity) from your"
    r"|enable javascript and cookies to continue|blocked by network security"
    r"|checking the site connection security|you.re a human or a bot"
    r"|kein roboter|pas un robot|no eres un robot|не робот"
)
_CAPTCHA = re.compile(
    r"""class=["']?[\w -]{0,80}?(?:g-recaptcha|h-captcha|cf-turnstile|frc-captcha|smart-captcha)"""
    r"|<altcha-widget"
)
_FORM_FIELD = re.compile(r"""<textarea(?![^>]{0,200}captcha)|type=["']?(?:password|email)""")
_ANY_FIELD = re.compile(r"<input\b(?![^>]{0,300}(?:hidden|submit|checkbox|search|captcha))")
_IMPERVA_FRAME = re.compile(r"<iframe\b[^>]{0,500}/_incapsula_resource")
_CHALLENGE_URL = re.compile(
    r"https?://(?:(?:www\.)?google\.[a-z.]+/sorry/|validate\.perfdrive\.com/"
    r"|geo\.captcha-delivery\.com/|wappass\.baidu\.com/static/captcha/|unblock\.federalregister\."
    r"|[^/]+/(?:showcaptcha\?|splashui/(?:captcha|challenge)|\.well-known/sgcaptcha/"
    r"|\.within\.website/\?|sorry/index\?continue=))"
)
_REFUSING = frozenset({401, 403, 405, 406, 429, 503})
_SEARCHED_UP_TO = max(signal.largest for signal in _CODES)
_SHORT = 2000  # A page of so few bytes holds nothing else.
_FEW_WORDS = 700


def bot_wall(answer: Answer) -> str | None:
    if found := _by_head(answer) or _by_page(answer):
        return f"A bot wall answered instead of the page: {found}."
    return None


def _by_head(answer: Answer) -> str | None:
    status = answer.status
    for name in _HEADERS.keys() & dict.keys(answer.headers):
        vendor, on_success, statuses = _HEADERS[name]
        value = answer.header(name)
        if status in statuses or value in on_success:
            return f"{vendor}, by the header {name.decode().lower()}: {value[:40]}"
    if status == 999:
        return "status 999, which LinkedIn gives to bots"
    if status == 403 and answer.header(b"Server") == "akamaighost" and len(answer.body) < _SHORT:
        return "Akamai, by a short 403 from its edge"
    if answer.chain and _CHALLENGE_URL.match(answer.url):
        return "the URL redirects to a challenge"
    return None


def _by_page(answer: Answer) -> str | None:
    size = len(answer.body)
    if not size or size > MOST_READ:
        return None
    title = plain_title(answer)
    is_suspect = answer.status in _REFUSING or bool(_TITLES.fullmatch(title))
    if size < (_SHORT if title else _SEARCHED_UP_TO) and _is_imperva(answer):
        return "Imperva, by a page that holds only its frame or script"
    if is_suspect and answer.has_many_tags:
        return None
    if is_suspect:
        # Cloudflare's rate limit looks like its block page, but it ends after a wait.
        is_rate_limit = answer.status == 429 and "cloudflare" in title
        signal = find_signal(_CODES if is_rate_limit else _SIGNALS, answer)
        return _describe(signal, answer) if signal else _by_demand(answer, title)
    if size > _SEARCHED_UP_TO:
        return None
    # Searching every page for every code would cost too much. Anubis translates its title.
    if title and not answer.is_stub and b"anubis_challenge" not in answer.body:
        return None
    if signal := find_signal(_CODES, answer, size):
        return _describe(signal, answer)
    may_ask = size < _SHORT and (b" human" in answer.body or b"a robot" in answer.body)
    return _by_demand(answer, title) if may_ask else None


def _is_imperva(answer: Answer) -> bool:
    """Returns True if the page holds only Imperva's frame or script.

    Imperva also adds its script to good pages, and uses its frame when a server is down.
    """
    if b"Incapsula" not in answer.body or answer.status in (502, 504):
        return False
    if _IMPERVA_FRAME.search(answer.markup) or answer.text.startswith("request unsuccessful."):
        return len(answer.text) < 200
    holds_more = answer.title or answer.lines or "<div" in answer.markup
    is_its_script = "/_incapsula_resource" in answer.markup and answer.markup.count("src=") <= 1
    return is_its_script and not holds_more


def _describe(signal: Signal, answer: Answer) -> str:
    if signal.code:
        return f"{signal.name}, by {signal.code.decode()} in a page with little text"
    return f"{signal.name}, by its page {answer.title!r}"


def _by_demand(answer: Answer, title: str) -> str | None:
    """Returns the evidence if the page asks for proof of a human, and has no other content."""
    if answer.has_many_links or answer.prose > _FEW_WORDS or _FORM_FIELD.search(answer.markup):
        return None
    if answer.is_success and _ANY_FIELD.search(answer.markup):  # The form is the site's own.
        return None
    can_test = "<script" in answer.markup or "<form" in answer.markup or not answer.is_success
    if can_test and (demand := _ASKS_FOR_PROOF.search(answer.text)):
        return f"the page says {demand[0]!r}"
    if _CAPTCHA.search(answer.markup) and (answer.status != 503 or _TITLES.fullmatch(title)):
        return "the page holds a captcha and little else"
    return None
