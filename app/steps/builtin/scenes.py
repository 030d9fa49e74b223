"""Picks the frames that stand for a video's scenes."""

from collections.abc import Sequence

from tidemill.datatypes.media_info import MediaInfo, Part
from tidemill.steps.base import Earlier, File, Input, NoParams, Output, Step
from tidemill.steps.stretches import stretches


class Scenes(Step[NoParams, None, None]):
    """`Output.parts` holds each scene's frame as `Part(start=seconds)`, counted from the video's start."""

    kinds = frozenset({"video"})
    # In seconds of video.
    batch_work = 120

    def inputs(self, shape: MediaInfo, earlier: Earlier) -> Sequence[Input]:
        return [Input(part, work=max(seconds, 2)) for part, seconds in stretches(shape, 120)]

    def prepare(self, input: Input, file: File | None) -> Output:
        from tidemill.media.video.scenes import find_scenes

        assert file
        times, unread = find_scenes(file.path, file.shape, input.part.start or 0, input.part.end)
        return Output(parts=[Part(start=time) for time in times], unread=unread)
