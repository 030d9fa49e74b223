"""Sends sound to a server as it is recorded."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from queue import SimpleQueue
from threading import Thread
from typing import TYPE_CHECKING, Any, Self

import msgspec

from tidemill.client.http.connection import Connection, is_on_this_machine
from tidemill.client.http.job import RemoteJob
from tidemill.datatypes.http_messages import Refusal
from tidemill.datatypes.live_messages import LARGEST_MESSAGE, LiveEvent, Start, Stop
from tidemill.errors import Outage, SetupError, UsageError

if TYPE_CHECKING:
    from websockets.sync.client import ClientConnection


class LiveRecording:
    """Leaving its `with` block stops it. One thread may send while another iterates over its events."""

    def __init__(self, socket: "ClientConnection", opened: ExitStack, connection: Connection) -> None:
        self._socket, self._opened, self._connection = socket, opened, connection
        self._events: SimpleQueue[LiveEvent | None] = SimpleQueue()
        self._last_error = "The connection to the server broke."
        # Set once it is stored, which it is not if it holds no sound.
        self.job: RemoteJob | None = None
        self.source: str | None = None
        self._has_ended_well = False
        # Events are always taken in, since a socket that is not read soon answers no pings.
        self._reader = Thread(target=self._read, name="live events", daemon=True)
        self._reader.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        with suppress(*([Outage] if error else [])):
            self.stop()

    def __iter__(self) -> Iterator[LiveEvent]:
        """Waits for each event, until the recording has ended."""
        yield from iter(self._events.get, None)
        self._events.put(None)

    def send(self, samples: bytes) -> None:
        """Mono 16-bit little-endian samples, any number of them."""
        from websockets.exceptions import ConnectionClosed

        data = memoryview(samples).cast("B")
        try:
            for at in range(0, len(data), LARGEST_MESSAGE):
                self._socket.send(data[at : at + LARGEST_MESSAGE])
        except ConnectionClosed as error:
            self._reader.join()
            raise self._broken() from error

    def stop(self) -> RemoteJob | None:
        """Waits until the sound is stored, and gives the job that transcribes it."""
        from websockets.exceptions import ConnectionClosed

        with suppress(ConnectionClosed):
            self._socket.send(msgspec.json.encode(Stop()), text=True)
        self._reader.join()
        self._opened.close()
        if not self._has_ended_well:
            raise self._broken()
        return self.job

    def _broken(self) -> Outage:
        return Outage(f"{self._last_error} What the server has received is kept, and becomes an item.")

    def _read(self) -> None:
        from websockets.exceptions import ConnectionClosed

        try:
            with suppress(ConnectionClosed):
                for message in self._socket:
                    self._note(msgspec.json.decode(message, type=LiveEvent))
        finally:
            self._events.put(None)

    def _note(self, event: LiveEvent) -> None:
        if event.error:
            self._last_error = event.error.message
        if event.type == "stored":
            self._has_ended_well, self.source = True, event.source
            self.job = RemoteJob(self._connection, event.job) if event.job else None
        self._events.put(event)


def start_recording(connection: Connection, key: str, start: Start) -> LiveRecording:
    from websockets.sync.client import connect

    url = connection.url
    connecting: dict[str, Any] = {
        "additional_headers": {"Authorization": f"Bearer {key}"} if key else {},
        "compression": None,
        "proxy": None if is_on_this_machine(url) else True,
    }
    with _reaching(url), ExitStack() as opened:
        socket = opened.enter_context(connect(f"ws{url.removeprefix('http')}/api/v1/live", **connecting))
        socket.send(msgspec.json.encode(start), text=True)
        if error := msgspec.json.decode(socket.recv(), type=LiveEvent).error:
            raise (Outage if error.code == "unavailable" else UsageError)(error.message)
        return LiveRecording(socket, opened.pop_all(), connection)


@contextmanager
def _reaching(url: str) -> Iterator[None]:
    from websockets.exceptions import InvalidStatus, WebSocketException

    try:
        yield
    except InvalidStatus as error:
        status, message = error.response.status_code, f"{url} takes no live sound. Check the server's URL."
        with suppress(msgspec.DecodeError):
            message = msgspec.json.decode(error.response.body, type=Refusal).error.message
        if status == 401:
            message = f"{url} needs a valid API key. Set TIDEMILL_API_KEY."
        raise (Outage if status in (429, 502, 503, 504) else SetupError)(message) from None
    except (OSError, WebSocketException) as error:
        raise Outage(f"The server {url} cannot be reached: {error}.") from error
