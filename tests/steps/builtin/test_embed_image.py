import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from fixtures.images import boat, receipt, saved, slideshow
from tidemill.errors import UsageError
from tidemill.models.hub import fetch, pin
from tidemill.models.runtime.devices import Device
from tidemill.models.vision.kinds import DEFAULT_MODEL
from tidemill.steps.registry import step_for
from tidemill.steps.route import build_route
from tidemill.testing import run_steps

RESNET = "timm/resnet18.a1_in1k"
DEVICES = [Device(threads=2), Device("torch-cpu")]


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    return [saved(boat(), folder / "boat.png"), saved(receipt((1400, 2200)), folder / "receipt.jpg")]


def vectors(trials):
    return np.stack(
        [np.frombuffer(one.output.vectors, "<f4") for t in trials for one in t.outputs["embed-image"]]
    )


def labels(trial):
    return [[label.name for label in placed.output.labels] for placed in trial.outputs["label"]]


@pytest.fixture(scope="module")
def unmodified(paths):
    import torch
    from transformers import AutoImageProcessor, AutoModel

    folder = fetch(pin(DEFAULT_MODEL))
    pixels = AutoImageProcessor.from_pretrained(folder)(
        [Image.open(path) for path in paths], return_tensors="pt"
    )
    with torch.no_grad():
        pooled = AutoModel.from_pretrained(folder).vision_model(**pixels).pooler_output
    return torch.nn.functional.normalize(pooled).numpy()


@pytest.mark.parametrize("device", DEVICES)
def test_vectors_match_the_unmodified_model(paths, unmodified, device):
    assert (vectors(run_steps(paths, ["embed-image"], device=device)) * unmodified).sum(axis=1).min() > 0.99


@pytest.mark.parametrize("device", DEVICES)
def test_a_classifier_matches_the_unmodified_model(paths, device):
    import timm

    model = timm.create_model(f"local-dir:{fetch(pin(RESNET))}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    expected = model(transform(boat())[None])[0].softmax(0).detach()
    [trial] = run_steps(
        paths[:1], ["label"], models={"label": RESNET}, params={"label.top": 3}, device=device
    )
    found = trial.outputs["label"][0].output.labels
    assert found[0].name == timm.data.ImageNetInfo().index_to_description(int(expected.argmax()))
    assert [label.score for label in found] == pytest.approx(expected.topk(3).values.tolist(), abs=0.04)
    assert "embed-image" not in trial.outputs


def test_default_labels(paths):
    assert [labels(trial)[0][0] for trial in run_steps(paths, ["label"])] == ["boat", "receipt"]


def test_each_page_and_each_scene_is_labelled(tmp_path):
    pictures = [boat(), receipt((640, 480))]
    pages = saved(pictures[0], tmp_path / "a.tif", save_all=True, append_images=pictures[1:])
    slideshow(tmp_path / "b.mp4", pictures)
    params = {"label.labels": "a till receipt, a sailing boat, a cat", "label.top": 1}
    tiff, video = run_steps([pages, tmp_path / "b.mp4"], ["label"], params=params)
    assert labels(tiff) == labels(video) == [["a sailing boat"], ["a till receipt"]]
    assert [placed.part.page for placed in tiff.outputs["label"]] == [1, 2]
    assert [placed.part.start < 3 for placed in video.outputs["label"]] == [True, False]


def test_new_labels_share_the_image_pass():
    alone = build_route(["embed-image"])
    assert build_route(["embed-image", "label"], params={"label.labels": "cat,dog"})[:-1] == alone


def test_a_query_finds_its_picture(paths):
    step = step_for(build_route(["embed-image"])[-1].recipe)
    query = step.embed_query("a drawing of a sailing boat", Device(threads=2))
    match, other = step.relevance(vectors(run_steps(paths, ["embed-image"])) @ query)
    assert 0 <= other < 0.2 < 0.7 < match <= 1


def test_a_model_with_no_text_tower_embeds_no_query():
    step = step_for(build_route(["embed-image"], {"embed-image": RESNET})[-1].recipe)
    assert step.embed_query("a boat", Device()) is None


def test_queries_import_no_torch():
    script = """
import sys
from tidemill.models.runtime.devices import Device
from tidemill.steps.registry import step_for
from tidemill.steps.route import build_route
for name in ("embed-text", "embed-image"):
    step_for(build_route([name])[-1].recipe).embed_query("tide", Device())
assert not {"torch", "transformers"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-P", "-c", script]).returncode == 0


@pytest.mark.parametrize(
    "options",
    [
        {"models": {"label": RESNET}, "params": {"label.labels": "cat,dog"}},
        {"models": {"label": "sentence-transformers/all-MiniLM-L6-v2"}},
        {"params": {"label.prompt": "a photo"}},
        {"params": {"label.labels": ""}},
    ],
)
def test_what_cannot_serve_is_refused_at_submission(options):
    with pytest.raises(UsageError):
        build_route(["label"], **options)
