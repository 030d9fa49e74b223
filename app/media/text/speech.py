"""Markdown as it is read aloud: its words, a sentence at a time, with no marks, citations or code."""

import re
from collections.abc import Iterable, Iterator

from markdown_it import MarkdownIt

from tidemill.media.text.script_tags import as_typed

_MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
_CITATION = re.compile(r"\s*(?:\[\^?\d[^\[\]]{0,80}\]|\[\^\w+\]|\[[ xX]\]|【[^【】]{0,80}】)")
_ADDRESS = re.compile(r"https?://(?:www\.)?([\w.-]*\w)(?:\S*[\w/])?")
_END = re.compile(r"(?<=[.!?…])[\"'”’)]*\s+(?=[^\sa-z])|(?<=[。！？])(?=\S)")
_ABBREVIATION = re.compile(r"(?:\b(?:Mrs?|Ms|Dr|Prof|St|No|Fig|vs|pp?|e\.g|i\.e)|(?<!\w)[A-Z])\.\s*$")
_MAY_END = re.compile(r"[.!?…。！？\n]")
_OPEN_MARK = re.compile(r"\[[^\]]{0,80}$|\]\([^)]*$")
# A voice's memory grows with the square of a sentence's length.
_LONGEST = 400


def sentences(markdown: str) -> list[str]:
    return [sentence for block in _blocks(markdown) for sentence in _sentences_of(block)]


def sentences_as_written(pieces: Iterable[str]) -> Iterator[str]:
    """The sentences of a text that comes in pieces, each once the next has begun."""
    text, given, may_have_ended = "", 0, 0
    for piece in pieces:
        text += piece
        # An end shows only in what follows it.
        may_have_ended = 3 if _MAY_END.search(piece) else may_have_ended - 1
        if may_have_ended > 0 and not _is_within_marks(text.rpartition("\n\n")[2]):
            for sentence in sentences(text)[given:-1]:
                given += 1
                yield sentence
    yield from sentences(text)[given:]


def _is_within_marks(block: str) -> bool:
    """Whether what is yet to come may change how this block is divided."""
    is_table = block.lstrip().startswith("|")
    return bool(is_table or _OPEN_MARK.search(block) or block.count("**") % 2 or block.count("`") % 2)


def _blocks(markdown: str) -> Iterator[str]:
    cells: list[str] | None = None
    for token in _MARKDOWN.parse(as_typed(markdown)):
        if token.type == "tr_open":
            cells = []
        elif token.type == "tr_close":
            yield ", ".join(filter(None, cells or ()))
            cells = None
        elif token.type == "html_block":
            yield re.sub("<[^<>]*>", " ", token.content)
        elif token.type == "inline":
            words = "".join(
                " " if part.type.endswith("break") else part.content * (part.type in ("text", "code_inline"))
                for part in token.children or ()
            )
            if cells is None:
                yield words
            else:
                cells.append(words)


def _sentences_of(block: str) -> Iterator[str]:
    text = _ADDRESS.sub(r"\1", _CITATION.sub("", " ".join(block.split())))
    text = re.sub(r"(?<!\d )\*+|[_`|]+|[\x00-\x1f]", " ", text)
    start = 0
    for end in (*(found.end() for found in _END.finditer(text)), len(text)):
        if end == len(text) or not _ABBREVIATION.search(text[max(start, end - 12) : end]):
            yield from filter(lambda one: re.search(r"\w", one), _shortened(text[start:end]))
            start = end


def _shortened(sentence: str) -> Iterator[str]:
    rest = " ".join(sentence.split())
    while len(rest) > _LONGEST:
        cut = rest.rfind(", ", _LONGEST // 2, _LONGEST) + 1 or rest.rfind(" ", 0, _LONGEST) + 1 or _LONGEST
        yield rest[:cut].strip()
        rest = rest[cut:].strip()
    yield rest
