"""`soft_404`: the URL answers as one that cannot exist does.

As in Bar-Yossef et al. (2004), a probe asks for a random name in the same folder, and the hops,
the final URL and the text are compared. The texts must be the same but for numbers, the URL itself
and as much as varies between two probes: a real page may be mostly menus too.
"""

import re
from collections import Counter
from collections.abc import Iterable
from urllib.parse import unquote, urlsplit

from crawlerproj.verdicts.checks.addresses import around_id, is_home, plain_path
from crawlerproj.verdicts.checks.answer import MOST_READ, Answer, Sample, Wording

_WORD = re.compile(r"[a-z0-9]+|[^\x00-\x7f\W]+")
_EMBEDDED = re.compile(r"<(img|iframe|video|audio|embed|object|canvas)[\s>]")
_EMPTY_ROOT = re.compile(
    r"""<(?:main\b|app-root|div id=["']?(?:root|app|__next|__nuxt|content|main)\b)[^<>]*+>"""
    r"\s*+(?:loading[.…]*+\s*+)?</"
)
_SAYS_MISSING = re.compile(
    r"\b404\b|not (?:be )?found|(?:not|n.t) exist|no such|nicht gefunden|introuvable|no encontrad"
    r"|non trovat|não encontrad|niet gevonden|не найден|見つかりません|不存在"
)
_LARGE = 16_000  # bytes
_SHELL_TEXT = 200  # characters
_FEW_WORDS = 400  # characters of prose


def soft_404(answer: Answer) -> str | None:
    for sample in answer.samples:
        if _redirects_alike(answer, sample):
            target = sample.final_url[:200]
            return f"It redirects to {target}, as does {sample.url}, which cannot exist."
        if _reads_alike(answer, sample):
            return f"It shows the same page as {sample.url}, which cannot exist."
    return None


def is_sent_home(first_url: str, last_url: str) -> bool:
    """Returns True if a deep URL has ended at a home page, which is probed by default."""
    return _is_home_page(last_url) and not _is_home_page(first_url)


def can_be_judged(answer: Answer, asked: str) -> bool:
    """Returns True if a probe beside the URL `asked` could tell anything about this answer."""
    if not answer.is_success or _is_home_page(asked):
        return False
    is_large = _LARGE < len(answer.body) <= MOST_READ  # Its text is read only if its title fits.
    return not _is_same_path(answer.url, asked) or is_large or _has_text(answer)


def sample_of(answer: Answer, name: str) -> Sample:
    """Returns the sample of the answer to a probe, which asked for `name`."""
    last_redirect = answer.chain[-1].status if answer.chain else None
    sample = Sample(answer.first_url, answer.url, last_redirect)
    if not _has_text(answer):
        return sample
    echoes = name in answer.text or name in answer.title
    says_missing = answer.prose < _FEW_WORDS and bool(_SAYS_MISSING.search(answer.text))
    return sample._replace(wording=_wording(answer), echoes=echoes, says_missing=says_missing)


def common_to(first: Sample, second: Sample) -> Sample:
    """Returns a sample without what varies between answers, such as suggested products."""
    if not first.wording or not second.wording or first.wording[:2] != second.wording[:2]:
        return first._replace(wording=None)
    one, other = Counter(first.wording.text.split()), Counter(second.wording.text.split())
    wording = first.wording._replace(text=" ".join((one & other).elements()))
    return first._replace(wording=wording, varying=max(_weight(one - other), _weight(other - one)))


def is_in_place(sample: Sample) -> bool:
    """Returns True if the probe got its page without a redirect to some real page."""
    return _is_same_path(sample.final_url, sample.url)


def shows_that_ids_matter(answer: Answer, sample: Sample) -> bool:
    """Returns True if another id gave another page. Some sites ignore the parameter."""
    if not is_in_place(sample):
        return not _redirects_alike(answer, sample)
    if is_home(sample.url) or not sample.wording:  # Unknown ids may get the home page.
        return False
    return _has_text(answer) and _wording(answer)[:2] != sample.wording[:2]


def is_like(answer: Answer, sample: Sample) -> bool:
    return _redirects_alike(answer, sample) or _reads_alike(answer, sample)


def is_fallback(sample: Sample, home: Answer) -> bool:
    """Returns True if the probe got the home page, as from an app that routes by script."""
    return _has_wording_of(home, sample)


def _is_home_page(url: str) -> bool:
    return is_home(url) and not around_id(url)


def _is_same_path(url: str, other: str) -> bool:
    return plain_path(url) == plain_path(other) and bool(around_id(url)) == bool(around_id(other))


def _has_text(answer: Answer) -> bool:
    """Returns False for an app shell, which is the same for every URL, dead or alive."""
    if not 0 < len(answer.body) <= MOST_READ:
        return False
    if answer.is_rendered:
        return bool(answer.lines)
    if "<script" not in answer.markup:
        return bool(answer.lines or answer.title)
    if _EMPTY_ROOT.search(answer.markup):
        return False
    return len(answer.text) >= _SHELL_TEXT or bool(_SAYS_MISSING.search(answer.text))


def _redirects_alike(answer: Answer, sample: Sample) -> bool:
    """Returns True if the URL and the probe were redirected to the same page in the same way.

    A redirect with another status than the probe's was set up for this URL on purpose.
    """
    if not answer.chain or answer.chain[-1].status != sample.last_redirect:
        return False
    if _is_same_path(answer.url, answer.first_url):
        return False
    return _without(answer.url, answer.first_url) == _without(sample.final_url, sample.url)


def _without(final: str, asked: str) -> tuple[str, list[str]]:
    """Returns a final URL without the parameters that repeat what was asked for."""
    address, _, query = final.partition("?")
    path = unquote(urlsplit(asked).path).strip("/")
    return address, [part for part in query.split("&") if not path or path not in unquote(part)]


def _reads_alike(answer: Answer, sample: Sample) -> bool:
    is_exempt = is_home(answer.url) and not (around_id(answer.url) and around_id(sample.url))
    return not is_exempt and _has_wording_of(answer, sample)


def _has_wording_of(answer: Answer, sample: Sample) -> bool:
    if sample.wording is None:
        return False
    echoed: set[str] = set()
    if sample.echoes:
        for url in (answer.first_url, answer.url, sample.url):
            echoed.update(_words([url.lower(), unquote(url).lower()]))
    title = _counted(_words([answer.title.lower()]), echoed)
    if title != _counted(sample.wording.title.split(), echoed) or not _has_text(answer):
        return False
    _, headings, text = (_counted(words.split(), echoed) for words in _wording(answer))
    _, its_headings, its_text = (_counted(words.split(), echoed) for words in sample.wording)
    missing, extra = _weight(its_text - text), _weight(text - its_text)
    is_within_variation = missing <= sample.varying / 4 and extra <= sample.varying * 1.5
    return headings == its_headings and is_within_variation


def _wording(answer: Answer) -> Wording:
    headings = [text for tag, text in answer.shown.headings if tag == "h1"]
    shown = [*answer.lines, *_EMBEDDED.findall(answer.markup)]  # A picture is content too.
    return Wording(*(" ".join(_words(part)) for part in ([answer.title.lower()], headings, shown)))


def _words(lines: Iterable[str]) -> list[str]:
    """Returns the words without digits. The others are times, counters and ids of requests."""
    return [word for word in _WORD.findall(" ".join(lines)) if word.isalpha() or not word.isascii()]


def _counted(words: list[str], ignored: set[str]) -> Counter[str]:
    return Counter(word for word in words if word not in ignored)


def _weight(words: Counter[str]) -> int:
    return sum(len(word) * count for word, count in words.items())
