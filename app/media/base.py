"""What a document reader gives, and the limits and errors that all readers share."""

from collections.abc import Sequence
from typing import NamedTuple

from tidemill.datatypes.blocks import StoredBlock
from tidemill.datatypes.media_info import Part
from tidemill.errors import InputError

MIB = 1 << 20
MAX_PAGES = 100_000
MAX_PDF_BYTES = 4096 * MIB
# These are read whole, so the limits keep a worker's memory in bounds.
MAX_OFFICE_BYTES = 512 * MIB
MAX_TEXT_BYTES = 128 * MIB
MAX_MEMBERS = 1_000_000
# An archive may expand to this many times its size, and always to the floor.
MAX_EXPANSION = 200
EXPANSION_FLOOR_BYTES = 256 * MIB

READ_TO_THE_CUT = "This file is truncated: its end is missing. Replace it with a whole copy."


class Page(NamedTuple):
    markdown: str
    # Unset for a document that has no pages.
    number: int | None = None
    blocks: Sequence[StoredBlock] = ()


class Reading(NamedTuple):
    pages: Sequence[Page]
    # Pages and pictures whose text only OCR can give.
    for_ocr: Sequence[Part] = ()
    # What could not be read, and why.
    unread: str | None = None
    # Those of `for_ocr` that are all or most of their page, and no mere illustration.
    scans: Sequence[Part] = ()


def damaged(what: str) -> InputError:
    return InputError("corrupt", f"This {what} is damaged. Replace it with a whole copy.")


def cut_short(what: str) -> InputError:
    return InputError(
        "truncated", f"This {what} is truncated: its end is missing. Replace it with a whole copy."
    )


def locked(what: str) -> InputError:
    return InputError("locked", f"This {what} needs a password. Save a copy without one and ingest that.")


def too_large(limit: str) -> InputError:
    return InputError("too_large", f"This file is past the limit of {limit}. Split it into smaller files.")


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise too_large(f"{limit // MIB:,} MiB for its format")


def check_expansion(packed: int, unpacked: int, members: int, what: str = "This file expands") -> None:
    if members > MAX_MEMBERS:
        raise too_large(f"{MAX_MEMBERS:,} members")
    if unpacked > max(EXPANSION_FLOOR_BYTES, MAX_EXPANSION * packed):
        raise InputError(
            "too_large",
            f"{what} past the limit of {MAX_EXPANSION} times its size "
            f"(or {EXPANSION_FLOOR_BYTES // MIB} MiB, if that is more). If you trust it, unpack it first.",
        )
