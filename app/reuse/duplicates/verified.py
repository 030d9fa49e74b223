"""Proves the copies that no job has had reason to prove, whatever steps were run."""

from collections.abc import Iterator
from itertools import zip_longest
from zlib import crc32

from tidemill.errors import SetupError
from tidemill.models.runtime.faiss import can_load_faiss
from tidemill.reuse.candidates import SketchIndex, worth_a_proof
from tidemill.reuse.duplicates.contents import Holdings, Pair
from tidemill.reuse.whole_files import prove_file
from tidemill.store.database import chunked
from tidemill.store.queries.changes import note_families
from tidemill.store.queries.copies import Kinship, families_of, record
from tidemill.store.queries.refusals import families_for
from tidemill.store.store import Store

# Up to here, comparing every sketch with every other is quicker than building a graph.
_MOST_SEARCHED_EXACTLY = 3000
_AT_ONCE = 64


def verify_all(store: Store, tenant: str) -> None:
    verify(Holdings(store, tenant))


def verify(holdings: Holdings) -> dict[bytes, bytes]:
    """Returns each content's family, as the tenant sees it."""
    store = holdings.store
    choices = [*_picture_choices(holdings), *_sound_choices(holdings)]
    # Every content's likeliest original is tried before any second choice.
    for choice in zip_longest(*choices):
        for pairs in chunked(filter(None, choice), _AT_ONCE):
            with store.read() as tx:
                family = families_of(tx, {sha256 for pair in pairs for sha256 in pair})
            known = holdings.verdicts("proof", pairs)
            # A pair that passed is tried again only if its run was cut short.
            untried = [
                (origin, copy)
                for origin, copy in pairs
                if family[copy] == copy != family[origin] and known.get((origin, copy), True)
            ]
            proven = holdings.compare("proof", prove_file, untried)
            kinships = [
                Kinship(copy, origin, found.as_json()) for (origin, copy), found in proven.items() if found
            ]
            if kinships:
                with store.write() as tx:
                    record(tx, sorted(kinships, key=lambda one: untried.index((one.origin, one.copy))))
                    note_families(tx, {kinship.copy for kinship in kinships})
    with store.read() as tx:
        return families_for(tx, holdings.tenant, holdings.held)


def _picture_choices(holdings: Holdings) -> Iterator[list[Pair]]:
    wanted = holdings.studied("image")
    if not wanted:
        return
    if not can_load_faiss():
        raise SetupError("FAISS cannot be loaded beside torch on macOS. Run `tidemill duplicates` instead.")
    index = SketchIndex(approximate=len(wanted) > _MOST_SEARCHED_EXACTLY)
    sketched: list[bytes] = []
    for chunk in chunked(wanted, 1024):
        coarse = {sha256: sketch.coarse() for sha256 in chunk if (sketch := holdings.likeness(sha256).sketch)}
        index.add(list(coarse.values()))
        sketched += coarse
    # Latest first, since the later of two is more often the copy.
    for copy in reversed(sketched):
        if sketch := holdings.likeness(copy).sketch:
            others = (sketched[at] for at in sorted(index.near(sketch)) if sketched[at] != copy)
            near = {other: found for other in others if (found := holdings.likeness(other).sketch)}
            yield [(origin, copy) for origin in worth_a_proof(sketch, near)]


def _sound_choices(holdings: Holdings) -> Iterator[list[Pair]]:
    alike: dict[tuple[float | None, int], list[bytes]] = {}
    for copy in holdings.studied("audio"):
        key = holdings.held[copy].shape.seconds, crc32(holdings.likeness(copy).moments.tobytes())
        earlier = alike.setdefault(key, [])
        yield [(origin, copy) for origin in dict.fromkeys(earlier[:2] + earlier[-1:])]
        earlier.append(copy)
