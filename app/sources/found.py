"""What a walk or a listing gives for each source."""

from typing import Any, NamedTuple

from tidemill.datatypes.outcomes import Outcome
from tidemill.sources.stamps import UNLOCKED


class Found(NamedTuple):
    """A source as its producer sees it."""

    name: bytes
    size: int = 0
    # Changes whenever the bytes may have. With none, they are always read.
    stamp: str | None = None
    # The hash of the bytes, if they have been put in storage.
    upload: bytes | None = None
    # Set if it ends here and now.
    outcome: Outcome | None = None
    # The keys and values to merge into this source's metadata, as JSON.
    meta: str | None = None
    # Set to take the content that it last held, without looking.
    as_last_read: bool = False
    # Set if it is taken as last read because a reindex could not see it.
    out_of_reach: bool = False
    # Set if a caller over HTTP led to it.
    guarded: bool = False
    # Set if it is known what its bytes are, though its name is new.
    content_id: int | None = None
    # How many containers it lies within.
    depth: int = 0

    def is_unchanged(self, source: Any) -> bool:
        if not (source and source.content_id):
            return False
        return self.as_last_read or self.has_stamp(source.stamp)

    def has_stamp(self, stamp: str | None) -> bool:
        # What a password once opened stays open.
        return bool(self.stamp and stamp in (self.stamp, self.stamp + UNLOCKED))
