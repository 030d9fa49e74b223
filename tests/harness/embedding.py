"""Steps that stand in for an embedder and a labeller, and a way to store many vectors at once."""

import os
import zlib

import numpy as np

from tidemill.datatypes import codec
from tidemill.datatypes.media_info import WHOLE, Part
from tidemill.datatypes.passages import passages
from tidemill.pipeline.state.publish import publish
from tidemill.steps.base import Input, Label, Output, Segment, Step
from tidemill.store import words
from tidemill.store.queries.records import source_key
from tidemill.store.queries.routes import load_route
from tidemill.store.schema.core import items, needs, results, sources

MEANING = "harness.embedding:Meaning"
FIRST_WORD = "harness.embedding:FirstWord"
WIDTH = 256
_SYNONYMS = {"automobile": "car", "physician": "doctor", "sailboat": "boat"}


def vector(text):
    """A bag of words, with a few synonyms and no numbers, which real models cannot tell apart either."""
    known = [_SYNONYMS.get(word, word) for word in words.words(text) if word.isalpha()] or [""]
    total = sum(np.random.default_rng(zlib.crc32(word.encode())).standard_normal(WIDTH) for word in known)
    return (total / np.linalg.norm(total)).astype("<f4")


class Meaning(Step):
    version = os.environ.get("TEST_MEANING_VERSION", "1")
    kinds = frozenset({"document"})
    after = ("parse",)

    def inputs(self, shape, earlier):
        return [Input(Part(page=one.page), one.text) for one in passages(earlier["parse"])]

    def prepare(self, input, file):
        chunks = input.text.split("\n\n")
        return Output([Segment(chunk) for chunk in chunks], vectors=b"".join(map(vector, chunks)))

    def embed_query(self, text, device):
        return vector(text)

    def relevance(self, cosines):
        return ((cosines - 0.25) / 0.75).clip(0, 1)


class FirstWord(Step):
    kinds = frozenset({"document"})

    def prepare(self, input, file):
        first = file.path.read_bytes().split()[0].decode(errors="replace")
        return Output(labels=[Label(first, 0.9), Label("unlikely", 0.01)])


def plant(store, job_id, named_vectors):
    """Gives the job a finished item for each name, whose only result holds these vectors."""
    with store.write() as tx:
        route = load_route(tx, job_id)
        position = [one.recipe.step for one in route.steps].index(MEANING)
        common = {
            "recipe_id": route.recipe_ids[position],
            "status": "done",
            "work": 1,
            "sequence": tx.next_sequence(),
        }
        rows = {table: [] for table in (sources, items, results, needs)}
        ids = zip(
            *(tx.new_ids(table, len(named_vectors)) for table in (sources, items, results)), strict=True
        )
        for (name, vectors), (source, item, result) in zip(named_vectors.items(), ids, strict=True):
            key = source_key("default", name.encode())
            rows[sources].append({"id": source, "tenant": "default", "name": name.encode(), "key": key})
            rows[items].append(
                {"id": item, "job_id": job_id, "source_id": source, "content_id": 1, "size": 1}
                | {"status": "done", "finished_at": tx.now}
            )
            output = codec.encode(Output([Segment(f"chunk {at}") for at in range(len(vectors))]))
            rows[results].append(
                {"id": result, "input_hash": key, "item_id": item, "output": output}
                | {"vectors": np.asarray(vectors, "<f4").tobytes(), **common}
            )
            rows[needs].append(
                {
                    "item_id": item,
                    "stop": position,
                    "ordinal": 0,
                    "result_id": result,
                    "part": codec.encode(WHOLE),
                }
            )
        for table, new in rows.items():
            tx.insert(table, new)
        publish(tx, job_id, [row["id"] for row in rows[items]])
    return dict(zip(named_vectors, (row["id"] for row in rows[results]), strict=True))
