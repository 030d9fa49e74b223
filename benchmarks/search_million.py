"""Fills a home with documents whose chunks have realistic vectors, far sooner than a model could.

Real sentences, from the corpus's true texts and the docstrings of Python's standard library, are embedded by
the default model. A chunk is three of them, mostly from one stretch of the text. Its vector is their mean,
weighted by length, which is close to what a mean-pooling model gives the chunk; `fidelity` says how close.
"""

import ast
import hashlib
import json
import re
import sysconfig
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sqlalchemy import select

from tidemill import Tidemill
from tidemill.datatypes import codec
from tidemill.datatypes.media_info import WHOLE, MediaInfo, Part
from tidemill.models.runtime.networks import Floats, unit_rows
from tidemill.pipeline.state.publish import publish
from tidemill.search.embedders import DEVICE
from tidemill.steps.base import Input, Output, Segment
from tidemill.steps.registry import step_for
from tidemill.steps.route import build_route
from tidemill.store import words
from tidemill.store.database import Transaction
from tidemill.store.queries.records import source_key
from tidemill.store.queries.routes import load_route
from tidemill.store.schema.core import contents, items, jobs, needs, results, sources
from tidemill.store.store import Store

STEPS = ["parse", "embed-text"]
CHUNKS_PER_DOCUMENT = 4
_SENTENCES_PER_CHUNK = 3
# A document's sentences lie within this many of each other, bar a share that come from anywhere.
_STRETCH, _STRAY_SHARE = 200, 0.2
_DOCUMENTS_PER_COMMIT = 5000
_HELD_OUT = 30


def sentences(corpus: Path) -> tuple[list[str], list[str]]:
    """Those that documents are made of, and those held out as queries."""
    split = (re.split(r"(?<=[.!?])\s+|\n\n", text) for text in _texts(corpus))
    tidy = (" ".join(sentence.split()) for text in split for sentence in text)
    found = list(dict.fromkeys(one for one in tidy if 40 <= len(one) <= 160 and one.count(" ") >= 5))
    return [one for at, one in enumerate(found) if at % _HELD_OUT], found[::_HELD_OUT]


def _texts(corpus: Path) -> Iterator[str]:
    for truth in sorted(corpus.glob("*/truth.jsonl")):
        yield from (json.loads(line).get("text", "") for line in truth.read_text().splitlines())
    library = Path(sysconfig.get_path("stdlib"))
    for path in sorted([*library.glob("*.py"), *library.glob("*/*.py")]):
        if path.parent.name not in ("test", "site-packages", "encodings"):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                    yield ast.get_docstring(node) or ""


def embedded(texts: Sequence[str]) -> Floats:
    """By the model. A text that makes several chunks is stood for by its first."""
    step = step_for(build_route(STEPS)[-1].recipe)
    outputs = step.infer(step.load(DEVICE), [step.prepare(Input(text=text), None)[:1] for text in texts])
    return np.stack([np.frombuffer(output.vectors, "<f4") for output in outputs])


class Library:
    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = texts
        self._weighted = embedded(texts) * np.array([len(text) for text in texts], np.float32)[:, None]
        self._random = np.random.default_rng(0)

    def chunks(self, documents: int) -> tuple[list[str], Floats]:
        shape = documents, CHUNKS_PER_DOCUMENT * _SENTENCES_PER_CHUNK
        count, random = len(self._texts), self._random
        near = random.integers(count, size=(documents, 1)) + random.integers(_STRETCH, size=shape)
        picks = np.where(
            random.random(shape) < _STRAY_SHARE, random.integers(count, size=shape), near % count
        )
        picks = picks.reshape(-1, _SENTENCES_PER_CHUNK)
        texts = [" ".join(self._texts[at] for at in chunk) for chunk in picks.tolist()]
        return texts, unit_rows(self._weighted[picks].sum(axis=1))

    def fidelity(self) -> float:
        """The mean cosine between a chunk's derived vector and the model's own."""
        texts, derived = self.chunks(50)
        return float(np.vecdot(embedded(texts), derived).mean())


def fill(home: Path, library: Library, chunks: int) -> None:
    """One file is really ingested. The rest are written into its job as the pipeline would write them."""
    home.mkdir(parents=True, exist_ok=True)
    first = home.with_name(f"{home.name}-first.txt")
    first.write_text("The tide turns the mill.")
    with Tidemill(home) as client:
        job = client.ingest(first, steps=STEPS)
        job.wait()
        store = Store(client.settings)
    first.unlink()
    documents = chunks // CHUNKS_PER_DOCUMENT
    for done in range(0, documents, _DOCUMENTS_PER_COMMIT):
        texts, vectors = library.chunks(min(_DOCUMENTS_PER_COMMIT, documents - done))
        with store.write() as tx:
            _write(tx, job.id, texts, vectors)
    store.close()


def _write(tx: Transaction, job_id: int, texts: Sequence[str], vectors: Floats) -> None:
    count = len(texts) // CHUNKS_PER_DOCUMENT
    recipe_ids, sequence = load_route(tx, job_id).recipe_ids, tx.next_sequence()
    rows: dict[Any, list[dict[str, Any]]] = {
        table: [] for table in (sources, contents, items, results, needs)
    }
    result_ids = iter(tx.new_ids(results, 2 * count))
    shape, passages = codec.encode(MediaInfo("document", "text")), []
    for at, (source, content, item) in enumerate(
        zip(*(tx.new_ids(table, count) for table in (sources, contents, items)), strict=True)
    ):
        own = slice(at * CHUNKS_PER_DOCUMENT, (at + 1) * CHUNKS_PER_DOCUMENT)
        name, text = f"/library/{source // 100}/{source}.txt".encode(), "\n\n".join(texts[own])
        sha256 = hashlib.sha256(text.encode()).digest()
        key = source_key("default", name)
        rows[sources].append({"id": source, "tenant": "default", "name": name, "key": key})
        rows[contents].append(
            {
                "id": content,
                "sha256": sha256,
                "format": "text",
                "size": len(text),
                "kind": "document",
                "shape": shape,
            }
        )
        rows[items].append(
            {"id": item, "job_id": job_id, "source_id": source, "content_id": content, "size": len(text)}
            | {"status": "done", "finished_at": tx.now}
        )
        parsed, chunked = Output([Segment(text)]), Output([Segment(chunk) for chunk in texts[own]])
        for position, (output, packed, part) in enumerate(
            [(parsed, None, WHOLE), (chunked, vectors[own].tobytes(), Part(page=1))]
        ):
            result = next(result_ids)
            rows[results].append(
                {
                    "id": result,
                    "input_hash": sha256,
                    "recipe_id": recipe_ids[position],
                    "status": "done",
                    "work": 1,
                }
                | {"item_id": item, "sequence": sequence, "output": codec.encode(output), "vectors": packed}
            )
            rows[needs].append(
                {
                    "item_id": item,
                    "stop": position,
                    "ordinal": 0,
                    "result_id": result,
                    "part": codec.encode(part),
                }
            )
            passages += words.entries(result, output) if output is parsed else []
    for table, new in rows.items():
        tx.insert(table, new)
    words.add(tx, passages)
    publish(tx, job_id, [row["id"] for row in rows[items]])
    total = tx.scalar(select(jobs.c.total).filter_by(id=job_id)) + count
    tx.update(jobs, [{"total": total, "done": total, "id": job_id}])
