"""`error_page`: a 2xx page is only a message that there is no page or no site.

The title or a heading must be such a message as a whole, and the page must have little else to
say. Articles on errors have longer titles, or more text. `signals.py` lists the makers' pages.
"""

import re
from html import unescape

from crawlerproj.verdicts.checks.answer import MOST_READ, Answer, prose_in
from crawlerproj.verdicts.checks.signals import MESSAGES, find_signal, plain_title, signals_of

_SIGNALS = signals_of("error_page")
_TITLED = tuple(signal for signal in _SIGNALS if signal.title not in ("", ".*"))
_MAKERS_TITLE = re.compile("|".join(signal.title for signal in _TITLED))
# The other makers' pages have no title of their own, and begin with one of these headings.
_MAKERS_HEADING = re.compile("it works|server error in|whitelabel|.* functioning normally$")
_CPANEL = re.compile(r"/cgi-sys/(suspendedpage|defaultwebpage)\.cgi")

# Words that may stand before or after a message, but are no message by themselves.
_FILLER = (
    r"(?:http )?(?:error|fehler|erreur|errore|erro|fout|błąd|chyba|hata|ошибка|помилка|错误)?"
    r" ?(?:40[34]|410|50[0-4])(?: error)?|error|w?h?oo+ps|uh.oh|oh no|(?:we.re |we are )?sorry"
    r"|hoppla|o?ups|désolé|lo sentimos|извините|抱歉"
)
_GAP = r"[\W_]*"
_MESSAGE = re.compile(
    rf"{_GAP}(?:(?:{_FILLER}){_GAP}){{0,3}}(?:but )?(?:{'|'.join(MESSAGES.values())})"
    rf"{_GAP}(?:(?:{_FILLER}){_GAP})?"
)
_ONLY_404 = re.compile(rf"(?=.*404){_GAP}(?:(?:{_FILLER}){_GAP}){{1,3}}")
_TITLE_PARTS = re.compile(r" [-–—/:]+ |\s?[|·•‹›»«｜_]\s?")
_SENTENCE_END = re.compile(r"[.!] |。")
_HEADING = re.compile(rb"<[hH]([12])[^<>]{0,300}>(.{0,400}?)</[hH]", re.DOTALL)
_TAG = re.compile(r"<[^<>]*>")
_LONG_NUMBER = re.compile(r"&#\d{10,}")  # `unescape` raises on a huge one.
# PHP prints this and stops, so the page's open elements are never closed.
_PHP_CRASH = re.compile(
    rb"(?:\A|[\n>])(?:PHP )?(?:<b>)?((?:Fatal|Parse) error)(?:</b>)?: "
    rb"(?!.*</(?:html|body|pre|code|div|p|article)>).* (?:on line|in /)",
    re.DOTALL,
)

_LONGEST_MESSAGE = 120  # characters
_TINY = 600  # A page of so few bytes has its first line read, though that is no heading.
_SMALL = 16_000  # A page of up to this many bytes is searched for a message in a plain paragraph.
_KEY_WORDS = (
    *(b"t found", b" be found", b"t exist", b"suspended", b"icht gefunden", b"introuvable"),
    *(b"encontrada", b"non trovata", "не найдена".encode()),
)
_ONLY_A_MESSAGE = 300  # characters
_HEADINGS_WITHIN = 128 * 1024  # bytes
_CRASH_WITHIN = 6000  # bytes before the end
_MOST_PROSE = 400  # characters in paragraphs
# This is in bytes of UTF-8, since a Chinese character says as much as several letters.
_MOST_OWN_TEXT = 1200


def error_page(answer: Answer) -> str | None:
    if not answer.is_success or not 0 < len(answer.body) <= MOST_READ:
        return None
    found = _by_address(answer) or _by_php_crash(answer) or _by_wording(answer)
    return found and f"The server sent an error page with status {answer.status}: {found}."


def _by_address(answer: Answer) -> str | None:
    if answer.chain and (page := _CPANEL.search(answer.url)):
        return f"the URL redirects to cPanel's {page[1]}.cgi"
    return None


def _by_php_crash(answer: Answer) -> str | None:
    end = answer.body[-_CRASH_WITHIN:]
    crash = (b"Fatal error" in end or b"Parse error" in end) and _PHP_CRASH.search(end)
    if not crash:
        return None
    before = answer.body[: len(answer.body) - len(end) + crash.start(1)]
    if _has_content(answer.read_text(before.decode(errors="replace")).own_lines):
        return None  # A crash in the footer leaves a page that people can read.
    return f"PHP stopped with a {crash[1].decode().lower()}"


def _by_wording(answer: Answer) -> str | None:
    title, headings = plain_title(answer), _raw_headings(answer)
    signals = _TITLED if _MAKERS_TITLE.fullmatch(title) else ()
    if any(map(_MAKERS_HEADING.match, headings)):
        signals = _SIGNALS
    if signals and (signal := find_signal(signals, answer, len(answer.body))):
        return f"it is {signal.name}"
    parts = [part for part in _TITLE_PARTS.split(title) if _may_be_message(part)]
    body = answer.body if len(answer.body) <= _SMALL else b""
    has_key_word = any(map(body.__contains__, _KEY_WORDS))
    if parts or has_key_word or any(map(_may_be_message, headings)):
        return _message_of(answer, parts)
    return None


def _raw_headings(answer: Answer) -> list[str]:
    """Returns the first headings as the markup has them, hidden or not. It runs no parser."""
    body, start = answer.body, 0
    if len(body) <= _TINY:
        return [_text_in(answer, line) for line in re.split(rb"<(?:p|h\d|div|br)\b[^<>]*>", body)]
    found: list[str] = []
    while len(found) < 3 and (heading := _HEADING.search(body, start, _HEADINGS_WITHIN)):
        found.append(_text_in(answer, heading[2]))
        start = heading.end()
    return found


def _text_in(answer: Answer, markup: bytes) -> str:
    try:
        text = markup.decode()
    except UnicodeDecodeError:
        text = markup.decode(answer.find_encoding(), "replace")
    if "<" in text:
        text = _TAG.sub(" ", text)
    if "&" in text:
        text = unescape(_LONG_NUMBER.sub("", text))
    return " ".join(text.lower().split())


def _may_be_message(text: str) -> bool:
    return _is_message(text) or ("404" in text and bool(_ONLY_404.fullmatch(text)))


def _is_message(text: str) -> bool:
    """Returns True if the text, or its first sentence, is an error message."""
    if len(text) <= _LONGEST_MESSAGE and _MESSAGE.fullmatch(text):
        return True
    end = _SENTENCE_END.search(text, 0, _LONGEST_MESSAGE)
    return bool(end and _MESSAGE.fullmatch(text, 0, end.start()))


def _message_of(answer: Answer, title_parts: list[str]) -> str | None:
    """Returns the evidence if the page's visible text confirms its title or heading."""
    _, own_lines, all_headings = answer.shown
    if _has_content(own_lines) or "<pre" in answer.markup:
        return None
    # The site's name may be the first heading. A message further down belongs to a section.
    headings = [text for _, text in all_headings[:2]] or own_lines[:1]
    if len(all_headings) > 1 and all_headings[0][1] in own_lines and not title_parts:
        is_site_name = all_headings[0][1] in answer.title.lower()
        headings = headings if is_site_name and len(all_headings) == 2 else headings[:1]
    has_no_subject = all(text in answer.title.lower() for _, text in all_headings)
    is_bare = has_no_subject and sum(map(len, own_lines)) <= _ONLY_A_MESSAGE
    # "Not found" alone, under a heading, may be the result of a search.
    lines = [line for line in own_lines[:2] if line.rstrip(".") != "not found"] if is_bare else []
    if said := next(filter(_is_message, headings + lines), None):
        return f"it says {said[:100]!r}"
    for part in title_parts:
        is_subject = any(part in text and not _may_be_message(text) for text in headings)
        if _is_message(part) and not (is_subject and all_headings):
            return f"its title is {answer.title[:200]!r}"
    codes = [text for text in (*title_parts, *headings) if _ONLY_404.fullmatch(text)]
    # A bare "404" may also be the number of a room or a product, so it needs more than that.
    is_error_code = any(code != "404" for code in codes) or own_lines == ["404"]
    if codes and (is_error_code or any(map(_is_message, own_lines))):
        return f"it says {codes[0]!r}"
    return None


def _has_content(own_lines: list[str]) -> bool:
    size = sum(len(line.encode(errors="replace")) for line in own_lines)
    return size > _MOST_OWN_TEXT or prose_in(own_lines) > _MOST_PROSE
