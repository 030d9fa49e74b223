"""A tenant's current contents, and what is worked out once about each of them and about pairs of them."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
from sqlalchemy import select

from tidemill.datatypes import codec
from tidemill.datatypes.media_info import WHOLE, MediaInfo
from tidemill.datatypes.results import File
from tidemill.media.pixels import pixels
from tidemill.reuse.similar_pictures import Features, grey_of
from tidemill.reuse.similar_sounds import moments_of
from tidemill.reuse.sketch import Sketch
from tidemill.sources.content_lookup import Gone, examined
from tidemill.store.database import chunked
from tidemill.store.queries.records import MAY_BE_OPENED, is_tenants
from tidemill.store.schema.core import contents, sources
from tidemill.store.schema.reuse import comparisons, likenesses
from tidemill.store.store import Store
from tidemill.system.hardware import core_count

Pair = tuple[bytes, bytes]

# Work is saved this often, so that an interrupted run is not lost.
_AT_ONCE = 64
# Decoders release the interpreter's lock. More threads would hold too many large pictures at once.
_THREADS = min(core_count(), 8)


class Likeness(msgspec.Struct, array_like=True):
    """Of a picture's first page, or of a recording. Empty if the file cannot be read."""

    sketch: Sketch | None = None
    features: Features | None = None
    moments: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(0, np.uint32))


@dataclass(slots=True)
class TenantContent:
    shape: MediaInfo
    # The names of the sources that hold it, by their ids.
    names: dict[int, bytes] = field(default_factory=dict)
    may_be_opened: bool = False


class TenantContents:
    def __init__(self, store: Store, tenant: str) -> None:
        self.store, self.tenant = store, tenant
        # In the order of their first sources.
        self.held: dict[bytes, TenantContent] = {}
        query = (
            select(*sources.c["id", "name"], *contents.c["sha256", "shape"], MAY_BE_OPENED)
            .join_from(sources, contents, contents.c.id == sources.c.content_id)
            .where(is_tenants(tenant), contents.c.shape.is_not(None))
            .order_by(sources.c.id)
        )
        with store.read() as tx:
            for source_id, name, sha256, shape, may_be_opened in tx.stream(query, 2000):
                content = self.held.setdefault(sha256, TenantContent(codec.decode(shape, MediaInfo)))
                content.names[source_id] = name
                content.may_be_opened |= may_be_opened
        self.likeness = functools.lru_cache(2048)(self._likeness)

    def studied(self, *kinds: str) -> list[bytes]:
        """The contents of these kinds, each of which then has its `likeness`."""
        wanted = [
            sha256 for sha256, one in self.held.items() if one.shape.kind in kinds and one.may_be_opened
        ]
        if len(wanted) < 2:
            return []
        with self.store.read() as tx:
            known = {
                sha256 for (sha256,) in tx.among(select(likenesses.c.sha256), likenesses.c.sha256, wanted)
            }
        for chunk in chunked(((sha256,) for sha256 in wanted if sha256 not in known), _AT_ONCE):
            found = {sha256: one for (sha256,), one in self._examine(_study, chunk).items()}
            rows = [
                {"sha256": key, "likeness": codec.encode(one or Likeness())} for key, one in found.items()
            ]
            with self.store.write() as tx:
                tx.among(likenesses.delete(), likenesses.c.sha256, found)
                tx.insert(likenesses, rows)
        return wanted

    def verdicts(self, test: str, pairs: Sequence[Pair]) -> dict[Pair, bool]:
        """How those of these pairs fared that have been through this test."""
        query = select(*comparisons.c["one", "other", "passed"]).filter_by(test=test)
        with self.store.read() as tx:
            found = tx.among(query, comparisons.c.one, {one for one, _ in pairs})
        return {(one, other): passed for one, other, passed in found}

    def compare(
        self, test: str, examine: Callable[[File, File], Any], pairs: Sequence[Pair]
    ) -> dict[Pair, Any]:
        """Put pairs through a test, and remember how they fared. Those whose files are gone are left out."""
        found: dict[Pair, Any] = {}
        for chunk in chunked(pairs, _AT_ONCE):
            some = self._examine(examine, chunk)
            with self.store.write() as tx:
                for (one, other), verdict in some.items():
                    tx.run(comparisons.delete().filter_by(one=one, other=other, test=test))
                    tx.insert(
                        comparisons, [{"one": one, "other": other, "test": test, "passed": bool(verdict)}]
                    )
            found |= some
        return found

    def _examine(self, examine: Callable[..., Any], groups: Sequence[tuple[bytes, ...]]) -> dict[Any, Any]:
        found = {}

        def attempt(hashes: tuple[bytes, ...]) -> None:
            with suppress(Gone):
                found[hashes] = examined(self.store, examine, *hashes)

        with ThreadPoolExecutor(_THREADS) as pool:
            list(pool.map(attempt, groups))
        return found

    def _likeness(self, sha256: bytes) -> Likeness:
        with self.store.read() as tx:
            packed = tx.scalar(select(likenesses.c.likeness).filter_by(sha256=sha256))
        return codec.decode(packed, Likeness) if packed else Likeness()


def _study(file: File) -> Likeness:
    if file.shape.kind != "image":
        return Likeness(moments=moments_of(file))
    grey = grey_of(pixels(file.path, file.shape, WHOLE))
    return Likeness(Sketch.of(grey, grey.shape[1], grey.shape[0], file.shape.format), Features.of(grey))
