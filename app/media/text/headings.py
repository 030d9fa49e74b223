"""The headings of a Markdown text, and which of them stand above a place in it."""

import functools
import re
from bisect import bisect_left
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_HEADING_OR_FENCE = re.compile(r"^ {0,3}(?:(#{1,6})[ \t]+(\S.*)|(`{3,}(?![^\n]*`)|~{3,})(.*))", re.MULTILINE)
_LEADING_HEADINGS = re.compile(r"(?:\s*^ {0,3}#{1,6}[ \t].*)*", re.MULTILINE)
_MARKUP = re.compile(r"[*_`\[<\\&]")
# Those that readers write.
_TAGS = {"<br>": " "} | dict.fromkeys(("<sup>", "</sup>", "<sub>", "</sub>", "<u>", "</u>"), "")
# Each is repeated for every chunk below it.
_LONGEST = 300


class Heading(NamedTuple):
    level: int
    # As Markdown.
    source: str

    @property
    def text(self) -> str:
        return _plain(self.source) if _MARKUP.search(self.source) else self.source


class Outline:
    """Of a text that goes on from `before`, which is the `sequel` of the text ahead of it."""

    def __init__(self, text: str, before: str = "") -> None:
        self._text, self._fence = text, ""
        self._starts: list[int] = []
        self._paths: list[tuple[Heading, ...]] = [()]
        self._scan(before, -len(before))
        self._scan(text, 0)

    def _scan(self, text: str, offset: int) -> None:
        for line in _HEADING_OR_FENCE.finditer(text):
            marks, words, fence, info = line.groups()
            if self._fence:
                if fence and fence.startswith(self._fence) and not info.strip():
                    self._fence = ""
            elif fence:
                self._fence = fence
            else:
                heading = Heading(len(marks), re.sub(r" #+$", "", words[:_LONGEST].rstrip()).rstrip())
                self._starts.append(offset + line.start())
                self._paths.append((*(one for one in self._paths[-1] if one.level < heading.level), heading))

    @property
    def paths(self) -> list[tuple[Heading, ...]]:
        """What holds at its start and after each of its headings, outermost first."""
        return self._paths[bisect_left(self._starts, 0) :]

    def above(self, start: int, end: int) -> tuple[Heading, ...]:
        """Those that this stretch starts under, outermost first, with any that it opens with."""
        leading = _LEADING_HEADINGS.match(self._text, start, end)
        return self._paths[bisect_left(self._starts, leading.end() if leading else start)]

    def sequel(self, *, is_same_page: bool) -> str:
        """The lines that still hold at its end. A block of code ends with its page."""
        lines = [f"{'#' * one.level} {one.source}\n" for one in self._paths[-1]]
        return "".join(lines) + (f"{self._fence}\n" if self._fence and is_same_page else "")


@functools.lru_cache(256)
def _plain(source: str) -> str:
    tokens = _parser().parseInline(source)[0].children or ()
    words = (
        _TAGS.get(one.content, one.content) if one.type == "html_inline" else one.content for one in tokens
    )
    return " ".join("".join(words).split())


@functools.cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark")
