"""Hands an ingest of a few small files to the clerk that stands beside this home's running workers.

Importing the client takes a command longer than such a job does, so this module imports none of it. Whatever
could mean something else in another process is not handed over.
"""

import hashlib
import os
import re
import socket
import stat
import struct
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from tidemill.config import IngestDefaults, is_harmless_default
from tidemill.monitoring import tracing
from tidemill.pipeline.standing import Progress
from tidemill.processes import process_name, this_machine
from tidemill.settings import Settings

# How long the clerk watches a job, before it leaves that to the command.
WATCH_SECONDS = 2
IS_POSSIBLE = sys.platform == "linux"

_MOST_FILES, _MOST_BYTES = 100, 16 << 20
_GREETING_SECONDS, _ANSWER_SECONDS = 0.25, 10
_CREDENTIALS = struct.Struct("iII")
_SETTINGS = ("config", "home", "cache", "database_url", "broker_url", "storage_url", "shared_folders")
_RELATIVE_PLACE = re.compile(r"sqlite:///[^/]|(?!/|[\w+]+://).")
_OPTIONS = ("steps", "models", "params", "meta", "force", "priority", "max_failures")


class Errand(msgspec.Struct, frozen=True):
    # The command's process, whose job it is.
    producer: str
    paths: list[bytes]
    # The clerk may have other mounts, so it checks that it sees the same files.
    inodes: list[tuple[int, int]]
    options: dict[str, Any]


def address(settings: Settings) -> str:
    """In Linux's abstract namespace, where a socket leaves no file behind, and a home's path may be long."""
    return f"\0tidemill-{os.getuid()}-{hashlib.sha256(os.fsencode(settings.home)).hexdigest()[:32]}"


def is_own_user(peer: socket.socket) -> bool:
    """Such a socket has no permissions, so both ends ask."""
    _, user, _ = _CREDENTIALS.unpack(
        peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    )
    return bool(user == os.getuid())


def greeting(settings: Settings) -> bytes:
    """Equal for two processes of one installation, in which an ingest does the same."""
    places = [getattr(settings, name) for name in _SETTINGS]
    facts = places, this_machine(), __file__, os.stat(__file__).st_mtime_ns
    return hashlib.sha256(repr(facts).encode()).hexdigest().encode() + b"\n"


def inodes_of(paths: Sequence[bytes]) -> list[tuple[int, int]]:
    return [(found.st_dev, found.st_ino) for found in map(os.stat, paths)]


def names_folder(options: Mapping[str, Any]) -> bool:
    """A model's name is first looked for from the current folder, which the two do not share."""
    return any(os.path.isdir(name) for name in options["models"].values())


class Handover:
    """What became of an ingest that was offered to the clerk."""

    def __init__(self) -> None:
        # Set once the clerk has submitted it.
        self.job_id: int | None = None

    def run(self, settings: Settings, sources: Sequence[str], options: Mapping[str, Any]) -> Progress | None:
        """The job's end, if there is only its summary to print. Otherwise the command goes on by itself."""
        with suppress(OSError, UnicodeError, OverflowError, msgspec.DecodeError):
            if IS_POSSIBLE and _is_plain(settings, sources, options):
                paths = [os.fsencode(os.path.abspath(source)) for source in sources]
                given = {name: options[name] for name in _OPTIONS}
                return self._send(settings, Errand(process_name(), paths, inodes_of(paths), given))
        return None

    def _send(self, settings: Settings, errand: Errand) -> Progress | None:
        with socket.socket(socket.AF_UNIX) as clerk, clerk.makefile("rb") as lines:
            # It speaks first, so that one that stands still is left no errand to find later.
            clerk.settimeout(_GREETING_SECONDS)
            clerk.connect(address(settings))
            if not is_own_user(clerk) or lines.readline() != greeting(settings):
                return None
            clerk.settimeout(_ANSWER_SECONDS)
            clerk.sendall(msgspec.json.encode(errand) + b"\n")
            self.job_id = msgspec.json.decode(lines.readline(), type=int)
            progress = msgspec.json.decode(lines.readline(), type=Progress)
        is_all_done = progress.state == "finished" and progress.done == progress.total
        return progress if is_all_done and not progress.spent else None


def _is_plain(settings: Settings, sources: Sequence[str], options: Mapping[str, Any]) -> bool:
    if settings.server_url or tracing.is_wanted() or len(sources) > _MOST_FILES or "-" in sources:
        return False
    files, config = [os.stat(source) for source in sources], settings.file()
    return (
        all(stat.S_ISREG(file.st_mode) for file in files)
        and sum(file.st_size for file in files) <= _MOST_BYTES
        and not any(value for name, value in options.items() if name not in _OPTIONS)
        and not any(_RELATIVE_PLACE.match(str(getattr(settings, name))) for name in _SETTINGS)
        # Other steps are looked for from the current folder.
        and is_harmless_default("steps", options["steps"] or [])
        and is_harmless_default("params", options["params"])
        and not names_folder(options)
        and not any(key.startswith("ingest.") for key in config.risky())
        # The command warns if that matches nothing.
        and not config.table("ingest", IngestDefaults).include
    )
