"""Each piece of work that is compared: its files, Tidemill's arguments, the rivals and the score."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

from benchmarks.scores import truth, word_error_rate, word_f1

# By file name.
Rows = Mapping[str, Mapping[str, Any]]
WHISPER = "{whisper}"


class Work(NamedTuple):
    # None for the hour of speech, which is joined from the clips.
    sets: Sequence[str]
    steps: str
    models: Mapping[str, str]
    # Each rival's script with any further arguments. The first is the fp32 reference where there is no truth.
    rivals: Mapping[str, Sequence[str]]
    # Of a set's folder, the rows to score and the reference's rows.
    score: Callable[[Path, Rows, Rows], str]

    @property
    def arguments(self) -> list[str]:
        return ["--steps", self.steps, *(f"--model={step}={name}" for step, name in self.models.items())]


def _texts(rows: Rows) -> dict[str, str]:
    return {name: row["text"] for name, row in rows.items()}


def f1(folder: Path, rows: Rows, _: Rows) -> str:
    return f"word F1 {word_f1(truth(folder), _texts(rows)):.3f}"


def wer(folder: Path, rows: Rows, _: Rows) -> str:
    return f"WER {word_error_rate(truth(folder), _texts(rows)):.3f}"


def same_label(_: Path, rows: Rows, reference: Rows) -> str:
    def best(row: Mapping[str, Any]) -> str:
        return str(row["label"] if "label" in row else row["labels"][0]["name"]).partition(",")[0]

    return f"top-1 as fp32's {mean(best(rows[name]) == best(row) for name, row in reference.items()):.3f}"


def cosine(_: Path, rows: Rows, reference: Rows) -> str:
    def vector(row: Mapping[str, Any]) -> Sequence[float]:
        return row["vector"] if "vector" in row else row["embed-image"][0]["vector"]

    cosines = [
        sum(a * b for a, b in zip(vector(rows[name]), vector(row), strict=True))
        for name, row in reference.items()
    ]
    return f"cosine to fp32 {mean(cosines):.4f}, least {min(cosines):.4f}"


def _engines(work: str) -> dict[str, list[str]]:
    return {"Daft": [f"daft_{work}.py"], "Ray Data": [f"ray_{work}.py"]}


_READERS = {"RapidOCR": ["rapidocr_ocr.py"], "Tesseract": ["tesseract_ocr.py"]}
_FASTER_WHISPER = ["faster_whisper_transcribe.py", WHISPER]
_LISTENERS = {
    "faster-whisper": _FASTER_WHISPER,
    "faster-whisper, told the language": [*_FASTER_WHISPER, "--language=en"],
}

WORKS = {
    "receipts": Work(["receipts"], "ocr", {}, _READERS, f1),
    "pages": Work(["pages"], "ocr", {}, _READERS, f1),
    "speech": Work(["speech"], "transcribe", {}, _LISTENERS, wer),
    "hour": Work([], "transcribe", {}, {"faster-whisper, batched": [*_FASTER_WHISPER, "--batched"]}, wer),
    "pdfs": Work(
        ["pdfs"],
        "parse,embed-text",
        {"embed-text": "sentence-transformers/all-MiniLM-L6-v2"},
        _engines("pdfs"),
        f1,
    ),
    "labels": Work(["photos"], "label", {"label": "timm/resnet18.a1_in1k"}, _engines("labels"), same_label),
    "vectors": Work(["photos", "camera"], "embed-image", {}, _engines("vectors"), cosine),
}
