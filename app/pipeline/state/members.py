"""The files within an archive or a mail."""

import msgspec

from tidemill.datatypes import codec
from tidemill.datatypes.outcomes import Outcome


class Member(msgspec.Struct, array_like=True):
    """As its container's content lists it."""

    name: bytes
    size: int = 0
    sha256: bytes | None = None
    outcome: Outcome | None = None


def members_by_name(container: bytes, packed: bytes | None) -> dict[bytes, Member]:
    members = codec.decode(packed, list[Member]) if packed else []
    return {b"%s!/%s" % (container, member.name): member for member in members}
