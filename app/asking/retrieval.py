"""Evidence from the store, for a question that names no source."""

from collections.abc import Sequence

from tidemill.asking.evidence import Evidence
from tidemill.asking.ranking import PASSAGE_CHARACTERS, by_words
from tidemill.asking.subjects import Subject
from tidemill.datatypes.media_info import Part
from tidemill.search.hits import Hit

MOST_SOURCES = 8
# Every vector is near some query, and a search lists them however faint they are.
_FAINTEST = 0.05
_SHARE_OF_BEST = 0.4
_PASSAGES_PER_SOURCE = 4
_BESIDE_THE_HIT = 0.9


def relevant_hits(hits: Sequence[Hit]) -> list[Hit]:
    least = max(_FAINTEST, _SHARE_OF_BEST * hits[0].score) if hits else 0
    return [hit for hit in hits if hit.kind and hit.score >= least]


def is_picture(hit: Hit) -> bool:
    """Whether it was found by its looks, rather than by words in it."""
    return hit.kind in ("image", "video") and (not hit.snippet or hit.snippet.startswith("["))


def scored_around(
    query: str, hit: Hit, subject: Subject, passages: Sequence[Evidence], *, sees: bool
) -> dict[Evidence, float]:
    """What the search found, and the source's other passages that hold most of the query."""
    scored: dict[Evidence, float] = {}
    parts = [part for one in passages for part in one.cut(len, PASSAGE_CHARACTERS)]
    if is_picture(hit):
        place = Part(page=hit.page or 1) if hit.start is None else Part(start=hit.start)
        if sees or hit.snippet:
            scored[Evidence(subject, place, None if sees else f"A picture labelled {hit.snippet}")] = (
                hit.score
            )
    shares = dict(zip(parts, by_words(query, [one.text or "" for one in parts]), strict=True))
    shares = {one: share * _BESIDE_THE_HIT for one, share in shares.items()}
    if not is_picture(hit) and (there := [one for one in parts if _is_at(one.place, hit)] or parts):
        likeness = by_words(hit.snippet, [one.text or "" for one in there])
        shares[there[likeness.index(max(likeness))]] = 1
    # A short source goes whole, since its answer may lie beside the words that matched.
    least = _SHARE_OF_BEST if len(parts) > _PASSAGES_PER_SOURCE else 0
    best = sorted(shares, key=lambda one: -shares[one])[:_PASSAGES_PER_SOURCE]
    return scored | {one: hit.score * shares[one] for one in parts if one in best and shares[one] >= least}


def _is_at(place: Part, hit: Hit) -> bool:
    if hit.start is not None and place.start is not None:
        return place.start <= hit.start <= (place.end or place.start)
    return place.page == hit.page
