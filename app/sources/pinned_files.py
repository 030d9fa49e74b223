"""A path to one open file, so that a link that takes its name after a check cannot redirect a read."""

import os
import sys
import weakref
from pathlib import Path, PosixPath

from tidemill.errors import InputError
from tidemill.sources.access_policy import AccessPolicy
from tidemill.sources.fetch import reading_source
from tidemill.sources.stamps import UNLOCKED, file_stamp

CAN_PIN = sys.platform == "linux"


class _Pinned(PosixPath):
    """Its file stays open for as long as this object lives. Other processes of the user can read it too."""

    file_name = ""

    @property
    def name(self) -> str:
        """The file's own, rather than its descriptor's number."""
        return self.file_name or super().name


def pinned(name: bytes) -> tuple[Path, str]:
    """A path to the file that `name` leads to now, and where that file really lies."""
    if not CAN_PIN:
        real = os.path.realpath(os.fsdecode(name), strict=True)
        return Path(real), real
    # O_PATH neither waits for a pipe nor wakes a device.
    descriptor = os.open(name, os.O_PATH)
    path = _Pinned(f"/proc/{os.getpid()}/fd/{descriptor}")
    weakref.finalize(path, os.close, descriptor)
    path.file_name = os.fsdecode(os.path.basename(name))
    return path, os.readlink(path)


def permitted(name: bytes, policy: AccessPolicy | None, stamp: str | None = None) -> Path:
    """The pinned file, if it lies where `policy` allows.

    With no reach it is the operator's source. It must be the file that was listed with `stamp`, or else
    lie behind no link.
    """
    if policy:
        # First by name, so that nobody learns what exists outside.
        policy.check_source(name)
    with reading_source():
        path, real = pinned(name)
        if policy:
            policy.check_place(real)
        elif real != os.fsdecode(name) and file_stamp(path.stat()) != (stamp or "").removesuffix(UNLOCKED):
            raise relinked()
    return path


def relinked() -> InputError:
    return InputError(
        "forbidden",
        "This has changed since it was ingested, and lies behind a link. Ingest it again on its own machine.",
    )
