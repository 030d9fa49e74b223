"""Follows folders by walking them, which works on network file systems too, where no events arrive."""

import time
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from tidemill.errors import UsageError
from tidemill.sources.fetch import is_url
from tidemill.sources.selection import Selection
from tidemill.sources.walk import walk

# What downloaders and copiers call a file until it is whole.
_UNFINISHED_SUFFIXES = (b".part", b".partial", b".crdownload", b".download", b".tmp", b".filepart")
_SHORTEST_PAUSE = 0.25
# It rests this many times as long as a walk took, so that a big tree takes little of the machine.
_REST_RATIO = 5


def settled_files(
    names: Sequence[bytes], own_folders: Collection[Path], seconds: float, selection: Selection
) -> Iterator[list[bytes]]:
    """Each set of new or changed files that have stood still for `seconds`."""
    if any(is_url(name) and not name.startswith(b"s3://") for name in names):
        raise UsageError("Only folders, globs and s3:// prefixes can be watched.")
    taken: dict[bytes, str | None] = {}
    still_since: dict[tuple[bytes, str | None], float] = {}
    while True:
        started = time.monotonic()
        # An empty file is most often one that is about to be written.
        stamps = {
            one.name: one.stamp
            for one in walk(names, own_folders, selection)
            if one.size and not one.name.lower().endswith(_UNFINISHED_SUFFIXES)
        }
        now = time.monotonic()
        taken = {name: stamp for name, stamp in taken.items() if name in stamps}
        still_since = {
            seen: still_since.get(seen, now) for seen in stamps.items() if taken.get(seen[0]) != seen[1]
        }
        if settled := dict(seen for seen, since in still_since.items() if started - since >= seconds):
            taken |= settled
            yield list(settled)
        time.sleep(max(_SHORTEST_PAUSE, _REST_RATIO * (now - started)))
