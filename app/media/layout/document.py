"""A file's pages as one text: sentences and tables go on over pages, and furniture stands aside.

It works on what `parse` and `ocr` stored, so that typed pages, scans and pictures are joined alike.
"""

import re
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from tidemill.datatypes.blocks import StoredBlock
from tidemill.datatypes.passages import passages
from tidemill.datatypes.replacements import with_replacements
from tidemill.datatypes.results import Placed, Segment
from tidemill.media.layout.markdown import markdown_of
from tidemill.media.text.line_ends import joint
from tidemill.media.text.page_numbers import without_page_number

Pages = dict[int, list[StoredBlock]]

_LONGEST_RUNNING_HEAD = 120
_SENTENCE_END = re.compile(
    r"(?<!\b[A-Za-z])(?<!\b[A-Z][a-z])[.?!][\"'”’)]*(?:<sup>[^<]*</sup>)? (?=[^a-z\d])|[。！？]"
)


def whole_text(outputs: Iterable[Placed]) -> str:
    return "\n\n".join(passage.text for passage in joined(outputs))


def joined(outputs: Iterable[Placed]) -> list[Segment]:
    """The whole text's passages. Furniture stands once: the first page's head first, the rest last."""
    outputs = with_replacements(outputs)
    pages = _pages(outputs)
    if not pages:
        return passages(outputs)
    first = next(iter(pages.values()))
    head = first[: next((at for at, one in enumerate(first) if one["kind"] != "furniture"), len(first))]
    furniture: dict[str, tuple[bool, Segment]] = {}
    for number, blocks in pages.items():
        for block in (one for one in blocks if one["kind"] == "furniture"):
            words = without_page_number(block["text"])
            if len(pages) == 1 or any(map(str.isalpha, words)):
                furniture.setdefault(words or block["text"], (block in head, Segment(block["text"], number)))
    start = [one for is_head, one in furniture.values() if is_head]
    return [*start, *_prose(pages), *(one for is_head, one in furniture.values() if not is_head)]


def prose(outputs: Iterable[Placed]) -> list[Segment]:
    """The same without furniture, in the units that are cut into chunks: pages, sections, runs of speech."""
    outputs = with_replacements(outputs)
    pages = _pages(outputs)
    return (_prose(pages) if pages else []) or passages(outputs)


def has_blocks(placed: Placed) -> bool:
    """Those of format 0001 hold no text."""
    blocks = placed.output.data.get("blocks")
    return isinstance(blocks, list) and bool(blocks) and isinstance(blocks[0], dict) and "text" in blocks[0]


def _pages(outputs: Sequence[Placed]) -> Pages:
    """Empty if nothing was laid out. Other text, such as a correction, is one block."""
    if not any(map(has_blocks, outputs)):
        return {}
    pages: Pages = {}
    for placed in sorted(outputs, key=lambda one: bool(one.part.picture)):
        own: Pages = {}
        for block in placed.output.data["blocks"] if has_blocks(placed) else ():
            own.setdefault(block.get("page") or placed.part.page or 1, []).append(block.copy())
        laid_out = set(own)
        for passage in (one for one in passages([placed]) if one.page not in laid_out):
            if passage.start is not None:
                return {}
            own.setdefault(passage.page or 1, []).append(
                StoredBlock(kind="other", text=passage.text, box=(0, 0, 0, 0))
            )
        for number, blocks in own.items():
            page = pages.setdefault(number, [])
            marks = (at for at, one in enumerate(page) if one.get("picture", 0) == placed.part.picture)
            at = next(marks, len(page))
            page[at:at] = blocks
    _mark_repeated(pages)
    return dict(sorted(pages.items()))


def _mark_repeated(pages: Pages) -> None:
    """Scans are read page by page, so only here does it show that their first or last line is the same."""
    for end in (0, -1):
        lines = {
            number: own[end]
            for number, blocks in pages.items()
            if len(own := [one for one in blocks if one["kind"] != "furniture"]) > 1
            and "page" not in own[end]
            and own[end]["kind"] in ("paragraph", "footnote")
            and len(own[end]["text"]) < _LONGEST_RUNNING_HEAD
        }
        for number, block in lines.items():
            if any(lines[n]["text"] == block["text"] for n in (number - 1, number + 1) if n in lines):
                block["kind"] = "furniture"


def _prose(pages: Pages) -> list[Segment]:
    pages = {number: [o for o in blocks if o["kind"] != "furniture"] for number, blocks in pages.items()}
    for number, blocks in pages.items():
        ends = [one for one in pages.get(number - 1, ()) if one.get("open_end")]
        for last, block in ((last, one) for last in ends for one in blocks if one.get("open_start")):
            if last["kind"] == block["kind"] == "table":
                _repeat_head(last, block)
            elif "table" not in (last["kind"], block["kind"]):
                _finish_sentence(last, block)
    texts = (Segment(markdown_of(blocks), number) for number, blocks in pages.items())
    return [replace(one, text=one.text.strip()) for one in texts if one.text.strip()]


def _finish_sentence(last: StoredBlock, block: StoredBlock) -> None:
    """Only the sentence's rest moves back, so that what follows it keeps its page."""
    text = block["text"]
    if not text or not last["text"]:
        return
    end = found.end() if (found := _SENTENCE_END.search(text)) else len(text)
    if text[0].isupper() and not (found or text[-1] in ".?!"):
        return
    last["text"] = "".join([*joint(last["text"], text), text[:end].rstrip()])
    block["text"] = text[end:]


def _repeat_head(last: StoredBlock, block: StoredBlock) -> None:
    """The first row of a table that goes on was written as its head, for want of one."""
    head, rule, *_ = [line for line in last["text"].split("\n") if line.startswith("|")]
    first, own_rule, *rest = block["text"].split("\n")
    width = last["box"][2] - last["box"][0]
    is_alike = abs(block["box"][2] - block["box"][0] - width) < 0.2 * width
    if own_rule == rule and first != head and is_alike:
        block["text"] = "\n".join([head, rule, first, *rest])
