"""Cuts an item's text into chunks with no model, for those who embed elsewhere."""

from collections.abc import Sequence
from typing import Annotated

import msgspec

from tidemill.datatypes import passages
from tidemill.datatypes.media_info import MediaInfo, Part
from tidemill.steps import chunks
from tidemill.steps.base import Earlier, File, Input, Output, Segment, Step


class ChunkParams(msgspec.Struct, frozen=True):
    # Both in characters.
    chunk_size: Annotated[int, msgspec.Meta(ge=16)] = 1000
    overlap: Annotated[int, msgspec.Meta(ge=0)] = 0
    every_heading: bool = False

    def __post_init__(self) -> None:
        if self.overlap > self.chunk_size // 2:
            raise ValueError("overlap must be at most half of chunk_size")


class Chunk(Step[ChunkParams, None, None]):
    reads = "pages"
    Params = ChunkParams
    # In thousands of characters.
    batch_work = 2000

    def inputs(self, shape: MediaInfo, earlier: Earlier) -> Sequence[Input]:
        return passage_inputs(earlier)

    def prepare(self, input: Input, file: File | None) -> Output:
        size, overlap, every_heading = msgspec.structs.astuple(self.params)
        texts = chunks.chunk(input.text or "", len, size, overlap, every_heading=every_heading)
        return Output([Segment(part) for text in texts for part in _within(size, text)])


def passage_inputs(earlier: Earlier) -> list[Input]:
    """One for each page, section or run of speech, with its work in thousands of characters."""
    return [
        Input(Part(page=one.page, start=one.start, end=one.end), one.text, work=0.1 + len(one.text) / 1000)
        for one in passages.passages(placed for outputs in earlier.values() for placed in outputs)
    ]


def _within(size: int, text: str) -> list[str]:
    return (
        [text] if len(text) <= size else [part for half in chunks.halve(text) for part in _within(size, half)]
    )
