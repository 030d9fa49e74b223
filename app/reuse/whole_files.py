"""Proves that one file is a copy of another in all that it holds, not just in what a step reads."""

from contextlib import closing, suppress
from itertools import zip_longest

import numpy as np
from PIL import ExifTags, Image, ImageSequence, TiffImagePlugin

from tidemill.datatypes.results import File
from tidemill.errors import InputError
from tidemill.reuse.proof import Picture, prove
from tidemill.store.queries.copies import Evidence
from tidemill.system import activity


def prove_file(original: File, copy: File) -> Evidence | None:
    if original.shape.kind == copy.shape.kind == "audio":
        return Evidence("same samples") if _have_same_samples(original, copy) else None
    if not (original.shape.kind == copy.shape.kind == "image" and original.shape.pages == copy.shape.pages):
        return None
    found = []
    for page in range(1, (copy.shape.pages or 1) + 1):
        if not (evidence := prove(Picture(original, page), Picture(copy, page))):
            return None
        found.append(evidence)
    return min(found, key=lambda one: one.scale) if hide_no_difference(original, copy) else None


def hide_no_difference(one: File, other: File) -> bool:
    """For images whose pages are proven. Those show no later frames, no transparency and only eight bits."""
    if _loses_depth(one) or _loses_depth(other):
        return False
    with Image.open(one.path) as first, Image.open(other.path) as second:
        if _shows_everything(first) and _shows_everything(second):
            return True
        frames = (map(_decoded, ImageSequence.Iterator(image)) for image in (first, second))
        return all(left == right for left, right in zip_longest(*frames))


def _loses_depth(file: File) -> bool:
    """Pillow drops the low byte of 16-bit colour, where an instrument may have put the whole picture."""
    with file.path.open("rb") as stream:
        head = stream.read(4096)
    with Image.open(file.path) as image:
        if isinstance(image, TiffImagePlugin.TiffImageFile):
            return any(
                np.max(image.tag_v2.get(ExifTags.Base.BitsPerSample, 1)) > 8 and not _is_deep(frame)
                for frame in ImageSequence.Iterator(image)
            )
        if _is_deep(image):
            return False
        if image.format == "JPEG2000":
            # One less than the depth stands in the image header box, or else in the bare codestream's SIZ.
            return head[42 if head.startswith(b"\xff\x4f") else head.find(b"ihdr") + 14] & 0x7F >= 8
        return image.format == "PNG" and head[24] > 8


def _shows_everything(image: Image.Image) -> bool:
    if image.format == "MPO":
        # A smaller frame is a preview or a gain map. One of full size is another view or another shot.
        size, *later = (frame.size for frame in ImageSequence.Iterator(image))
        return size not in later
    if image.format != "TIFF" and getattr(image, "n_frames", 1) > 1:
        return False
    return not any(
        _is_deep(frame)
        or (frame.has_transparency_data and any(frame.convert("RGBA").getchannel("A").histogram()[:255]))
        for frame in ImageSequence.Iterator(image)
    )


def _is_deep(frame: Image.Image) -> bool:
    return frame.mode.startswith(("I", "F"))


def _decoded(frame: Image.Image) -> object:
    activity.tick()
    pixels = np.asarray(frame, np.float64) if _is_deep(frame) else frame.convert("RGBA")
    return frame.size, frame.info.get("duration"), pixels.tobytes()


def _have_same_samples(one: File, other: File) -> bool:
    """At the files' own rate and depth, and in every channel: more than speech recognition reads."""
    from tidemill.media.audio.ffmpeg import exact_samples

    with (
        suppress(InputError),
        closing(exact_samples(one.path, one.shape.format)) as first,
        closing(exact_samples(other.path, other.shape.format)) as second,
    ):
        return all(
            left and right and left[0] == right[0] and np.array_equal(left[1], right[1])
            for left, right in zip_longest(first, second)
        )
    return False
