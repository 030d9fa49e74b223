"""Puts the three kinds of group together."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

import msgspec

from tidemill.reuse.duplicates.contents import TenantContents
from tidemill.reuse.duplicates.similar import similar_pairs
from tidemill.reuse.duplicates.verified import verify
from tidemill.store.columns import printable
from tidemill.store.queries.refusals import refused_among
from tidemill.store.store import Store

Kind = Literal["exact", "verified", "similar"]


class Group(msgspec.Struct, frozen=True):
    """Groups nest: a verified group lists its members' exact copies too, and a similar group both kinds."""

    kind: Kind
    # In the order in which they were first ingested.
    sources: list[str]


def groups(store: Store, tenant: str) -> list[Group]:
    tenant_contents = TenantContents(store, tenant)
    family = verify(tenant_contents)
    similar = list(similar_pairs(tenant_contents, family))
    with store.read() as tx:
        refused = refused_among(tx, tenant, similar)
    leader = {root: root for root in family.values()}

    def leader_of(root: bytes) -> bytes:
        while leader[root] != root:
            leader[root] = leader[leader[root]]
            root = leader[root]
        return root

    for one, other in similar:
        if (one, other) not in refused:
            leader[leader_of(family[one])] = leader_of(family[other])

    def group(kind: Kind, hashes: Iterable[bytes]) -> Group:
        names = sorted(named for sha256 in hashes for named in tenant_contents.held[sha256].names.items())
        return Group(kind, [printable(name) for _, name in names])

    by_family, by_leader = defaultdict(list), defaultdict(list)
    for sha256 in tenant_contents.held:
        by_family[family[sha256]].append(sha256)
        by_leader[leader_of(family[sha256])].append(sha256)
    return [
        *(group("exact", [sha256]) for sha256, one in tenant_contents.held.items() if len(one.names) > 1),
        *(group("verified", hashes) for hashes in by_family.values() if len(hashes) > 1),
        *(
            group("similar", hashes)
            for hashes in by_leader.values()
            if len({family[one] for one in hashes}) > 1
        ),
    ]
