"""`parked`: the domain shows a parking or for-sale page.

A page must say so of itself and have little else to say, or be a parking service's own.
"""

import re

from crawlerproj.verdicts.checks.addresses import site_name
from crawlerproj.verdicts.checks.answer import MOST_READ, Answer
from crawlerproj.verdicts.checks.signals import find_signal, signals_of

_MARKET = re.compile(
    r"https?://(?:[^/]+\.)?(?:sedoparking\.com/|parkingcrew\.net/|forsale\.godaddy\.com/"
    r"|forsale\.dynadot\.com/|sedo\.(?:com|de)/(?:search/details|sales-landing)"
    r"|(?:afternic|godaddy)\.com/forsale/|afternic\.com/domain/|hugedomains\.com/domain_profile"
    r"|(?:dan|undeveloped)\.com/(?:[a-z-]+/)?buy-domain/|(?:atom|squadhelp)\.com/name/"
    r"|buydomains\.com/lander/|brandbucket\.com/names/|domainmarket\.com/buynow/"
    r"|(?:dropcatch|expireddomains)\.com/domain/|sav\.com/(?:auctions?|marketplace)/)"
)
_SIGNALS = signals_of("parked")
_TO_LANDER = re.compile(rb"""location(?:\.href)?\s*=\s*["']/lander["'?]""")
_SITE_KEY = re.compile(rb"<html\b[^>]{0,200}\bdata-adblockkey=")

_NAME = r"(?:[\w-]{1,63}\.){1,4}[^\W\d_]{2,24}"
_ITS = rf"(?: [„“«'\"]?{_NAME}[“”»'\"]?)?"
_STATEMENTS = (
    rf"(?:(?:this|the) (?:premium )?domain(?: name)?{_ITS}|domain(?: name)?{_ITS}|{_NAME})"
    r" (?:(?:is|may be|might be) (?:now |currently |still )?(?:(?:available |listed |up )?for sale"
    r"|available for purchase|parked)|has (?:expired|been parked)|is expired)",
    rf"(?:this (?:web ?)?(?:site|page)) is (?:for sale|parked)|{_NAME} for sale$",
    rf"the owner of {_NAME} is offering it for sale",
    r"(?:premium )?domain(?: name)? (?:for sale|parked|expired)$|parked domain(?: name on .*)?$",
    r"this (?:domain(?: name)?|name) (?:was|has been|is) (?:just |recently |now |already )?"
    r"(?:registered(?:$| at| with| via| on behalf)|reserved$)",
    r"(?:diese )?(?:neue )?domain (?:wurde |ist )?(?:im kundenauftrag|bereits|soeben)"
    r" (?:bei \S+ )?(?:registriert|reserviert)",
    rf"(?:(?:diese|die) domain{_ITS}|domain|{_NAME}) (?:(?:steht|ist) (?:\w+ ){{0,2}}"
    r"(?:zum verkauf|zu verkaufen|geparkt)|zu verkaufen|(?:kann|können sie) .{0,20}"
    r"(?:kaufen|gekauft|erworben|erwerben)|wurde (?:\w+ ){0,2}geparkt)",
    rf"(?:(?:ce|le) (?:nom de )?domaine{_ITS}|{_NAME}) est "
    r"(?:peut-être )?(?:à vendre|en vente|parqué)",
    r"nom de domaine (?:à vendre|en vente)$",
    rf"(?:(?:este|el|o) dom[ií]nio{_ITS}|dom[ií]nio|{_NAME}) "
    r"(?:(?:est[aá]|puede estar|pode estar) )?"
    r"(?:en venta|a la venta|[aà] venda|aparcado|estacionado)",
    rf"(?:(?:questo|il) dominio{_ITS}|dominio|{_NAME}) "
    r"(?:è |potrebbe essere )?(?:in vendita|parcheggiato)",
    rf"(?:(?:deze |dit |de )?domein(?:naam)?{_ITS}|{_NAME}) "
    r"(?:is |staat )?(?:te koop|geparkeerd|gereserveerd)",
    rf"(?:(?:ta )?domena{_ITS}|{_NAME}) (?:jest )?(?:wystawiona )?(?:na sprzedaż|zaparkowana)",
    rf"(?:(?:tato |táto )?doména{_ITS}|{_NAME}) (?:je )?(?:na pr(?:odej|edaj)|zaparkov)",
    rf"(?:(?:den här |denna |dette )?dom[äæe]n\w*{_ITS}|{_NAME}) "
    r"(?:är|er) (?:till salu|til salgs?|parker\w+)",
    rf"(?:(?:tämä )?(?:verkkotunnus|domain){_ITS}|{_NAME}) (?:on )?myynnissä",
    r"(?:ez )?a domain (?:név )?eladó|acest domeniu este de vânzare",
    r"(?:bu )?(?:alan adı|domain) satılık|satılık (?:alan adı|domain)$",
    rf"(?:(?:этот |данный |цей )?домен(?:ное имя)?{_ITS}|{_NAME}) (?:возможно )?"
    r"(?:прода[её]тся|продається|припаркован|выставлен на продажу)"
    r"|срок регистрации домена ист[её]к",
    r"(?:此|该|該|本|这个|您访问的)?(?:域名|網域)(?:正在|可以?|已)?(?:出售|转让|待售|过期|到期|停放)",
    r"このドメイン.{0,30}(?:販売中|売り出し中|販売されて|購入できます|お名前\.comで取得)",
    r"이 도메인은 .{0,12}판매"
    r"|هذا النطاق (?:معروض )?للبيع|domain ini dijual|tên miền này .{0,12}bán",
)
_STATEMENT = re.compile("|".join(_STATEMENTS))
_OFFER = re.compile(
    r"(?:buy|get|purchase|acquire|renew|bid on|[ei]nquire about) this domain(?: name)?(?: now)?$"
    r"|diese domain kaufen$|acheter ce (?:nom de )?domaine$|comprar? este dom[ií]nio$"
    r"|acquista questo dominio$|koop dit domein$"
    r"|купить (?:этот )?домен$|このドメインを購入"
)
_BARGAINING = re.compile(
    r"make (?:an )?offer|buy (?:it )?now|get a price|lease to own"
    r"|related searches|sponsored listings"
)
_SERVICE_TITLE = re.compile(
    rf"{_NAME} (?:is for sale [-|] (?:hugedomains|dan\.com|atom|brandbucket|buydomains)"
    r"|- (?:this website is for sale|diese website steht zum verkauf))"
    rf"|hugedomains\.com - {_NAME} is for sale|parked domain name on hostinger"
    rf"|the domain name {_NAME} is for sale \| |{_NAME} is registered at namecheap"
    r"|porkbun\.com \| parked domain|transip - reserved domain|strato - domain reserved"
)
_SENTENCE_END = re.compile(r"[.!?,:] | [-–—|] |[。！，]")
_TRIMMED = " .!¡?:»>→›"

# What makes a page worth reading: the word "domain" in some language, a name, or no real title.
_IN_TITLE = re.compile(
    r"dom[aeiíéäæ][inmí]|домен|域名|網域|ドメイン|도메인|النطاق|alan ad|verkkotunnus|tên miền"
    r"|sale\b|park(?:ed|ing)|^(?:[\w-]+\.[^\W\d]|loading|redirecting|$)"
)
_IN_SHORT_BODY = re.compile(rb"om(?:ain|ein|inio|\xc3\xadnio|en[ae]\b|\xc3[\xa4\xa6\xa9]n)")
_IN_OTHER_SCRIPTS = re.compile("омен|域名|ドメイン|도메인|النطاق".encode())
_LARGE = 64_000  # bytes
_SMALL = 12_000
_SHORT = 3_000
_FEW_WORDS = 800  # characters
_SOME_WORDS = 4_000


def parked(answer: Answer) -> str | None:
    found = _by_redirect(answer)
    if not found and answer.is_success and 0 < len(answer.body) <= MOST_READ:
        found = _by_ad_key(answer) or _by_content(answer)
    return found and f"The domain is parked or for sale: {found}."


def _by_redirect(answer: Answer) -> str | None:
    """Returns the evidence if the URL leads to a market's listing of this same domain.

    A listing of another domain does not count, since a short link may lead to any.
    """
    if not answer.chain or not _MARKET.match(answer.url):
        return None
    first, last = site_name(answer.first_url), site_name(answer.url)
    label = max(first.split(".")[:-1], key=len, default=first)
    if first in last or label not in answer.url.lower().partition(last)[2]:
        return None
    return f"it redirects to {last}"


def _by_ad_key(answer: Answer) -> str | None:
    """Returns the evidence if the page has the key that lets its ads through ad blockers.

    Parking services have such a key, and few other sites do.
    """
    in_header = dict.__contains__(answer.headers, b"X-Adblock-Key")
    if not in_header and not _SITE_KEY.search(answer.body, 0, 500):
        return None
    if answer.has_many_links or "<article" in answer.markup:
        return None
    return "the page has a parking service's ad key"


def _by_content(answer: Answer) -> str | None:
    title = answer.title[:200].lower()
    is_suspect = bool(_IN_TITLE.search(title))
    if is_suspect and _SERVICE_TITLE.match(title):
        return f"its title is {answer.title[:200]!r}"
    if (is_suspect or answer.is_stub) and (found := _by_lander(answer)):
        return found
    if (is_suspect and title) or _mentions_domains(answer.body):
        return _by_words(answer, title)
    return None


def _by_lander(answer: Answer) -> str | None:
    body, size = answer.body, len(answer.body)
    if size < 400 and _TO_LANDER.search(body) and not answer.lines:
        return "the page only leads to GoDaddy's /lander"
    if size > _LARGE or answer.has_many_links:
        return None
    signal = find_signal(_SIGNALS, answer, size)
    return f"the page is a lander of {signal.name}" if signal else None


def _by_words(answer: Answer, title: str) -> str | None:
    in_title = _statements([title])
    if any(site_name(answer.first_url) in sentence for sentence in in_title):
        return f"its title is {answer.title[:200]!r}"
    if not in_title and (answer.has_many_links or len(answer.body) > _LARGE):
        return None
    if answer.has_many_tags:
        return None
    text = answer.text
    if len(text) > _SOME_WORDS or ("<article" in answer.markup and answer.prose > _FEW_WORDS / 2):
        return None
    said = in_title + _statements(answer.lines)
    offers = [sentence for sentence in _sentences(answer.lines) if _OFFER.match(sentence)]
    if len(text) < _FEW_WORDS:
        is_parked = bool(said or offers)
    else:  # A site that is in use may carry a banner, but it has a title of its own.
        is_about_itself = bool(in_title) or bool(re.fullmatch(_NAME, title))
        has_no_content = answer.prose < _FEW_WORDS
        is_selling = bool(offers or _BARGAINING.search(text))
        is_parked = bool(said) and is_about_itself and (has_no_content or is_selling)
    return f"the page says {(said + offers)[0][:100]!r}" if is_parked else None


def _mentions_domains(body: bytes) -> bool:
    if len(body) > _SMALL:
        return False
    if b" for sale" in body or b"his domain" in body:
        return True
    if len(body) > _SHORT:
        return b" is parked" in body
    if _IN_SHORT_BODY.search(body) or b"OMAIN" in body:
        return True
    return not body.isascii() and bool(_IN_OTHER_SCRIPTS.search(body))


def _sentences(lines: list[str]) -> list[str]:
    return [part.strip(_TRIMMED) for line in lines for part in _SENTENCE_END.split(line)]


def _statements(lines: list[str]) -> list[str]:
    """Returns the sentences that say that a domain is parked or for sale.

    The domain's name may have a line to itself, so each line is also read with the next two.
    """
    joined = [" ".join(lines[at : at + 3]) for at, line in enumerate(lines) if len(line) < 70]
    return [sentence for sentence in _sentences(lines + joined) if _STATEMENT.match(sentence)]
