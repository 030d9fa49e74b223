"""Images from a server, by `/images/generations`."""

import base64
from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import TYPE_CHECKING

import msgspec

from tidemill.errors import SetupError
from tidemill.generation.chat import estimated_tokens
from tidemill.generation.limits import Turn
from tidemill.generation.messages import Usage
from tidemill.generation.registry import Entry
from tidemill.generation.server import Server, WaitPolicy
from tidemill.generation.writer import Chain
from tidemill.media.images.signatures import format_of

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse


class Painting(msgspec.Struct, frozen=True):
    data: bytes
    media_type: str
    usage: Usage
    fell_back: bool = False


class ImageGenerator:
    def __init__(self, chain: Chain, wait_policy: WaitPolicy, spend: Callable[[Usage], None]) -> None:
        self.entry = chain.entries[0]
        self.model = self.entry.pinned()
        self._chain, self._wait_policy, self._spend = chain, wait_policy, spend

    def paint(self, description: str) -> Painting:
        def call(entry: Entry) -> Generator[Painting, None, None]:
            server = Server(entry, self._wait_policy)
            body = {"prompt": description, "n": 1, "response_format": "b64_json"}
            read = partial(_read, server)
            return server.call("/images/generations", body, read, estimated_tokens(description), probe=None)

        [(entry, painting)] = self._chain.first_to_answer(call)
        self._spend(painting.usage)
        return msgspec.structs.replace(painting, fell_back=entry is not self.entry)


def _read(server: Server, response: "BaseHTTPResponse", _: Turn) -> Iterator[Painting]:
    found = server.document(response)
    try:
        first, counts = found["data"][0], found.get("usage") or {}
        if first.get("url") and not first.get("b64_json"):
            raise SetupError(
                f"The server of {server.entry.name} sent a link in place of the image, and no link is "
                "followed. Have it send b64_json."
            )
        data = base64.b64decode(first["b64_json"])
        usage = server.entry.usage(int(counts.get("input_tokens", 0)), int(counts.get("output_tokens", 0)))
    except (AttributeError, LookupError, TypeError, ValueError):
        raise server.broken("sent no image") from None
    if (format := format_of(data[:64])) not in ("jpeg", "png", "webp"):
        raise server.broken("sent something other than a PNG, JPEG or WebP image")
    yield Painting(data, f"image/{format}", usage)
