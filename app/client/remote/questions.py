"""Questions, over HTTP."""

import os
from collections.abc import Generator
from contextlib import closing
from itertools import islice
from typing import TYPE_CHECKING, Any

import msgspec

from tidemill.client.remote.connection import Connection
from tidemill.errors import Outage
from tidemill.settings import Settings
from tidemill.sources.fetch import UPLOAD, is_url
from tidemill.sources.walk import HIDDEN, Walker, resolve
from tidemill.store.columns import printable

if TYPE_CHECKING:
    from tidemill.asking.messages import Event, Reply


class RemoteAsking:
    settings: Settings
    _connection: Connection

    def ask(self, question: str, *sources: str | os.PathLike[str], **options: Any) -> "Reply":
        """As `Tidemill.ask`. Paths are this machine's, and the files that the server lacks are sent."""
        from tidemill.asking.messages import reply_among

        return reply_among(self.ask_stream(question, *sources, **options))

    def ask_stream(
        self, question: str, *sources: str | os.PathLike[str], **options: Any
    ) -> "Generator[Event, None, None]":
        from tidemill.asking.messages import MOST_INPUTS, Asked, Question, check_inputs
        from tidemill.client.remote.uploads import Sender
        from tidemill.sources.selection import Selection

        checked = Question.of(question, options)
        walker = Walker([self.settings.home, self.settings.cache], Selection(), lists_objects=False)
        walked = (one for name in map(resolve, sources) for one in walker.walk(name) if one.outcome != HIDDEN)
        found = list({one.name: one for one in islice(walked, MOST_INPUTS + 1)}.values())
        check_inputs(len(found), are_named=bool(sources))
        sender = Sender(self._connection, ())
        sender.send(one for one in found if not is_url(one.name))
        urls = [one.name for one in found if is_url(one.name)]
        asked = Asked(
            **msgspec.structs.asdict(checked),
            urls=[printable(name) for name in urls if not name.startswith(UPLOAD)],
            sources=[printable(name) for name in urls if name.startswith(UPLOAD)],
            uploads=sender.uploads,
            unsent=sender.unsent,
        )
        return self._events(msgspec.json.encode(asked))

    def _events(self, body: bytes) -> "Generator[Event, None, None]":
        from tidemill.asking.messages import Delta, Event, Status

        with closing(self._connection.lines("/ask", body)) as lines:
            for line in lines:
                if line.startswith(b"data: "):
                    yield (event := msgspec.json.decode(line.removeprefix(b"data: "), type=Event))
                    if not isinstance(event, Status | Delta):
                        return
        raise Outage(f"The server {self._connection.url} stopped in the middle of its answer. Ask again.")
