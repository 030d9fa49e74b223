"""Questions, over HTTP."""

from collections.abc import Collection, Generator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path

import msgspec

from tidemill.asking.messages import MOST_INPUTS, Asked, Delta, Event, Question, Status, check_inputs
from tidemill.client.http.connection import Connection
from tidemill.client.http.uploads import Sender
from tidemill.errors import Outage
from tidemill.sources.fetch import UPLOAD, is_url
from tidemill.sources.listing import Source
from tidemill.sources.selection import Selection
from tidemill.sources.walk import HIDDEN, Walker, resolve
from tidemill.store.columns import printable


def ask(
    connection: Connection, question: Question, sources: Sequence[Source], own_folders: Collection[Path]
) -> Generator[Event]:
    walker = Walker(own_folders, Selection(), lists_objects=False)
    walked = (one for name in map(resolve, sources) for one in walker.walk(name) if one.outcome != HIDDEN)
    found = list({one.name: one for one in islice(walked, MOST_INPUTS + 1)}.values())
    check_inputs(len(found), are_named=bool(sources))
    sender = Sender(connection, ())
    sender.send(one for one in found if not is_url(one.name))
    urls = [one.name for one in found if is_url(one.name)]
    asked = Asked(
        **msgspec.structs.asdict(question),
        urls=[printable(name) for name in urls if not name.startswith(UPLOAD)],
        sources=[printable(name) for name in urls if name.startswith(UPLOAD)],
        uploads=sender.uploads,
        unsent=sender.unsent,
    )
    return _events(connection, msgspec.json.encode(asked))


def _events(connection: Connection, body: bytes) -> Generator[Event]:
    with closing(connection.lines("/ask", body)) as lines:
        for line in lines:
            if line.startswith(b"data: "):
                yield (event := msgspec.json.decode(line.removeprefix(b"data: "), type=Event))
                if not isinstance(event, Status | Delta):
                    return
    raise Outage(f"The server {connection.url} stopped in the middle of its answer. Ask again.")
