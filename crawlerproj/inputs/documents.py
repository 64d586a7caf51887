"""Reads the links of HTML and Markdown documents, and of the bookmarks that browsers export."""

import io
import re
from collections.abc import Iterator, Mapping
from typing import IO, TYPE_CHECKING, Any, NamedTuple, cast

from lxml import etree

from crawlerproj.config.arguments import Arguments
from crawlerproj.inputs.lines import read_lines
from crawlerproj.inputs.listing import CHUNK, MAX_RECORD, Entry, Listing
from crawlerproj.inputs.prose import PATTERN, WEB_URL, url_at
from crawlerproj.model.exits import UsageError
from crawlerproj.model.outcomes import Fault
from crawlerproj.model.urls import Address, has_mistyped_scheme, parse_line, resolve_or_keep, trim
from crawlerproj.pages.outline import Outline

if TYPE_CHECKING:
    from markdown_it.rules_inline import StateInline
    from markdown_it.token import Token

BOOKMARKS = re.compile(r"<!DOCTYPE\s+NETSCAPE-Bookmark|<DT>\s*<A\s[^<>]*HREF=", re.IGNORECASE)

_LINES_AT_ONCE = 2000
_TAGS_AT_ONCE = 1000
_FREE_MARKDOWN_STEPS = 50_000

_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:", re.IGNORECASE)
_MISTYPED = Fault("invalid_url", "The link's scheme is mistyped.")
_PIECE = re.compile(r"<[^<]*|[^<]+")
_TAG_START = re.compile(r"<[a-zA-Z]")
# All that follows one of these tags is text, up to its end tag.
_RAW_TEXT_TAGS = "title|script|style|textarea|iframe|xmp|plaintext|noembed|noframes"
_HIDING_TAG = re.compile(rf"<(?=(?:{_RAW_TEXT_TAGS}|template)\b)", re.IGNORECASE)
_MARKDOWN_LINK = re.compile(r"\]\( *<?https?://", re.IGNORECASE)
_MARKED_LINE = re.compile(r"\s*((#{1,6}|[-*+>]|\d+\.) |[|\[])")
_SCHEME_AT_END = re.compile(r"(?<![a-z0-9+])https?$", re.IGNORECASE)
_MAY_HAVE_A_LINK = re.compile(r"://|\]\(|<")


class _Link(NamedTuple):
    line: int
    target: str
    fault: Fault | None = None


def bookmarks_listing(name: str, text: IO[str]) -> Listing:
    """Returns an entry for every bookmark, also for those that are no http(s) URL."""
    links = _HtmlLinks(name, wants_assets=False, is_page=False).read(text)
    return Listing(name, "browser bookmarks", (Entry(link.line, link.target) for link in links))


def html_listing(name: str, text: IO[str], arguments: Arguments, base: str | None) -> Listing:
    """Returns an entry for each link. `base` is the URL of the document's own folder."""
    links = _HtmlLinks(name, arguments.assets, is_page=True, base=base).read(text)
    return _web_links(name, "the links of an HTML document", links, base)


def markdown_listing(name: str, text: IO[str], arguments: Arguments, base: str | None) -> Listing:
    """Returns an entry for each link. `base` is the URL of the document's own folder."""
    links = _MarkdownLinks(name, arguments.assets).read(text)
    return _web_links(name, "the links of a Markdown document", links, base)


def _web_links(name: str, description: str, links: Iterator[_Link], base: str | None) -> Listing:
    """Returns an entry for each link to the web. Anchors, `mailto:` and the like get none."""
    remarks: list[str] = []

    def entries() -> Iterator[Entry]:
        relative = 0
        for line, target, fault in links:
            if target.lower().startswith(("http:", "https:")):
                yield Entry(line, target, fault=fault)
            elif has_mistyped_scheme(target):
                yield Entry(line, target, fault=_MISTYPED)
            elif not target or target.startswith("#") or _SCHEME.match(target):
                continue
            elif base:
                yield Entry(line, resolve_or_keep(base, target))
            else:
                relative += 1
        if relative:
            remarks.append(f"Relative links passed over in {name}: {relative}. Give -a base=.")

    return Listing(name, description, entries(), remarks=remarks)


class _HtmlLinks(Outline):
    """Streams HTML through the reader of fetched pages, and notes the line of each link.

    Bookmarks and the HTML in Markdown are no whole page. In them only `<a>` is a link, and a stray
    `<title>` or `<script>` hides nothing.
    """

    def __init__(
        self, name: str, wants_assets: bool, is_page: bool, base: str | None = None
    ) -> None:
        super().__init__(wants_assets)
        self._name, self._is_page, self._folder_url = name, is_page, base
        self._last_tag: str | None = None

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self._last_tag = tag
        if self._is_page or tag == "a" or (self._wants_assets and tag != "style"):
            super().start(tag, attributes)

    def end(self, tag: str) -> None:
        if self._is_page:
            super().end(tag)

    def read(self, text: IO[str]) -> Iterator[_Link]:
        """Feeds the parser one tag at a time, since it does not say where a tag began."""
        parser = self._new_parser()
        line = tag_line = 1
        tags = unparsed = 0
        for piece in self._pieces(text):
            if _TAG_START.match(piece):
                tag_line = line
            line += piece.count("\n")
            self._last_tag = None
            parser.feed(piece.replace("\0", "\ufffd").encode(errors="replace"))
            unparsed = 0 if self._last_tag else unparsed + len(piece)
            if unparsed > MAX_RECORD:
                raise UsageError(f"{self._name} has an HTML element of more than 16 MiB.")
            if self.references:
                yield from (_Link(tag_line, self._target(one.href)) for one in self.references)
                self.references.clear()
            tags += bool(self._last_tag)
            if tags >= _TAGS_AT_ONCE and self._last_tag and self._is_between_tags(piece):
                # libxml2 keeps all that it has been fed, so only a new parser frees the memory.
                parser.close()
                parser, tags = self._new_parser(), 0
                self.anchors.clear()
                self.heading.clear()

    def _new_parser(self) -> Any:
        parser = etree.HTMLParser(target=cast(Any, self), encoding="utf-8", huge_tree=True)
        parser.feed(b"<html>")  # It parses nothing until it has a few bytes.
        return parser

    def _pieces(self, text: IO[str]) -> Iterator[str]:
        """Yields the text in pieces, each of which has a "<" at its start or nowhere."""
        held = ""
        while chunk := held + (more := text.read(CHUNK)):
            # A tag's name must not be split, so one near the end waits for the next chunk.
            cut = chunk.rfind("<", max(len(chunk) - 12, 0)) if more else -1
            chunk, held = (chunk, "") if cut < 0 else (chunk[:cut], chunk[cut:])
            yield from _PIECE.findall(chunk if self._is_page else _HIDING_TAG.sub("&lt;", chunk))

    def _is_between_tags(self, piece: str) -> bool:
        """Returns True if the piece was a whole start tag, after which HTML goes on as usual."""
        tag = self._last_tag or ""
        is_whole_tag = piece.lower().startswith(f"<{tag}") and ">" in piece
        return is_whole_tag and tag not in _RAW_TEXT_TAGS.split("|") and not self._template_depth

    def _target(self, href: str) -> str:
        href = trim(href)
        if not self.base or href.startswith("#") or _SCHEME.match(href):
            return href
        return resolve_or_keep(resolve_or_keep(self._folder_url or self.base, self.base), href)


class _MarkdownLinks:
    """Reads Markdown in parts, so that memory stays flat.

    A step is one table cell or one look at a mark of emphasis, code or a link. Real documents take
    far less than a step for every two characters. Heaps of brackets, and wide tables whose cells
    are left out, take more and would hold up the end of the run, so they are refused.
    """

    def __init__(self, name: str, wants_assets: bool) -> None:
        from markdown_it import MarkdownIt

        self._name, self._wants_assets = name, wants_assets
        self._steps_left = _FREE_MARKDOWN_STEPS
        self._line = 1
        options = {"inline_definitions": True, "store_labels": True}
        # Without indented code, a part may begin in the middle of a nested list.
        self._parser = MarkdownIt("commonmark", options).enable("table").disable("code")
        self._parser.normalizeLink = lambda url: url  # type: ignore[method-assign]
        self._parser.inline.ruler.after("text", "bare_url", self._bare_url)

    def read(self, text: IO[str]) -> Iterator[_Link]:
        lines = read_lines(text, MAX_RECORD)
        part: list[str] = []
        first_line, has_ended = 1, False
        while not has_ended:
            self._line = first_line
            has_ended = self._extend(part, lines)
            source, definitions = "".join(part), dict[str, Any]()
            # Only a line's start adds steps, or one long line of brackets would never run out.
            self._steps_left += sum(min(len(line), 2000) for line in part) // 2
            blocks = _Blocks(self)
            self._parser.block.parse(source, self._parser, definitions, blocks)
            done = len(part)
            if not has_ended and blocks and (last := blocks[-1].map) and last[1] == done:
                blocks.pop()  # This is code or HTML that may go on in the next part.
                done = last[0]
            for block in blocks:
                if block.map:
                    self._line = first_line + block.map[0]
                    for offset, target, fault in self._links_in(block, definitions):
                        yield _Link(self._line + offset, trim(target), fault)
            part, first_line = part[done:], first_line + done

    def _extend(self, part: list[str], lines: Iterator[str]) -> bool:
        """Adds lines to the part, and returns True if the document has no more."""
        size = sum(map(len, part))
        wanted_lines, wanted_size = 2 * len(part) + _LINES_AT_ONCE, 2 * size + 4 * CHUNK
        for line in lines:
            part.append(line)
            size += len(line)
            if size > MAX_RECORD:
                raise UsageError(f"{self._name} has a block of Markdown of more than 16 MiB.")
            if len(part) >= wanted_lines or size > wanted_size:
                return False
        return True

    def count_step(self) -> None:
        self._steps_left -= 1
        if self._steps_left < 0:
            raise UsageError(
                f"{self._name} is too intricate to read as Markdown, from line {self._line} on."
                " To take just the URLs that are in it, say -a format=prose."
            )

    def _bare_url(self, state: "StateInline", is_silent: bool) -> bool:
        """Returns True if it took a URL. markdown-it calls this rule at each mark."""
        self.count_step()
        if is_silent or state.linkLevel or not state.src.startswith("://", state.pos):
            return False
        scheme = _SCHEME_AT_END.search(state.src[max(state.pos - 6, 0) : state.pos])
        found = scheme and url_at(state.src, state.pos - len(scheme[0]))
        if not found:
            return False
        state.push("bare_url", "", 0).meta["found"] = found
        state.pos = min(found.end, state.posMax)
        return True

    def _links_in(self, block: "Token", definitions: dict[str, Any]) -> Iterator[_Link]:
        """Yields the block's links, with lines that count from 0 at its start."""
        if block.type == "definition":
            yield _Link(0, block.meta["url"])
        elif block.type == "html_block":
            yield from self._html_links(block.content, 0)
        elif block.type == "fence":  # Examples are no links, but a list may have been pasted here.
            for offset, line in enumerate(block.content.split("\n"), 1):
                if WEB_URL.match(line.strip()) and len(line.split()) == 1:
                    yield _Link(offset, line)
        elif _MAY_HAVE_A_LINK.search(block.content):
            tokens = self._parser.inline.parse(block.content, self._parser, definitions, [])
            yield from self._inline_links(tokens)

    def _inline_links(self, tokens: list["Token"]) -> Iterator[_Link]:
        offset = 0
        for token in tokens:
            if token.type in ("softbreak", "hardbreak"):
                offset += 1
            elif token.type == "html_inline":
                yield from self._html_links(token.content, offset)
                offset += token.content.count("\n")
            elif "label" in token.meta:
                continue  # The link's definition has the row.
            elif token.type == "link_open":
                yield _Link(offset, str(token.attrs["href"]))
            elif token.type == "bare_url":
                found = token.meta["found"]
                yield _Link(offset, found.url, PATTERN if found.is_pattern else None)
            elif token.type == "image" and self._wants_assets:
                yield _Link(offset, str(token.attrs["src"]))

    def _html_links(self, html: str, offset: int) -> Iterator[_Link]:
        if "=" in html:
            reader = _HtmlLinks(self._name, self._wants_assets, is_page=False)
            for link in reader.read(io.StringIO(html)):
                yield link._replace(line=offset + link.line - 1)


class _Blocks(list["Token"]):
    """Collects the tokens of a part's blocks, and counts each cell as a step."""

    def __init__(self, reader: _MarkdownLinks) -> None:
        super().__init__()
        self._reader = reader

    def append(self, token: "Token") -> None:
        if token.type == "td_close":
            self._reader.count_step()
        super().append(token)


def is_plain_list(lines: list[str]) -> bool:
    """Returns True if each line is a URL alone or a comment, so that text loses nothing."""
    return all(map(_is_one_url, _content(lines)))


def is_one_table(lines: list[str]) -> bool:
    rows = _content(lines)
    rules = sum(not row.strip("|-: ") for row in rows)
    return rules <= 1 and all("|" in row for row in rows)


def looks_like_markdown(lines: list[str]) -> bool:
    """Returns True if most of the lines with URLs have them in Markdown's links, among words."""
    linked = [line for line in lines if _MARKDOWN_LINK.search(line)]
    if 2 * len(linked) < sum("://" in line for line in lines) or is_plain_list(linked):
        return False
    if 3 * sum(bool(_MARKED_LINE.match(line)) for line in linked) >= len(linked):
        return True
    # This tells prose under a heading from a table that has links in its notes.
    has_only_links = all(len(_MARKDOWN_LINK.findall(one)) == one.count("://") for one in linked)
    return has_only_links and any(line.startswith(("# ", "## ")) for line in lines)


def _content(lines: list[str]) -> list[str]:
    """Returns the lines that are neither blank nor a heading without a link."""
    trimmed = filter(None, map(trim, lines))
    return [line for line in trimmed if line[0] != "#" or _MARKDOWN_LINK.search(line)]


def _is_one_url(line: str) -> bool:
    address = parse_line(line)
    if not isinstance(address, Address) or len(WEB_URL.findall(line)) > 1:
        return False
    return address.url.count("%20") == line.count("%20")  # Otherwise it took in a description.
