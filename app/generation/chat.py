"""Text from a server, by `/chat/completions`."""

import base64
import re
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from tidemill.errors import InputError
from tidemill.generation.limits import Turn
from tidemill.generation.messages import Answer, Message, Picture, Prompt, too_long
from tidemill.generation.reasoning import ThoughtFilter
from tidemill.generation.registry import Entry
from tidemill.generation.server import Server, WaitPolicy

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse

# No tokenizer averages more over a long text.
_MOST_CHARACTERS_PER_TOKEN = 6
_TOKENS_PER_MESSAGE = 16
# Of the common ways to cut an image up, the one with the most tokens.
_PIXELS_PER_TOKEN = 750
_LONGEST_EVENT = 16 << 20
_LIKELY_TOKEN = re.compile(r" ?[A-Za-z]{1,4}|[ \t]{1,4}|.", re.DOTALL)


class _Text(msgspec.Struct):
    content: str | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None


class _Choice(msgspec.Struct):
    delta: _Text | None = None
    message: _Text | None = None
    finish_reason: str | None = None


class _Counts(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Event(msgspec.Struct):
    choices: list[_Choice] | None = None
    usage: _Counts | None = None


def estimated_tokens(text: str) -> int:
    """On the high side, as a server's tokenizer is unknown: each digit, mark and 4 letters count as one."""
    beyond_ascii = len(text.encode(errors="replace")) - len(text)
    return len(_LIKELY_TOKEN.findall(text)) + beyond_ascii // 3


class ServerChat:
    def __init__(self, entry: Entry, wait_policy: WaitPolicy) -> None:
        self._entry, self._server = entry, Server(entry, wait_policy)

    def warm(self) -> None:
        import urllib3  # noqa: F401 (so that the first call need not)

    def text_tokens(self, text: str) -> int:
        return estimated_tokens(text)

    def prompt_tokens(self, prompt: Prompt) -> int:
        words = sum(estimated_tokens(message.text) + _TOKENS_PER_MESSAGE for message in prompt.messages)
        return words + sum(one.width * one.height // _PIXELS_PER_TOKEN for one in prompt.pictures)

    def stream(self, prompt: Prompt, *, is_shown: bool) -> Generator[str | Answer, None, None]:
        # Some servers drop what does not fit without a word, so what surely does not is never sent.
        length = sum(len(re.sub(r"(.)\1{3,}", r"\1", message.text)) for message in prompt.messages)
        context = self._entry.pinned().context
        if length > context * _MOST_CHARACTERS_PER_TOKEN:
            raise too_long(self._entry.name, context)
        tokens = self.prompt_tokens(prompt)
        read = partial(self._read, tokens)
        probe = _body(_like(prompt))
        call = self._server.call(
            "/chat/completions",
            _body(prompt),
            read,
            tokens + prompt.max_tokens,
            probe=probe,
            is_shown=is_shown,
        )
        with closing(call):
            yield from call

    def _read(self, estimate: int, response: "BaseHTTPResponse", turn: Turn) -> Iterator[str | Answer]:
        pieces: list[str] = []
        thoughts = ThoughtFilter(is_opened=self._entry.thinks)
        reason, counts, has_refused = None, _Counts(), False
        for event in self._events(response):
            counts = event.usage or counts
            for choice in (event.choices or ())[:1]:
                reason = choice.finish_reason or reason
                said = choice.delta or choice.message or _Text()
                has_refused |= bool(said.refusal)
                if sets_thoughts_apart := bool(said.reasoning or said.reasoning_content):
                    thoughts.is_opened = False
                # An empty piece lets the caller stop a model while it thinks.
                if said.content or sets_thoughts_apart:
                    pieces.append(said.content or "")
                    yield thoughts.feed(pieces[-1])
        if reason in (None, "error", "abort"):
            raise self._server.broken("ended its answer without saying that it was whole")
        if has_refused or reason == "content_filter":
            raise InputError("refused", f"{self._entry.name} declined to answer. Choose another model.")
        is_whole = reason not in ("length", "model_length")
        if rest := thoughts.end(is_whole=is_whole):
            yield rest
        usage = self._entry.usage(
            counts.prompt_tokens or estimate, counts.completion_tokens or estimated_tokens("".join(pieces))
        )
        turn.tokens = usage.input_tokens + usage.output_tokens
        yield Answer(thoughts.answer, "stop" if is_whole else "length", usage)

    def _events(self, response: "BaseHTTPResponse") -> Iterator[_Event]:
        content_type = response.headers.get("Content-Type", "")
        if "html" in content_type:
            raise self._server.broken("sent a web page, so its url may not be that of its API")
        is_stream = "json" not in content_type
        for found in self._streamed(response) if is_stream else [self._server.document(response)]:
            try:
                yield msgspec.convert(found, _Event)
            except msgspec.ValidationError as error:
                raise self._server.broken(f"does not keep to the OpenAI API: {error}") from None

    def _streamed(self, response: "BaseHTTPResponse") -> Iterator[dict[str, Any]]:
        """Server-sent events. Comments keep a connection alive, but are no sign that the answer moves."""
        unfinished, data = b"", list[bytes]()
        heard_at = time.monotonic()
        while block := response.read1(1 << 16):
            *lines, unfinished = (unfinished + block).split(b"\n")
            for line in lines:
                field, _, value = line.rstrip(b"\r").partition(b":")
                if field == b"data":
                    data.append(value.strip())
                elif field == b"error":
                    data.append(b'{"error":%s}' % value)
                elif not line.strip() and data:
                    if data == [b"[DONE]"]:
                        return
                    yield self._server.parsed(b"\n".join(data))
                    data, heard_at = [], time.monotonic()
            if time.monotonic() - heard_at > self._entry.timeout or len(unfinished) > _LONGEST_EVENT:
                raise self._server.silent()


def _body(prompt: Prompt) -> dict[str, Any]:
    body = {
        "messages": [{"role": message.role, "content": _content(message)} for message in prompt.messages],
        "max_tokens": prompt.max_tokens,
        "temperature": prompt.temperature,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    if prompt.schema is not None:
        schema = {"name": "answer", "schema": prompt.schema}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    return body


def _content(message: Message) -> str | list[dict[str, Any]]:
    if all(isinstance(part, str) for part in message.parts):
        return message.text
    return [
        {"type": "text", "text": part}
        if isinstance(part, str)
        else {"type": "image_url", "image_url": {"url": _data_url(part)}}
        for part in message.parts
    ]


def _data_url(picture: Picture) -> str:
    return f"data:{picture.media_type};base64,{base64.b64encode(picture.data).decode()}"


def _like(prompt: Prompt) -> Prompt:
    """One that asks the same of the server, but holds none of the input."""
    pictures = []
    if prompt.pictures:
        from tidemill.generation.image_inputs import blank

        pictures = [blank()]
    *earlier, _ = (Message(message.role, ("Say OK.",)) for message in prompt.messages)
    return replace(prompt, messages=(*earlier, Message("user", (*pictures, "Say OK."))))
