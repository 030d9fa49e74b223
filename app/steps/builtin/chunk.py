"""Cuts an item's text into chunks with no model, for those who embed elsewhere."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Annotated

import msgspec

from tidemill.datatypes.media_info import MediaInfo, Part
from tidemill.media.layout.document import prose
from tidemill.media.text.headings import Outline
from tidemill.steps.base import Earlier, File, Input, Output, Segment, Step
from tidemill.steps.chunks import Chunker


class ChunkParams(msgspec.Struct, frozen=True):
    # Both in characters.
    chunk_size: Annotated[int, msgspec.Meta(ge=16)] = 1000
    overlap: Annotated[int, msgspec.Meta(ge=0)] = 0
    every_heading: bool = False

    def __post_init__(self) -> None:
        if self.overlap > self.chunk_size // 2:
            raise ValueError("overlap must be at most half of chunk_size")


class Chunk(Step[ChunkParams, None, None]):
    version = "2"
    reads = "pages"
    Params = ChunkParams
    # In thousands of characters.
    batch_work = 2000

    def inputs(self, shape: MediaInfo, earlier: Earlier) -> Sequence[Input]:
        return passage_inputs(earlier)

    def prepare(self, input: Input, file: File | None) -> Output:
        size, overlap, every_heading = msgspec.structs.astuple(self.params)
        chunker = Chunker(len, size, overlap, every_heading=every_heading)
        chunks = chunker.chunks(input.text or "", input.before, lambda one: len(one.text) <= size)
        return Output([Segment(text, headings=[one.text for one in headings]) for text, headings in chunks])


def passage_inputs(earlier: Earlier) -> list[Input]:
    """One for each page, section or run of speech, with its work in thousands of characters."""
    found = prose(placed for outputs in earlier.values() for placed in outputs)
    inputs, before = [], ""
    for one, following in zip_longest(found, found[1:]):
        part = Part(page=one.page, start=one.start, end=one.end)
        inputs.append(Input(part, one.text, work=0.1 + len(one.text) / 1000, before=before))
        if following:
            before = Outline(one.text, before).sequel(is_same_page=following.page == one.page)
    return inputs
