"""Figures come out as pictures with their captions, and nothing else does."""

import io
import os
from unittest import mock

import pypdfium2 as pdfium
import pytest
from click.testing import CliRunner
from PIL import Image, ImageDraw

from fixtures.documents import drawn_pdf, paste, write
from fixtures.ocr import HARBOUR, MILL, scene
from harness.nightly import opened
from tidemill.cli import tidemill
from tidemill.testing import run_steps

LOGO = (480, 760, 60, 60)


def logo():
    image = Image.new("RGB", (120, 120), "navy")
    ImageDraw.Draw(image).ellipse((20, 20, 100, 100), "orange")
    return image


def illustrated(seed, caption, *, above=False):
    def draw(canvas):
        paste(canvas, logo(), LOGO)
        write(canvas, f"{HARBOUR} {MILL}", y=700)
        paste(canvas, scene(seed), (100, 330, 320, 240))
        write(canvas, caption, x=100, y=582 if above else 312)
        write(canvas, f"{MILL} {HARBOUR}", y=240)

    return draw


def study(path):
    return drawn_pdf(
        path, illustrated(1, "Figure 1: The pond"), illustrated(2, "Figure 2: The weir", above=True)
    )


def figures_of(path):
    (trial,) = run_steps([path], ["figures"])
    assert trial.outcome.status == "done"
    return [one for one in trial.outputs.get("figures", ()) if one.output.artifact]


def test_each_has_its_place_and_caption_and_the_logo_is_none(tmp_path):
    found = figures_of(study(tmp_path / "study.pdf"))
    assert [(part.page, output.data["caption"]) for part, output in found] == [
        (1, "Figure 1: The pond"),
        (2, "Figure 2: The weir"),
    ]
    assert found[0].part.box == pytest.approx((100, 272, 420, 512), abs=4)
    picture = Image.open(io.BytesIO(found[1].output.artifact.data))
    assert picture.text == {"Description": "Figure 2: The weir"}
    assert picture.resize((1, 1)).getpixel((0, 0)) == pytest.approx(
        scene(2).resize((1, 1)).getpixel((0, 0)), abs=12
    )


def test_other_pictures_in_one_place_are_no_logo_and_take_no_tables_caption(tmp_path):
    path = drawn_pdf(tmp_path / "slides.pdf", illustrated(1, "Table 1: Tides"), illustrated(2, ""))
    assert [(part.page, one.data["caption"]) for part, one in figures_of(path)] == [(1, None), (2, None)]


@pytest.mark.parametrize(
    ("picture", "box"),
    [(Image.new("RGB", (400, 300), "ivory"), (100, 200, 320, 240)), (scene(), (0, 0, 595, 842))],
    ids=["blank", "backdrop"],
)
def test_what_is_no_figure(tmp_path, picture, box):
    def draw(canvas):
        paste(canvas, picture, box)
        write(canvas, f"{HARBOUR} {MILL}")

    assert figures_of(drawn_pdf(tmp_path / "page.pdf", draw)) == []


@pytest.mark.parametrize("name", ["scan.png", "scan.pdf"])
def test_a_scans_figure(tmp_path, name):
    scan = pdfium.PdfDocument(study(tmp_path / "study.pdf"))[0].render(2).to_pil().convert("RGB")
    scan.save(tmp_path / name, resolution=144)
    (found,) = [one for one in figures_of(tmp_path / name) if one.output.data["caption"]]
    assert found.output.data["caption"] == "Figure 1: The pond"
    assert found.part.in_pixels
    assert found.part.box == pytest.approx((200, 544, 840, 1024), abs=25)
    assert Image.open(io.BytesIO(found.output.artifact.data)).size == pytest.approx((640, 480), abs=40)


def test_they_are_exported_to_a_folder_that_stays_true(embedded, tmp_path):
    def export(*arguments):
        with mock.patch.dict(os.environ, embedded.environment, clear=True):
            return CliRunner().invoke(tidemill, ["export", "--format", "figures", *map(str, arguments)])

    path, out = study(tmp_path / "study.pdf"), tmp_path / "out"
    with opened(embedded) as nightly:
        nightly.job(path, steps=["figures"])
        assert "Name a folder" in export().output
        assert export("--output", out).exit_code == 0
        assert {one.name: Image.open(one).text["Description"] for one in out.iterdir()} == {
            "study.pdf.p1-1.figure.png": "Figure 1: The pond",
            "study.pdf.p2-1.figure.png": "Figure 2: The weir",
        }
        nightly.mill.forget(path)
    assert "removed: 2." in export("--output", out).output
    assert list(out.iterdir()) == []
