"""`embed-text` on an OpenAI-compatible server."""

import pytest

from harness.chat_server import ChatServer, vector_of
from tidemill.errors import UsageError
from tidemill.generation.embeddings import _Text

OPTIONS = {"steps": ["embed-text"], "models": {"embed-text": "served"}}
PARAMS = {"chunk_size": 30, "unit": "characters", "document_prefix": "passage: ", "query_prefix": "query: "}


@pytest.fixture
def server(embedded):
    with ChatServer() as server:
        server.register(embedded.home, "served", model="small", output="embeddings")
        server.register(embedded.home, "writer", model="large")
        yield server


def test_chunks_and_queries_go_to_the_server(embedded, open_service, server):
    service = open_service(embedded)
    folder = embedded.write({"a.txt": "The pond fills. The wheel turns slowly.", "b.txt": "The pond fills."})
    service.ingest(folder, params={f"embed-text.{key}": value for key, value in PARAMS.items()}, **OPTIONS)
    chunks = list(service.mill.export(chunks=True, vectors=True))
    assert [chunk.text for chunk in chunks] == [
        "The pond fills.",
        "The wheel turns slowly.",
        "The pond fills.",
    ]
    sent = [text for request in server.requests for text in request["input"]]
    assert sorted(sent) == ["passage: The pond fills.", "passage: The wheel turns slowly."]
    given = vector_of("passage: The pond fills.")
    length = sum(number**2 for number in given) ** 0.5
    assert (chunks[0].model, chunks[0].vector) == ("small", pytest.approx([one / length for one in given]))

    assert service.mill.search("wheel turns")[0].source.endswith("a.txt")
    assert server.requests[-1]["input"][0] == "query: wheel turns"
    example = embedded.write({"c.txt": "The wheel turns."}) / "c.txt"
    assert service.mill.search(like=example)[0].source.endswith("a.txt")


def test_a_model_that_writes_text_is_refused(embedded, open_service, server):
    with pytest.raises(UsageError, match="needs embeddings"):
        open_service(embedded).mill.ingest(
            embedded.write(["a"]), steps=["embed-text"], models={"embed-text": "writer"}
        )


def test_no_blank_half_of_a_long_text_is_sent():
    assert [half.body for half in _Text("", "tide" + " " * 100).halves()] == ["tide"]
