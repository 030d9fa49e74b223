"""Keeps a walk within what a job may read."""

import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from tidemill.datatypes.outcomes import Outcome
from tidemill.errors import InputError
from tidemill.sources.access_policy import AccessPolicy
from tidemill.sources.found import Found
from tidemill.sources.pinned_files import permitted, relinked
from tidemill.sources.stamps import file_stamp
from tidemill.sources.walk import walk


def confined(found: Iterable[Found], policy: AccessPolicy | None) -> Iterator[Found]:
    """A link out of the listed folders is one failed item, and what lies behind it is not even named."""
    refused = set()
    for one in found:
        try:
            if policy and not one.as_last_read and one.name.startswith((b"/", b"s3://")):
                policy.check_source(one.name)
        except InputError as error:
            assert policy
            if (way_out := _way_out(one.name, policy)) not in refused:
                refused.add(way_out)
                yield Found(way_out, outcome=Outcome.of(error), meta=one.meta)
        else:
            yield one._replace(guarded=True) if policy else one


def listed_again(
    name: bytes, stamp: str | None, policy: AccessPolicy, own_folders: Collection[Path]
) -> Iterator[Found]:
    """An operator's source, for a caller over HTTP: as it was, mended in place, or linked within `policy`."""
    within = replace(policy, sources=[*policy.sources, os.fsdecode(name)])
    found = walk([name], own_folders, patterns=False)
    if not within.allows_source(name):
        first = next(found, Found(name))
        is_same = stamp and (first.name, first.stamp) == (name, stamp)
        yield first._replace(guarded=True) if is_same else Found(name, outcome=Outcome.of(relinked()))
        return
    for one in confined(found, within):
        try:
            # Workers go by the stamp, so it must be that of the very file that was checked.
            yield one if one.outcome else one._replace(stamp=file_stamp(permitted(one.name, within).stat()))
        except InputError as error:
            yield Found(one.name, outcome=Outcome.of(error))


def _way_out(name: bytes, policy: AccessPolicy) -> bytes:
    step = name
    while (parent := os.path.dirname(step)) != step:
        if policy.allows_source(parent):
            return step
        step = parent
    return name
