"""Puts a second reading of an area in the place of the first, so that a text holds it once."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from tidemill.datatypes.blocks import StoredBlock
from tidemill.datatypes.media_info import Part
from tidemill.datatypes.results import Output, Placed, Segment


def with_replacements(outputs: Iterable[Placed]) -> list[Placed]:
    """One that finds nothing to replace stands as a text of its own."""
    outputs = list(outputs)
    merged = [one for one in outputs if not one.output.replaces]
    for new in (one for one in outputs if one.output.replaces and one.output.text):
        for at, old in enumerate(merged):
            if output := _replaced(old, new):
                merged[at] = Placed(old.part, output)
                break
        else:
            merged.append(Placed(new.part, replace(new.output, replaces=False)))
    return merged


def lies_in(box: Sequence[float] | None, area: Sequence[float]) -> bool:
    """By its middle."""
    return box is not None and all(2 * area[n] <= box[n] + box[n + 2] <= 2 * area[n + 2] for n in (0, 1))


def _replaced(old: Placed, new: Placed) -> Output | None:
    part, blocks = new.part, old.output.data.get("blocks") or []
    is_its_scan = old.part == replace(part, box=None, in_pixels=False) and bool(blocks or old.output.unread)
    if not part.box:
        return replace(new.output, replaces=False) if is_its_scan else None
    if part.in_pixels and not is_its_scan:
        return None
    # Only a typed page's blocks name it.
    page = None if part.in_pixels else part.page
    gone = [one for one in blocks if one.get("page") == page and lies_in(one["box"], part.box)]
    return _with_block(old.output, gone, part, new.output.text or "") if gone else None


def _with_block(output: Output, gone: Sequence[StoredBlock], part: Part, text: str) -> Output:
    """The first of the blocks that go gets the whole area and its text."""
    assert part.box
    blocks: list[StoredBlock] = output.data["blocks"]
    page = gone[0].get("page")
    swaps = [
        (one["text"], text if one is gone[0] else "" if one in gone else one["text"])
        for one in blocks
        if one.get("page") == page
    ]
    block = gone[0].copy()
    block["text"], block["box"] = text, part.box
    data = output.data | {"blocks": [block if o is gone[0] else o for o in blocks if o not in gone[1:]]}
    if page:
        pages = [replace(o, text=_swapped(o.text, swaps)) if o.page == page else o for o in output.segments]
        return replace(output, segments=pages, data=data)
    lines = [one for one in output.segments if not lies_in(one.box, part.box)]
    first = next((at for at, one in enumerate(output.segments) if lies_in(one.box, part.box)), len(lines))
    lines.insert(first, Segment(text, box=part.box))
    return replace(output, segments=lines, text=_swapped(output.text or "", swaps), data=data)


def _swapped(markdown: str, swaps: Iterable[tuple[str, str]]) -> str:
    """`swaps` has the old and the new text of each of its blocks, in order."""
    pieces = []
    for old, new in swaps:
        if old:
            gap, _, markdown = markdown.partition(old)
            pieces += [gap, new] if new else []
    return "".join(pieces)
