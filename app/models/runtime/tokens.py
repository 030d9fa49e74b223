"""A model's own tokenizer, with none of the truncation or padding that its file may ask for."""

import functools
import json
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
from tokenizers import Tokenizer as Pipeline

# As in SentencePiece: how much worse than the rarest piece an unknown character scores.
_UNKNOWN_PENALTY = 10
# A word of this length, such as a sentence of Chinese, seldom comes twice.
_LONG_WORD = 40


class _Pieces(msgspec.Struct):
    """A unigram vocabulary."""

    ids: dict[str, int]
    scores: list[float]
    unknown: int
    longest: int


class _Saved(msgspec.Struct):
    pipeline: str
    opening: list[int]
    closing: list[int]
    pieces: _Pieces | None


def save_tokenizer(definition: str, target: Path) -> None:
    """`definition` is the text of a tokenizer.json."""
    pipeline = Pipeline.from_str(definition)
    pipeline.no_truncation()
    pipeline.no_padding()
    sample = pipeline.encode("a")
    own = [at for at, added in enumerate(sample.special_tokens_mask) if not added]
    fields = json.loads(pipeline.to_str())
    model, pieces = fields["model"], None
    if model["type"] == "Unigram" and fields["pre_tokenizer"] and model["unk_id"] is not None:
        ids = {piece: at for at, (piece, _) in enumerate(model["vocab"])}
        # Only the library falls back on bytes.
        if "<0x00>" not in ids:
            scores = [score for _, score in model["vocab"]]
            pieces = _Pieces(ids, scores, model["unk_id"], max(map(len, ids)))
            fields |= {"model": model | {"vocab": [], "unk_id": None}, "added_tokens": []}
    saved = _Saved(json.dumps(fields), sample.ids[: own[0]], sample.ids[own[-1] + 1 :], pieces)
    target.write_bytes(msgspec.msgpack.encode(saved))


class Tokenizer:
    def __init__(self, path: Path) -> None:
        saved = msgspec.msgpack.decode(path.read_bytes(), type=_Saved)
        self._pipeline = Pipeline.from_str(saved.pipeline)
        self._opening, self._closing = saved.opening, saved.closing
        self._cut = _cutter(saved.pieces) if saved.pieces else None
        self.marks = len(saved.opening) + len(saved.closing)

    def __call__(self, text: str) -> list[int]:
        """The text's ids, without the marks that open and close a sequence."""
        # A query from the command line can hold lone surrogates, which the library refuses.
        text = text.encode(errors="replace").decode()
        if self._cut is None:
            return list(self._pipeline.encode(text, add_special_tokens=False).ids)
        if normalizer := self._pipeline.normalizer:
            text = normalizer.normalize_str(text)
        words = self._pipeline.pre_tokenizer.pre_tokenize_str(text)
        return [id for word, _ in words for id in self._cut(word)]

    def sequence(self, text: str, most: int | None = None) -> list[int]:
        """What the model reads. With `most`, the end of a longer text is dropped."""
        return self.marked(self(text)[: most and most - self.marks])

    def marked(self, ids: Sequence[int]) -> list[int]:
        return [*self._opening, *ids, *self._closing]


def _cutter(pieces: _Pieces) -> Callable[[str], Sequence[int]]:
    """Finds a word's likeliest pieces.

    The library does the same from a trie, which for a multilingual vocabulary takes half a second to build
    and 300 MB in every process.
    """
    ids, scores, unknown = pieces.ids, pieces.scores, pieces.unknown
    unknown_score = min(scores) - _UNKNOWN_PENALTY

    @functools.cache
    def longest_by_ending() -> dict[str, int]:
        return {piece[-2:]: len(piece) for piece in sorted(ids, key=len)}

    def cut(word: str) -> Sequence[int]:
        # The table takes longer to make than a query takes to cut.
        reach, otherwise = ({}, pieces.longest) if len(word) < _LONG_WORD else (longest_by_ending(), 1)
        # For each length of prefix: its best score, and where that path's last piece starts, and its id.
        best = [(0.0, 0, unknown)]
        for end in range(1, len(word) + 1):
            choice = None
            for start in range(max(end - reach.get(word[end - 2 : end], otherwise), 0), end):
                id = ids.get(word[start:end])
                if id is not None or start == end - 1:
                    score = best[start][0] + (unknown_score if id is None else scores[id])
                    if choice is None or score > choice[0]:
                        choice = (score, start, unknown if id is None else id)
            assert choice
            best.append(choice)
        backwards: list[int] = []
        end = len(word)
        while end:
            _, end, id = best[end]
            if id != unknown or backwards[-1:] != [unknown]:
                backwards.append(id)
        return backwards[::-1]

    remembered = functools.lru_cache(maxsize=50_000)(cut)
    return lambda word: remembered(word) if len(word) < _LONG_WORD else cut(word)
