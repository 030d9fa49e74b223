"""An OpenAI-compatible server on loopback, whose answers and faults a test decides."""

import base64
import hashlib
import io
import json
import re
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self


@dataclass
class Status:
    """An answer with this status in place of 200."""

    code: int
    message: str = "staged"
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Silence:
    """Nothing is sent for this long."""

    seconds: float


@dataclass
class Raw:
    """These bytes are the whole body."""

    body: bytes
    content_type: str = "text/event-stream"


# After the first word: an error event, a clean close, a broken connection, and the reason `length`.
MID_STREAM_ERROR, NO_END, HANG_UP, CUT_OFF = "<error>", "<no end>", "<hang up>", "<cut off>"
PAST_CONTEXT = Status(400, "This model's maximum context length is 4096 tokens.")


def busy(seconds: float | str) -> Status:
    return Status(429, "Slow down.", {"Retry-After": str(seconds)})


def text_of(body: dict[str, Any]) -> str:
    """All the words of a request."""
    contents = [message["content"] for message in body["messages"]]
    parts = [part for one in contents for part in ([{"text": one}] if isinstance(one, str) else one)]
    return "\n".join(part["text"] for part in parts if "text" in part)


def images_of(body: dict[str, Any]) -> list[bytes]:
    parts = [
        part for one in body["messages"] if not isinstance(one["content"], str) for part in one["content"]
    ]
    return [
        base64.b64decode(part["image_url"]["url"].partition(",")[2]) for part in parts if "image_url" in part
    ]


def vector_of(text: str) -> list[float]:
    """Texts that share words are near each other."""
    vector = [0.01] * 32
    for word in re.findall(r"\w+", text.lower()):
        vector[hashlib.sha256(word.encode()).digest()[0] % 32] += 1
    return vector


class ChatServer:
    def __init__(
        self, reply: str | Callable[[dict[str, Any]], Any] = "It is fine.", seconds: float = 0
    ) -> None:
        # The text, or a function from the request to the text or to a fault.
        self.reply = reply
        # How long each answer takes to begin.
        self.seconds = seconds
        self.requests: list[dict[str, Any]] = []
        self.headers: list[dict[str, str]] = []
        self.times: list[float] = []
        self.most_at_once = 0
        self.port = 0
        self.running = 0
        self._staged: deque[Any] = deque()
        self._lock = threading.Lock()
        self._server: _Listener | None = None

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/v1"

    def start(self) -> Self:
        """After `stop`, on the same port."""
        self._server = _Listener(("127.0.0.1", self.port), _Handler)
        self._server.owner, self.port = self, self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def stop(self) -> None:
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None

    def stage(self, *faults: Any) -> None:
        """One for each of the next requests. None lets one through."""
        self._staged += faults

    def register(self, home: Path, name: str = "staged", **keys: Any) -> Path:
        """Add its table to the home's tidemill.toml."""
        home.mkdir(parents=True, exist_ok=True)
        lines = [f"{key} = {_toml(value)}" for key, value in ({"url": self.url} | keys).items()]
        with (path := home / "tidemill.toml").open("a") as file:
            file.write("\n".join([f'\n[models."{name}"]', *lines, ""]))
        return path


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(one)}" for key, one in value.items()) + "}"
    return json.dumps(value)


class _Listener(ThreadingHTTPServer):
    request_queue_size = 256
    owner: ChatServer


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Listener

    def log_message(self, *_: Any) -> None:
        pass

    def do_POST(self) -> None:
        owner = self.server.owner
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.close_connection = True
        with owner._lock:
            owner.requests.append(body)
            owner.headers.append(dict(self.headers))
            owner.times.append(time.monotonic())
            fault = owner._staged.popleft() if owner._staged else None
            owner.running += 1
            owner.most_at_once = max(owner.most_at_once, owner.running)
        time.sleep(owner.seconds)
        is_chat = self.path.endswith("/chat/completions")
        reply = owner.reply(body) if callable(owner.reply) and is_chat else owner.reply
        with owner._lock:
            owner.running -= 1
        if is_chat and (not isinstance(reply, str) or reply in (MID_STREAM_ERROR, NO_END, HANG_UP, CUT_OFF)):
            fault, reply = reply, "It is fine."
        with suppress(ConnectionError):
            self._answer(body, reply, fault)

    def _answer(self, body: dict[str, Any], reply: Any, fault: Any) -> None:
        if isinstance(fault, Silence):
            time.sleep(fault.seconds)
        elif isinstance(fault, Status):
            self._send_json({"error": {"message": fault.message}}, fault.code, fault.headers)
        elif isinstance(fault, Raw):
            self._send(fault.body, 200, {"Content-Type": fault.content_type})
        elif self.path == "/v1/chat/completions":
            self._stream(body, reply, fault)
        elif self.path == "/v1/embeddings":
            rows = [{"index": at, "embedding": vector_of(text)} for at, text in enumerate(body["input"])]
            tokens = sum(len(text.split()) for text in body["input"])
            self._send_json({"data": rows[::-1], "usage": {"prompt_tokens": tokens}})
        elif self.path == "/v1/images/generations":
            from PIL import Image

            Image.new("RGB", (64, 64), "teal").save(saved := io.BytesIO(), "PNG")
            self._send_json({"data": [{"b64_json": base64.b64encode(saved.getvalue()).decode()}]})
        else:
            self._send_json({"error": "no such path"}, 404)

    def _stream(self, body: dict[str, Any], reply: str, fault: str | None) -> None:
        """It counts a word as a token."""
        self._open(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        words = re.findall(r"\s*\S+", reply)[: 1 if fault else None]
        for word in words:
            self._event({"choices": [{"delta": {"content": word}, "finish_reason": None}]})
        if fault == MID_STREAM_ERROR:
            self._event({"error": {"message": "The engine died."}})
        if fault in (None, CUT_OFF):
            self._event({"choices": [{"delta": {}, "finish_reason": "length" if fault else "stop"}]})
            counts = {"prompt_tokens": len(text_of(body).split()), "completion_tokens": len(words)}
            self._event({"choices": [], "usage": counts})
            self._chunk(b"data: [DONE]\n\n")
        if fault != HANG_UP:
            self._chunk(b"")

    def _event(self, event: dict[str, Any]) -> None:
        self._chunk(f"data: {json.dumps(event)}\n\n".encode())

    def _chunk(self, data: bytes) -> None:
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def _send_json(self, value: Any, status: int = 200, headers: dict[str, str] | None = None) -> None:
        self._send(
            json.dumps(value).encode(), status, {"Content-Type": "application/json", **(headers or {})}
        )

    def _send(self, data: bytes, status: int, headers: dict[str, str]) -> None:
        self._open(status, headers | {"Content-Length": str(len(data))})
        self.wfile.write(data)

    def _open(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in (headers | {"Connection": "close"}).items():
            self.send_header(name, value)
        self.end_headers()
