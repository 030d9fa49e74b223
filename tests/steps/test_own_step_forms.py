"""What a short step is given and what becomes of what it returns, through the helper that users test with."""

import dataclasses
import enum
import io
import wave
from pathlib import Path

import msgspec
import numpy as np
import pydantic
import pytest
from PIL import Image

from tidemill import Artifact, InputError, Label, Step, UsageError
from tidemill.steps.registry import lent, step_for
from tidemill.steps.route import build_route
from tidemill.testing import run_step, run_steps


@dataclasses.dataclass
class Size:
    width: int
    height: int


class Measure(Step):
    reads = "pixels"
    image_size = 20

    def infer(self, model, batch) -> list[Size]:
        return [Size(*image.size) for image in batch]


class Area(Step):
    reads = f"{__name__}:Measure"

    def transform(self, size) -> int:
        return size["width"] * size["height"]


class Words(Step):
    reads = "text"

    class Params(msgspec.Struct):
        least: int = 1

    def transform(self, text):
        return [word for word in text.split() if len(word) >= self.params.least]


def picture(path, *sizes):
    first, *rest = (Image.new("RGB", size, "teal") for size in sizes)
    first.save(path, save_all=True, append_images=rest)
    return path


def giving(value, **attributes):
    step = type("Giving", (Step,), {"reads": "text", "infer": lambda _, model, batch: [value], **attributes})
    step.__qualname__ = "<locals>.Giving"
    return run_step(step, ["any"])[0]


def test_a_picture_is_one_input_and_each_page_of_a_scan_is_one(tmp_path):
    files = [picture(tmp_path / "one.png", (80, 40)), picture(tmp_path / "two.tiff", (40, 40), (10, 30))]
    assert run_step(Measure, files) == [
        {"width": 40, "height": 20},
        [{"width": 20, "height": 20}, {"width": 20, "height": 60}],
    ]
    assert run_step(Measure, [Image.new("L", (5, 10))]) == [{"width": 20, "height": 40}]


def test_a_step_reads_what_another_gave(tmp_path):
    [trial] = run_steps([picture(tmp_path / "one.png", (80, 40))], [Measure, Area])
    assert [output.value for _, output in trial.outputs[f"{__name__}:Area"]] == [800]


def test_text_is_parsed_first_and_parameters_are_typed(tmp_path):
    (tmp_path / "a.html").write_text("<p>The tide turns</p>")
    assert run_step(Words, [tmp_path / "a.html"], params={"least": "4"}) == [["tide", "turns"]]
    assert run_step(Words, ["a bc", ""]) == [["a", "bc"], []]
    with pytest.raises(UsageError, match="It has least"):
        run_step(Words, ["a"], params={"most": 1})


def test_text_that_a_step_gives_feeds_the_steps_that_read_text(tmp_path):
    class Describe(Step):
        reads, gives_text = "pixels", True

        def transform(self, image):
            return f"a picture {image.width} wide"

    class Pages(Step):
        reads = "pages"

        def transform(self, text):
            return text.upper()

    [trial] = run_steps([picture(tmp_path / "two.tiff", (7, 7), (9, 9))], [Pages, Describe])
    assert "parse" not in trial.outputs
    assert trial.text == "a picture 7 wide\n\na picture 9 wide"
    *_, pages = trial.outputs.values()
    assert [(part.page, output.value) for part, output in pages] == [
        (1, "A PICTURE 7 WIDE"),
        (2, "A PICTURE 9 WIDE"),
    ]


def test_sound_comes_as_mono_at_16_khz_in_equal_windows(tmp_path):
    class Listen(Step):
        reads, window_seconds = "samples", 2

        def infer(self, model, batch):
            return [(len(samples), round(float(np.median(samples)), 2)) for samples in batch]

    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((2, 2, 8000, 0, "NONE", ""))
        file.writeframes(np.tile(np.int16([2**14, 0]), 3 * 8000).tobytes())
    assert run_step(Listen, [tmp_path / "a.wav"]) == [[[24000, 0.25]] * 2]


def test_bytes_are_the_files_own_and_arrays_cross_inside_any_value(tmp_path):
    class Raw(Step):
        def transform(self, data):
            return {"pixels": [np.asarray(Image.open(io.BytesIO(data)))]}

        def infer(self, model, batch):
            return [{"shape": one["pixels"][0].shape, "peak": one["pixels"][0].max()} for one in batch]

    assert run_step(Raw, [picture(tmp_path / "a.png", (3, 2))]) == [{"shape": [2, 3, 3], "peak": 128}]


def test_each_type_of_output_finds_its_place():
    assert [giving(value) for value in (False, 0, "", [], None)] == [False, 0, "", [], None]
    assert giving([Label("low", np.float32(0.25)), Label("high", 0.5)]) == [
        Label("high", 0.5),
        Label("low", 0.25),
    ]
    assert giving(np.array([3.0, 4.0])).tolist() == pytest.approx([0.6, 0.8])
    assert giving(Artifact(b"tide", ".txt")) == Artifact(b"tide", ".txt")
    assert giving(np.array([3, 4])) == [3, 4]
    with pytest.raises(TypeError, match="JSON has no form"):
        giving(object())
    with pytest.raises(ValueError, match="finite"):
        giving(np.array([np.nan]))
    with pytest.raises(ValueError, match="not 0 for 1"):
        giving(1, infer=lambda *_: [])
    with pytest.raises(TypeError, match="not a dict"):
        giving(1, infer=lambda *_: {"logits": [1]})


def test_columns_come_from_the_return_annotation():
    with lent(Measure) as measure, lent(Area) as area:
        columns = {
            route_step.recipe.step: step_for(route_step.recipe).columns()
            for route_step in build_route([area])
        }
    assert [(one.key, one.type) for one in columns[measure]] == [("width", "integer"), ("height", "integer")]
    assert [(one.key, one.type) for one in columns[area]] == [("value", "integer")]


def test_a_column_is_a_list_only_where_an_item_has_several_inputs():
    class Verdict(pydantic.BaseModel):
        count: int | None
        tone: enum.Enum("Tone", {"CALM": "calm"})

    class Judge(Step):
        reads = f"{__name__}:Words"

        def transform(self, words) -> Verdict:
            return Verdict(count=len(words), tone="calm")

    class Cutter(Judge):
        reads = "bytes"

        def inputs(self, shape, earlier):
            return []

    with lent(Words), lent(Measure), lent(Area) as area, lent(Judge) as judge, lent(Cutter) as cutter:
        route = build_route([area, judge, cutter])
        columns = {route_step.recipe.step: step_for(route_step.recipe).columns() for route_step in route}
    assert [(one.key, one.type) for one in columns[judge]] == [("count", "integer"), ("tone", "text")]
    assert [columns[name][0].repeats for name in (judge, area, cutter)] == [False, True, True]


def test_a_step_can_refuse_one_input(tmp_path):
    class Picky(Step):
        def infer(self, model, batch):
            if b"bad" in batch:
                raise InputError("corrupt", "This file is bad. Replace it.")
            return [len(one) for one in batch]

    for name in ("good", "bad"):
        (tmp_path / f"{name}.txt").write_text(name)
    trials = run_steps([tmp_path / "good.txt", tmp_path / "bad.txt"], [Picky])
    assert [trial.outcome.status for trial in trials] == ["done", "failed"]


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"reads": "pixel"}, "Choose from pixels"),
        ({"reads": f"{__name__}:<locals>.Giving", "__module__": __name__}, "its own output"),
        ({"Params": Size}, "not a msgspec.Struct"),
        ({"infer": Step.infer}, "does nothing"),
        ({"infer": Step.infer, "transform": lambda _, text: 1, "load": lambda *_: 1}, "no `infer`"),
        ({"kinds": {"images"}}, "Choose from audio"),
        ({"assets": "words.txt"}, "with the comma"),
        ({"load": lambda _: 1}, r"def load\(self, device\)"),
        ({"__init__": lambda _: None}, r"def __init__\(self, recipe\)"),
        ({"Params": msgspec.defstruct("Params", [("path", Path, Path("x"))])}, "types of JSON"),
    ],
)
def test_a_mistaken_class_is_refused_with_the_cause(attributes, cause):
    with pytest.raises(UsageError, match=cause):
        giving(1, **attributes)
