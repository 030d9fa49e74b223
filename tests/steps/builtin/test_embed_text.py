import random

import numpy as np
import pytest
import tokenizers

from tidemill.errors import UsageError
from tidemill.models.hub import fetch, pin
from tidemill.models.runtime.devices import Device
from tidemill.models.text.embedder import TextModel
from tidemill.steps.base import Input
from tidemill.steps.builtin.embed_text import EmbedText
from tidemill.steps.registry import step_for
from tidemill.steps.route import build_route
from tidemill.testing import run_steps

SMALL = "sentence-transformers/all-MiniLM-L6-v2"
NOTES = [
    "The mill's wheel turns for five hours after each high tide.",
    "Knead the dough, leave it to rise overnight, and bake it in a hot oven.",
    "Der Zug nach Hamburg fährt heute von Gleis vier ab.",
]
LONG = "# Log\n\n" + " ".join(f"On day {day} the pond rose by {day * 7 % 31} inches." for day in range(60))


def embedded(tmp_path, texts, **options):
    """Each text's chunks and their vectors."""
    paths = [tmp_path / f"{number}.md" for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text, "utf-8")
    outputs = [trial.outputs["embed-text"][0].output for trial in run_steps(paths, ["embed-text"], **options)]
    return [
        (
            [s.text for s in output.segments],
            np.frombuffer(output.vectors, "<f4").reshape(len(output.segments), -1),
        )
        for output in outputs
    ]


def as_read(texts):
    """Only `LONG` has several chunks, and a heading."""
    return [texts[0], *(f"Log\n\n{text}" for text in texts[1:])]


@pytest.fixture(scope="module")
def custom(tmp_path_factory):
    """A folder with a model that has its own pooling, dense layer, length and prompts."""
    import torch
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Dense, Pooling

    torch.manual_seed(0)
    layers = [
        SentenceTransformer(str(fetch(pin(SMALL))), device="cpu")[0],
        Pooling(384, "cls"),
        Dense(384, 32),
    ]
    model = SentenceTransformer(
        modules=layers, prompts={"query": "ask: ", "document": "note: "}, device="cpu"
    )
    model.max_seq_length = 40
    folder = tmp_path_factory.mktemp("models") / "custom"
    model.save(str(folder), create_model_card=False)
    return model, {"embed-text": str(folder)}


@pytest.mark.parametrize("device", [Device(threads=2), Device("torch-cpu")])
def test_vectors_match_the_unmodified_model(tmp_path, device):
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(str(fetch(pin(SMALL))), device="cpu")
    results = embedded(tmp_path, [*NOTES, LONG], models={"embed-text": SMALL}, device=device)
    for texts, vectors in results:
        assert (model.encode(as_read(texts), normalize_embeddings=True) * vectors).sum(axis=1).min() > 0.99
    assert 200 < max(len(model.tokenizer(text).input_ids) for text in as_read(results[-1][0])) <= 256


def test_a_models_own_layers_length_and_prompts_are_honoured(tmp_path, custom):
    model, models = custom
    [(texts, vectors)] = embedded(tmp_path, [LONG], models=models)
    assert " ".join(texts).split() == LONG.split()
    texts = as_read(texts)
    assert max(len(model.tokenizer("note: " + text).input_ids) for text in texts) <= 40
    assert (model.encode_document(texts, normalize_embeddings=True) * vectors).sum(axis=1).min() > 0.99
    query = step_for(build_route(["embed-text"], models)[-1].recipe).embed_query("pond", Device())
    assert query @ model.encode_query("pond", normalize_embeddings=True) > 0.999


def test_a_query_finds_its_note_across_languages(tmp_path):
    vectors = np.concatenate([vectors for _, vectors in embedded(tmp_path, NOTES)])
    step = step_for(build_route(["embed-text"])[-1].recipe)
    for expected, query in enumerate(["水车什么时候转动", "a bread recipe", "which platform for the train"]):
        scores = step.relevance(vectors @ step.embed_query(query, Device(threads=2)))
        assert scores.argmax() == expected
        assert 0 <= scores.min() < 0.2 < scores.max() <= 1


def test_a_chunk_is_found_by_a_heading_that_it_does_not_hold(tmp_path):
    text = " ".join(f"On day {day} it was checked, and nothing was wrong with it." for day in range(30))
    (texts, engine), (_, oven) = embedded(tmp_path, [f"# Diesel engine\n\n{text}", f"# Bread oven\n\n{text}"])
    step = step_for(build_route(["embed-text"])[-1].recipe)
    assert "engine" not in texts[-1]
    for query, near, far in (("a motor", engine, oven), ("baking", oven, engine)):
        vector = step.embed_query(query, Device(threads=2))
        assert near[-1] @ vector > far[-1] @ vector + 0.1


@pytest.mark.parametrize("params", [{}, {"embed-text.unit": "characters", "embed-text.chunk_size": 1000}])
def test_long_headings_and_a_table_stay_within_the_window(params):
    step = step_for(build_route(["embed-text"], params=params)[-1].recipe)
    head, rows = "| Day | Rise |\n| --- | --- |", [f"| {day} May | {day * 7} in |" for day in range(90)]
    before = f"# {'A very long title ' * 15}\n## The pond\n"
    pieces = step.prepare(Input(text="\n".join([head, *rows]), before=before), None)
    tokenizer = TextModel.of(pin(EmbedText.default_model)).tokenizer()
    assert [row for piece in pieces for row in piece.text.removeprefix(f"{head}\n").splitlines()] == rows
    for piece in pieces:
        assert piece.text.startswith(head)
        assert piece.headings == [("A very long title " * 15).strip(), "The pond"]
        assert piece.ids == tokenizer.sequence(f"The pond\n\n{piece.text}")
        assert len(piece.ids) <= 128


def test_a_vector_does_not_depend_on_its_batch_mates(tmp_path):
    [(_, alone)] = embedded(tmp_path, NOTES[:1])
    (_, among), *_ = embedded(tmp_path, [*NOTES, LONG])
    assert alone[0] @ among[0] > 0.999


def test_chunk_size_and_overlap(tmp_path):
    [(texts, _)] = embedded(tmp_path, [LONG], params={"embed-text.chunk_size": 40, "embed-text.overlap": 15})
    tokenizer = TextModel.of(pin(EmbedText.default_model)).tokenizer()
    assert max(len(tokenizer.sequence(text)) for text in texts) <= 40
    assert texts[1].endswith(texts[2].partition(". ")[0] + ".")


def test_the_lean_tokenizer_agrees_with_the_library():
    model = pin(EmbedText.default_model)
    library = tokenizers.Tokenizer.from_file(str(fetch(model) / "tokenizer.json"))
    library.no_truncation()
    lean = TextModel.of(model).tokenizer()
    chance = random.Random(0)
    bits = [*" ".join(NOTES), *"潮水来了。Приливمدّ🙂\U000e0101\U00013000ﬁ①\t\n", " tide", "ing"]
    unspaced = ["".join(text.split()) for text in (*NOTES, "潮水来了，磨坊开始工作。" * 5)]
    for text in [*NOTES, LONG, *unspaced, *("".join(chance.choices(bits, k=60)) for _ in range(200))]:
        assert lean.sequence(text) == library.encode(text).ids


@pytest.mark.parametrize(
    "options",
    [
        {"models": {"embed-text": "timm/resnet18.a1_in1k"}},
        {"params": {"embed-text.chunk_size": 2}},
        {"params": {"embed-text.chunk_size": 32, "embed-text.overlap": 30}},
    ],
)
def test_what_cannot_serve_is_refused_at_submission(options):
    with pytest.raises(UsageError):
        build_route(["embed-text"], **options)
