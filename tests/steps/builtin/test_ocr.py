import math
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from fixtures.ocr import page, scene
from tidemill.datatypes.media_info import MediaInfo, Part
from tidemill.errors import SetupError, UsageError
from tidemill.media.images.scans import scan_of
from tidemill.models.ocr.files import BUNDLED, find_networks, pin_networks
from tidemill.models.ocr.geometry import Strip, aligned, crop
from tidemill.steps.base import Output, Placed
from tidemill.steps.registry import step_for
from tidemill.steps.route import build_route


def test_a_document_is_read_only_where_parse_asks() -> None:
    step = step_for(build_route(["ocr"])[-1].recipe)
    parts = [Part(page=2), Part(page=3, picture=1)]
    earlier = {"parse": [Placed(Part(), Output(parts=parts))]}
    assert [one.part for one in step.inputs(MediaInfo("document", "pdf", pages=9), earlier)] == parts


@pytest.mark.parametrize("files", [[], ["a_det.onnx"], ["a_rec.onnx", "b_rec.onnx"]])
def test_a_folder_that_is_no_model_is_refused(tmp_path: Path, files: list[str]) -> None:
    for name in files:
        (tmp_path / name).touch()
    with pytest.raises(UsageError, match="is no OCR model"):
        pin_networks(str(tmp_path))


def test_other_weights_than_the_job_was_pinned_to_are_refused() -> None:
    with pytest.raises(SetupError, match="differ"):
        find_networks(replace(pin_networks(BUNDLED), revision="0" * 64))


def test_a_page_travels_in_grey_and_a_large_scene_reduced() -> None:
    paper, photo = scan_of(page()), scan_of(scene(size=(3600, 2400)))
    assert (paper.plain, paper.pixels.shape) == (True, (500, 1100))
    assert (photo.plain, photo.width) == (False, 3600)
    assert photo.pixels.shape[1] < 3000


def test_a_crop_follows_its_strip() -> None:
    pixels = np.random.default_rng(0).integers(0, 256, (60, 9000), np.uint8)
    assert np.array_equal(crop(pixels, Strip(4500, 30, 8990, 20, 0), 8990, 20), pixels[20:40, 5:-5])
    assert np.array_equal(
        crop(pixels, Strip(30, 30, 40, 20, math.pi / 2), 40, 20), np.rot90(pixels[10:50, 20:40])
    )


def test_strips_that_overlap_in_a_row_become_one() -> None:
    below = Strip(50, 35, 100, 20, 0)
    strips = aligned([Strip(140, 10, 100, 20, 0), Strip(50, 10, 100, 20, 0), below], 0)
    assert strips == [Strip(95, 10, 190, 20, 0), below]
