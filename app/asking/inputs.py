"""What a question is asked about, as its caller names it."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tidemill.asking.messages import MOST_INPUTS, Asked, check_inputs
from tidemill.datatypes.http_messages import Text
from tidemill.datatypes.outcomes import Outcome
from tidemill.errors import Forbidden, NotFound, Problem
from tidemill.generation.registry import Registry
from tidemill.generation.selection import AUTO
from tidemill.jobs.http_submission import checked_name
from tidemill.models.speaking import DEFAULT_VOICE
from tidemill.settings import Settings
from tidemill.sources import uploads
from tidemill.sources.access_policy import AccessPolicy, entries
from tidemill.sources.confinement import confined
from tidemill.sources.fetch import UPLOAD
from tidemill.sources.found import Found
from tidemill.sources.uploads import Spool
from tidemill.sources.walk import HIDDEN, resolve, walk
from tidemill.store.queries.records import source_named
from tidemill.store.store import Store


class Given(NamedTuple):
    # Empty if the store is to be searched.
    found: Sequence[Found]
    # Set if it came over HTTP. Its files lie in the spool, or else in storage.
    policy: AccessPolicy | None = None
    spool: Spool | None = None


def named(
    store: Store, tenant: str, sources: Sequence[str | os.PathLike[str]], own_folders: Collection[Path]
) -> Given:
    """A name that is no file here may still be an ingested source, such as a member of an archive."""

    def found_by(source: str | os.PathLike[str]) -> Iterable[Found]:
        name = resolve(source, must_exist=False)
        is_elsewhere = name.startswith(UPLOAD) or (name.startswith(b"/") and not os.path.lexists(name))
        if is_elsewhere and (ingested := _ingested(store, tenant, name)):
            return [ingested]
        return walk([resolve(source)], own_folders)

    return Given(_listed((one for source in sources for one in found_by(source)), are_named=bool(sources)))


def received(store: Store, tenant: str, asked: Asked, spool: Spool) -> Given:
    """Only what the operator allows."""
    policy = AccessPolicy.of(store.settings)
    count = len([*spool.files, *asked.texts, *asked.urls, *asked.uploads, *asked.unsent, *asked.sources])
    check_inputs(count, are_named=False)
    for text in (text if isinstance(text, Text) else Text(text) for text in asked.texts):
        spool.add(text.name, text.text.encode())

    def found() -> Iterator[Found]:
        for file in spool.files:
            yield _sent(file.name, file.hashed.sha256)
        uploads.claim(store, tenant, {bytes.fromhex(upload.sha256) for upload in asked.uploads})
        for upload in asked.uploads:
            yield _sent(upload.name, bytes.fromhex(upload.sha256))
        for url in asked.urls:
            yield from confined(walk([checked_name(url, policy)], (), patterns=False), policy)
        for source in asked.sources:
            if not (ingested := _ingested(store, tenant, os.fsencode(source))):
                raise NotFound(f"{source} has not been ingested here.")
            yield ingested
        for one in asked.unsent:
            yield Found(one.name.encode(), outcome=Outcome("failed", Problem(one.code, one.message)))

    return Given(_listed(found(), are_named=bool(count)), policy, spool)


def check_models(asked: Asked, registry: Registry, settings: Settings) -> None:
    """Naming any other would let a caller choose what the server downloads and runs."""
    allowed = {None, AUTO, *registry.listed, *entries(settings.allowed_models)}
    for name in {asked.model, asked.image_model} - allowed:
        raise Forbidden(f"The model {name!r} is not in tidemill.toml, nor listed in TIDEMILL_ALLOWED_MODELS.")
    if asked.voice not in {DEFAULT_VOICE, *allowed}:
        raise Forbidden(f"The voice {asked.voice!r} is no default, nor listed in TIDEMILL_ALLOWED_MODELS.")


def _listed(found: Iterable[Found], *, are_named: bool) -> list[Found]:
    shown = list(islice((one for one in found if one.outcome != HIDDEN), MOST_INPUTS + 1))
    check_inputs(len(shown), are_named=are_named)
    return list({one.name: one for one in shown}.values())


def _ingested(store: Store, tenant: str, name: bytes) -> Found | None:
    with store.read() as tx:
        source = source_named(tx, tenant, name)
    return Found(source.name, as_last_read=True) if source and source.content_id else None


def _sent(file_name: str, sha256: bytes) -> Found:
    return Found(uploads.source_name(uploads.folder_of(sha256), file_name), upload=sha256)
