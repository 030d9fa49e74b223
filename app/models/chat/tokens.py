"""Turns a conversation into what a local model reads."""

import functools
import io
import re
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

from tokenizers import Tokenizer

from tidemill.datatypes.model_ref import ModelRef
from tidemill.errors import SetupError
from tidemill.models.hub import fetch, read_json

# Each message's role, and its texts and encoded images.
Conversation = Sequence[tuple[str, Sequence[str | bytes]]]

_JOINER = "\u2060"


class Encoded(NamedTuple):
    ids: list[int]
    # Whatever else the model takes, such as pixels, as tensors of a batch of one.
    others: dict[str, Any]


class ChatTokens:
    def __init__(self, model: ModelRef) -> None:
        from transformers import AutoProcessor, AutoTokenizer

        folder, config = fetch(model), read_json(model, "config.json")
        self.sees = "vision_config" in config
        self._processor = (AutoProcessor if self.sees else AutoTokenizer).from_pretrained(folder)
        wrapper = getattr(self._processor, "tokenizer", self._processor)
        if not self._processor.chat_template:
            raise SetupError(
                f"{model.name} has no chat template. Name a model that is tuned to instructions."
            )
        # Thinking aloud would use up the answer's tokens.
        self._switches = (
            {"enable_thinking": False} if "enable_thinking" in self._processor.chat_template else {}
        )
        # A copy, since the wrapper changes its own between calls.
        self.tokenizer = Tokenizer.from_str(wrapper.backend_tokenizer.to_str())
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()
        declared = (read_json(model, "generation_config.json") or {}).get("eos_token_id")
        ends = [*(declared if isinstance(declared, list) else [declared]), wrapper.eos_token_id]
        self.ends: list[int] = [end for end in dict.fromkeys(ends) if end is not None]
        self.padding: int = self.ends[0]
        special = [one.content for one in self.tokenizer.get_added_tokens_decoder().values() if one.special]
        self._special = re.compile("|".join(map(re.escape, special)) or "(?!)")
        # A document model's markup is made of special tokens, which any other answer goes without.
        self.writes_tags = "<doctag>" in special
        self._lock = threading.Lock()

    def count(self, text: str) -> int:
        return len(self._ids(self._plain(text)))

    def encode(self, conversation: Conversation) -> Encoded:
        messages = [{"role": role, "content": self._content(parts)} for role, parts in conversation]
        text = self._processor.apply_chat_template(
            messages, add_generation_prompt=True, tokenize=False, **self._switches
        )
        # Where there is no switch, a template may open the thoughts itself. Closed at once, they are skipped.
        if text.rstrip().endswith("<think>"):
            text += "\n</think>\n\n"
        pictures = [part for _, parts in conversation for part in parts if isinstance(part, bytes)]
        if not pictures:
            return Encoded(self._ids(text), {})
        from PIL import Image

        images = [Image.open(io.BytesIO(data)).convert("RGB") for data in pictures]
        with self._lock:
            found = self._processor(
                text=[text],
                images=[images],
                add_special_tokens=False,
                return_tensors="pt",
                **self._size(images),
            )
        others = {key: value for key, value in found.items() if key not in ("input_ids", "attention_mask")}
        return Encoded(found["input_ids"][0].tolist(), others)

    @functools.cached_property
    def for_grammars(self) -> Any:
        from llguidance import LLTokenizer

        return LLTokenizer(self.tokenizer.to_str(), eos_token=self.ends[0])

    def _ids(self, text: str) -> list[int]:
        ids: list[int] = self.tokenizer.encode(text, add_special_tokens=False).ids
        return ids

    def _plain(self, text: str) -> str:
        """A document that spells a control token must not end its turn."""
        sound = text.encode(errors="replace").decode()
        return self._special.sub(lambda found: found[0][0] + _JOINER + found[0][1:], sound)

    def _content(self, parts: Sequence[str | bytes]) -> Any:
        content: list[dict[str, str]] = []
        for part in parts:
            if isinstance(part, bytes):
                content.append({"type": "image"})
            elif content and "text" in content[-1]:
                content[-1]["text"] += "\n\n" + self._plain(part)
            else:
                content.append({"type": "text", "text": self._plain(part)})
        return content if self.sees else "".join(one["text"] for one in content)

    def _size(self, images: Sequence[Any]) -> dict[str, Any]:
        """SmolVLM enlarges every image to 16 tiles, at several times the cost and with no new detail."""
        settings = self._processor.image_processor
        if not (tile := (getattr(settings, "max_image_size", None) or {}).get("longest_edge")):
            return {}
        side = max(round(max(max(image.size) for image in images) / tile), 1) * tile
        return {"size": {"longest_edge": min(side, settings.size["longest_edge"])}}
