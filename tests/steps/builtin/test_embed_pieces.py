"""Reuse by chunk, with the default embedder on real workers."""

import numpy as np

from harness.pieces import NOTED_EMBEDDER
from tidemill import Tidemill

TOPICS = ["harbour", "orchard", "railway", "library", "bakery", "glacier", "theatre", "vineyard"]


def page(topics):
    sentence = "The {} was inspected on day {}, and its keeper wrote a long report about it."
    return "\n\n".join(" ".join(sentence.format(topic, day) for day in range(4)) for topic in topics)


def test_editing_a_paragraph_costs_one_chunk_and_gives_the_vectors_of_a_fresh_run(embedded, monkeypatch):
    for name, value in embedded.environment.items():
        monkeypatch.setenv(name, value)
    embedded.start_worker()

    def embed(topics, **options):
        before = len(embedded.ledger("inferred"))
        path = embedded.write({"page.md": page(topics)}) / "page.md"
        with Tidemill(embedded.home) as mill:
            mill.ingest(path, steps=["parse", NOTED_EMBEDDER], **options).wait()
            chunks = mill.result(path, vectors=True).as_dict()[NOTED_EMBEDDER]
        assert [chunk["text"] for chunk in chunks] == page(topics).split("\n\n")
        return len(embedded.ledger("inferred")) - before, np.array([chunk["vector"] for chunk in chunks])

    edited = [*TOPICS[:3], "lighthouse", *TOPICS[4:]]
    costs, (first, reused, fresh) = zip(embed(TOPICS), embed(edited), embed(edited, force=True), strict=True)
    assert costs == (8, 1, 8)
    assert np.array_equal(np.delete(reused, 3, 0), np.delete(first, 3, 0))
    assert (reused * fresh).sum(1).min() > 0.999
    assert reused[3] @ first[3] < 0.9
