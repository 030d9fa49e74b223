"""Tells what a file is. The bytes overrule the name wherever they can tell."""

from pathlib import Path

from tidemill.datatypes.media_info import MediaInfo
from tidemill.errors import InputError, SkippedInput
from tidemill.media import document_formats
from tidemill.media.archives.formats import COMPRESSED
from tidemill.media.audio import formats as sound_formats
from tidemill.media.images import formats as image_formats

_HEAD_BYTES = 8192
# Plain text has no signature, so documents come last.
_FAMILIES = (image_formats, sound_formats, document_formats)


def sniff(path: Path, name: str) -> MediaInfo:
    """Raises `InputError` if the file is empty, locked or damaged, and `SkippedInput` if it is foreign."""
    with path.open("rb", buffering=0) as file:
        head = file.read(_HEAD_BYTES)
    if not head:
        raise InputError("empty", "This file is empty. Replace it with a whole copy.")
    suffix = "." + name.rpartition(".")[2].lower() if "." in name else ""
    for family in _FAMILIES:
        shape: MediaInfo | None = family.sniff(path, head, suffix)
        if shape and shape.format == COMPRESSED:
            return document_formats.with_inner_suffix(shape, name)
        if shape:
            return shape
    if any(suffix in family.SUFFIXES for family in _FAMILIES):
        raise InputError(
            "corrupt",
            f"This file is named {suffix}, but its bytes are not that. Replace it with a whole copy.",
        )
    raise SkippedInput("unsupported", "This is no document, image or recording that Tidemill reads.")
