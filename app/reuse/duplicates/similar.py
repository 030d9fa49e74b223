"""Pairs of contents that are alike without being proven the same. Nothing is ever reused for this."""

from collections.abc import Iterator, Mapping
from itertools import groupby

from tidemill.datatypes import codec
from tidemill.datatypes.media_info import WHOLE, Part
from tidemill.datatypes.results import File, Placed
from tidemill.media.layout.document import whole_text
from tidemill.media.pixels import pixels
from tidemill.reuse.duplicates.contents import Pair, TenantContents
from tidemill.reuse.pairs import Tokens, likely_pairs
from tidemill.reuse.similar_pictures import grey_of, look_alike
from tidemill.reuse.similar_sounds import sound_alike
from tidemill.reuse.similar_texts import Wording
from tidemill.store.columns import output_of
from tidemill.store.queries.records import SHOWN, is_tenants
from tidemill.store.schema.core import contents, needs, recipes, results, sources

# What two contents' shared tokens must score for the pair to be looked at.
_LEAST_PHRASES, _LEAST_CORNERS, _LEAST_MOMENTS = 2, 3, 2
_SHORTER_SIDE = 700
# Two readings of one page may differ in this many times more numbers than two drafts do.
_MISREADING = 4


def similar_pairs(tenant_contents: TenantContents, family: Mapping[bytes, bytes]) -> Iterator[Pair]:
    def candidates(tokens: Mapping[bytes, Tokens], least: float) -> list[Pair]:
        # One content stands for its family: the original if it is here.
        standing = {family[sha256]: sha256 for sha256 in sorted(tokens, key=lambda one: family[one] == one)}
        hashes = list(standing.values())
        pairs = likely_pairs([tokens[sha256] for sha256 in hashes], least)
        return [(min(hashes[one], hashes[other]), max(hashes[one], hashes[other])) for one, other in pairs]

    texts = _wordings(tenant_contents)
    doubtful = []
    for one, other in candidates({sha256: text.phrases for sha256, text in texts.items()}, _LEAST_PHRASES):
        if texts[one].resembles(texts[other]):
            yield one, other
        elif texts[one].resembles(texts[other], _MISREADING):
            doubtful.append((one, other))

    recordings = {
        sha256: tenant_contents.likeness(sha256).moments
        for sha256 in tenant_contents.studied("audio", "video")
    }
    for one, other in candidates(
        {key: found[found > 0] for key, found in recordings.items()}, _LEAST_MOMENTS
    ):
        if sound_alike(recordings[one], recordings[other]):
            yield one, other

    corners = {
        sha256: features.tokens()
        for sha256 in tenant_contents.studied("image")
        if tenant_contents.held[sha256].shape.pages == 1
        and (features := tenant_contents.likeness(sha256).features)
    }
    # Where both were read, their text tells forms of one template apart better, unless it was misread.
    unread = [pair for pair in candidates(corners, _LEAST_CORNERS) if not texts.keys() >= set(pair)]
    yield from _looking_alike(tenant_contents, unread, strictly=False)
    yield from _looking_alike(
        tenant_contents, [pair for pair in doubtful if corners.keys() >= set(pair)], strictly=True
    )


def _looking_alike(tenant_contents: TenantContents, pairs: list[Pair], *, strictly: bool) -> list[Pair]:
    def examine(*files: File) -> bool:
        one, other = (grey_of(pixels(file.path, file.shape, WHOLE, shorter=_SHORTER_SIDE)) for file in files)
        return look_alike(one, other, strictly=strictly)

    test = "strict looks" if strictly else "looks"
    known = tenant_contents.verdicts(test, pairs)
    untried = [pair for pair in pairs if pair not in known and _may_align(tenant_contents, *pair)]
    known |= tenant_contents.compare(test, examine, untried)
    return [pair for pair in pairs if known.get(pair)]


def _wordings(tenant_contents: TenantContents) -> dict[bytes, Wording]:
    """Of the longest text that any record has for each content."""
    query = (
        SHOWN.add_columns(contents.c.sha256, needs.c.part, results.c.output)
        .join(contents, contents.c.id == sources.c.content_id)
        .where(is_tenants(tenant_contents.tenant), recipes.c.gives_text)
        .order_by(sources.c.id, *needs.c["item_id", "stop", "ordinal"])
    )
    found: dict[bytes, Wording] = {}
    with tenant_contents.store.read() as tx:
        for (_, sha256), met in groupby(tx.stream(query, 200), lambda row: (row.source_id, row.sha256)):
            text = Wording.of(
                whole_text(Placed(codec.decode(row.part, Part), output_of(row.output)) for row in met)
            )
            if (
                text
                and sha256 in tenant_contents.held
                and (sha256 not in found or text.length > found[sha256].length)
            ):
                found[sha256] = text
    return found


def _may_align(tenant_contents: TenantContents, one: bytes, other: bytes) -> bool:
    here, there = tenant_contents.likeness(one).features, tenant_contents.likeness(other).features
    return here is not None and there is not None and here.onto(there) is not None
