"""Proves the copies that no job has had reason to prove, whatever steps were run."""

from collections.abc import Iterator
from itertools import zip_longest
from zlib import crc32

from tidemill.errors import SetupError
from tidemill.models.runtime.faiss import can_load_faiss
from tidemill.reuse.candidates import SketchIndex, worth_a_proof
from tidemill.reuse.duplicates.contents import Pair, TenantContents
from tidemill.reuse.whole_files import prove_file
from tidemill.store.database import chunked
from tidemill.store.queries.changes import note_families
from tidemill.store.queries.copies import CopyLink, families_of, record
from tidemill.store.queries.refusals import families_for
from tidemill.store.store import Store

# Up to here, comparing every sketch with every other is quicker than building a graph.
_MOST_SEARCHED_EXACTLY = 3000
_AT_ONCE = 64


def verify_all(store: Store, tenant: str) -> None:
    verify(TenantContents(store, tenant))


def verify(tenant_contents: TenantContents) -> dict[bytes, bytes]:
    """Returns each content's family, as the tenant sees it."""
    store = tenant_contents.store
    choices = [*_picture_choices(tenant_contents), *_sound_choices(tenant_contents)]
    # Every content's likeliest original is tried before any second choice.
    for choice in zip_longest(*choices):
        for pairs in chunked(filter(None, choice), _AT_ONCE):
            with store.read() as tx:
                family = families_of(tx, {sha256 for pair in pairs for sha256 in pair})
            known = tenant_contents.verdicts("proof", pairs)
            # A pair that passed is tried again only if its run was cut short.
            untried = [
                (origin, copy)
                for origin, copy in pairs
                if family[copy] == copy != family[origin] and known.get((origin, copy), True)
            ]
            proven = tenant_contents.compare("proof", prove_file, untried)
            links = [
                CopyLink(copy, origin, found.as_json()) for (origin, copy), found in proven.items() if found
            ]
            if links:
                with store.write() as tx:
                    record(tx, sorted(links, key=lambda one: untried.index((one.origin, one.copy))))
                    note_families(tx, {link.copy for link in links})
    with store.read() as tx:
        return families_for(tx, tenant_contents.tenant, tenant_contents.held)


def _picture_choices(tenant_contents: TenantContents) -> Iterator[list[Pair]]:
    wanted = tenant_contents.studied("image")
    if not wanted:
        return
    if not can_load_faiss():
        raise SetupError("FAISS cannot be loaded beside torch on macOS. Run `tidemill duplicates` instead.")
    index = SketchIndex(approximate=len(wanted) > _MOST_SEARCHED_EXACTLY)
    sketched: list[bytes] = []
    for chunk in chunked(wanted, 1024):
        coarse = {
            sha256: sketch.coarse() for sha256 in chunk if (sketch := tenant_contents.likeness(sha256).sketch)
        }
        index.add(list(coarse.values()))
        sketched += coarse
    # Latest first, since the later of two is more often the copy.
    for copy in reversed(sketched):
        if sketch := tenant_contents.likeness(copy).sketch:
            others = (sketched[at] for at in sorted(index.near(sketch)) if sketched[at] != copy)
            near = {other: found for other in others if (found := tenant_contents.likeness(other).sketch)}
            yield [(origin, copy) for origin in worth_a_proof(sketch, near)]


def _sound_choices(tenant_contents: TenantContents) -> Iterator[list[Pair]]:
    alike: dict[tuple[float | None, int], list[bytes]] = {}
    for copy in tenant_contents.studied("audio"):
        key = (
            tenant_contents.held[copy].shape.seconds,
            crc32(tenant_contents.likeness(copy).moments.tobytes()),
        )
        earlier = alike.setdefault(key, [])
        yield [(origin, copy) for origin in dict.fromkeys(earlier[:2] + earlier[-1:])]
        earlier.append(copy)
