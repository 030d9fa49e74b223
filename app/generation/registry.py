"""The generative models there are: the `[models.NAME]` tables of `tidemill.toml`, and a few built in."""

import difflib
import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from tidemill.datatypes.model_ref import ModelRef
from tidemill.errors import UsageError
from tidemill.generation.messages import Usage
from tidemill.models.hub import pin, read_json
from tidemill.settings import Settings

InputKind = Literal["text", "image"]
OutputKind = Literal["text", "embeddings", "image"]

_Count = Annotated[int, Meta(gt=0)]
_Positive = Annotated[float, Meta(gt=0)]
_Price = Annotated[float, Meta(ge=0)]

# What nearly every server gives at least.
_USUAL_CONTEXT = 4096
# A local model's memory grows with its prompt, so its own limit holds only up to this.
_LONGEST_LOCAL_CONTEXT = 32768
_OWN_FIELDS = ("model", "messages", "input", "prompt", "stream")


class Entry(msgspec.Struct, frozen=True, kw_only=True):
    """One model. docs/reference/models.md explains each key."""

    name: str = ""
    model: str = ""
    url: str = ""
    api_key_env: str = ""
    proxy: str = ""
    revision: str = ""
    inputs: tuple[InputKind, ...] = ("text",)
    output: OutputKind = "text"
    tasks: tuple[str, ...] = ()
    quality: Annotated[float, Meta(ge=0, le=100)] = 50
    speed: _Positive = 30
    input_price: _Price = 0
    output_price: _Price = 0
    call_price: _Price = 0
    context: Annotated[int, Meta(ge=64)] | None = None
    requests_per_minute: _Count | None = None
    tokens_per_minute: _Count | None = None
    concurrency: Annotated[int, Meta(gt=0, le=1024)] = 8
    timeout: _Positive = 120
    fallbacks: tuple[str, ...] | None = None
    image_pixels: Annotated[int, Meta(ge=64, le=8192)] = 1024
    image_kb: Annotated[int, Meta(ge=16)] = 300
    options: dict[str, Any] = {}
    omit: tuple[str, ...] = ()
    thinks: bool = False

    @property
    def quota(self) -> str:
        """Entries for one model of one server share its limits."""
        return _digest(self.url, self.model)

    def usage(self, input_tokens: int, output_tokens: int = 0) -> Usage:
        cost = (input_tokens * self.input_price + output_tokens * self.output_price) / 1e6 + self.call_price
        return Usage(self.name, input_tokens, output_tokens, round(cost, 10))

    def pinned(self) -> ModelRef:
        """All that decides its answers. Its name, prices and limits decide none, and may change freely."""
        if self.url:
            facts = self.url, self.revision, self.output, self.options, sorted(self.omit), self.thinks
            model = ModelRef(self.model, _digest(*facts), on_server=True)
            return self._sized(model, self.context or _USUAL_CONTEXT, "image" in self.inputs)
        model = pin(f"{self.model}@{self.revision}" if self.revision else self.model)
        config = read_json(model, "config.json") or {}
        if not any(re.search("CausalLM|LMHead|Generation", kind) for kind in config.get("architectures", ())):
            raise UsageError(f"{self.model} is no model that writes text. `tidemill models` lists some.")
        own = config.get("text_config", config).get("max_position_embeddings") or _USUAL_CONTEXT
        context = min(own, self.context or _LONGEST_LOCAL_CONTEXT)
        return self._sized(model, context, "vision_config" in config)

    def _sized(self, model: ModelRef, context: int, sees: bool) -> ModelRef:
        limits = {"image_pixels": self.image_pixels, "image_bytes": self.image_kb * 1000} if sees else {}
        return replace(model, context=context, **limits)


def _built_in(name: str, model: str, quality: float, speed: float, *inputs: InputKind) -> Entry:
    return Entry(
        name=name, model=f"HuggingFaceTB/{model}", inputs=inputs, quality=quality, speed=speed, context=8192
    )


BUILT_IN = {
    entry.name: entry
    for entry in (
        _built_in("smollm2-1.7b", "SmolLM2-1.7B-Instruct", 30, 20, "text"),
        _built_in("smollm2-360m", "SmolLM2-360M-Instruct", 15, 60, "text"),
        _built_in("smolvlm-500m", "SmolVLM-500M-Instruct", 14, 55, "text", "image"),
        _built_in("smolvlm-256m", "SmolVLM-256M-Instruct", 8, 100, "text", "image"),
    )
}


class Registry:
    def __init__(self, listed: Mapping[str, Entry], where: object = "tidemill.toml") -> None:
        self.listed = {name: _checked(name, entry, where) for name, entry in listed.items()}
        self.entries = self.listed | {name: one for name, one in BUILT_IN.items() if name not in listed}
        self._where = where
        for entry in self.listed.values():
            for name in entry.fallbacks or ():
                self._check_fallback(entry, name)

    @classmethod
    def of(cls, settings: Settings) -> Self:
        """As the file is now."""
        file = settings.file()
        listed = {
            name: one if one.url else replace(one, model=file.model(one.model))
            for name, one in file.tables("models", Entry).items()
        }
        return cls(listed, file.path or "tidemill.toml")

    def named(self, name: str) -> Entry:
        """By its name here, or as a Hugging Face id or a folder."""
        if name in self.entries:
            return self.entries[name]
        if "/" not in name and not Path(name).is_dir():
            near = difflib.get_close_matches(name, self.entries, 1)
            remedy = f"Did you mean {near[0]}?" if near else "`tidemill models` lists them."
            raise UsageError(f"There is no model called {name!r} in {self._where}. {remedy}")
        return next((one for one in BUILT_IN.values() if one.model == name), Entry(name=name, model=name))

    def behind(self, model: ModelRef, likely: str = "") -> Entry | None:
        """The entry that a recipe's model came from. None for a server that this file does not list."""
        if model.on_server:
            same = [one for one in self.entries.values() if one.url and one.pinned() == model]
        else:
            same = [one for one in self.entries.values() if not one.url and one.model == model.name]
        for one in same:
            if one.name == likely:
                return one
        # Fallbacks were listed for a name, and this may not be the one that was meant.
        unnamed = None if model.on_server else Entry(name=model.name, model=model.name)
        return replace(same[0], fallbacks=()) if same else unnamed

    def _check_fallback(self, entry: Entry, name: str) -> None:
        at = f"models.{entry.name}.fallbacks in {self._where}"
        if name not in self.entries or name == entry.name:
            raise UsageError(f"{at} names {name!r}, which is no other model there. Add it, or take it out.")
        if entry.output == "embeddings":
            raise UsageError(f"{at} cannot be: two models' vectors do not mix. Take it out.")
        if self.entries[name].output != entry.output:
            raise UsageError(f"{at} names {name}, which gives no {entry.output}. Take it out.")


def _checked(name: str, entry: Entry, where: object) -> Entry:
    """No message repeats a value, which could be a secret in the wrong place."""

    def refuse(key: str, cause: str) -> UsageError:
        return UsageError(f"models.{name}.{key} in {where} {cause}")

    if entry.name:
        raise refuse("name", "is no key. The table's heading names the model, and `model` says which it is.")
    for key in ("url", "proxy"):
        if (address := getattr(entry, key)) and not _is_plain_address(address):
            remedy = "Write it as http://HOST:PORT/v1, and name a key's variable in api_key_env."
            raise refuse(key, f"must be an http(s) address with no password and no query. {remedy}")
    if entry.api_key_env and not re.fullmatch("[A-Z_][A-Z0-9_]*", entry.api_key_env):
        raise refuse("api_key_env", "must be a variable's name, in capitals. Put the key in that variable.")
    if own := [key for key in _OWN_FIELDS if key in (*entry.options, *entry.omit)]:
        raise refuse("options", f"or omit names {own[0]}, which Tidemill sets. Take it out.")
    if not entry.url:
        if not entry.model:
            raise refuse("model", "is missing. Give a Hugging Face id or a folder, or the url of a server.")
        if entry.output != "text" or entry.api_key_env or entry.options or entry.proxy or entry.thinks:
            raise refuse("url", "is missing, though other keys are for a server. Add its address.")
    url = entry.url.rstrip("/").removesuffix("/chat/completions")
    if url and not urlsplit(url).path:
        url += "/v1"
    inputs: tuple[InputKind, ...] = ("text", "image") if "image" in entry.inputs else ("text",)
    return replace(entry, name=name, model=entry.model or name, url=url, inputs=inputs)


def _is_plain_address(address: str) -> bool:
    try:
        parts = urlsplit(address)
        is_web = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        return False
    return bool(is_web) and not re.search(r"[@?#\s]", address)


def _digest(*values: object) -> str:
    return hashlib.sha256(msgspec.json.encode(values, order="sorted")).hexdigest()[:24]
