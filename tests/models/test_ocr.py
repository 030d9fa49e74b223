import random
import re
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from fixtures.ocr import (
    HARBOUR,
    MILL,
    PRICES,
    page,
    photographed,
    report,
    scene,
    sheet,
    unknown_script,
    write,
)
from tidemill.errors import SetupError
from tidemill.media.images.scans import scan_of
from tidemill.models.ocr import graphs
from tidemill.models.ocr.files import BUNDLED, find_networks, pin_networks
from tidemill.models.ocr.reader import Reader
from tidemill.models.ocr.recogniser import Recogniser
from tidemill.models.runtime.devices import Device
from tidemill.testing import Trial, run_steps

Read = Callable[..., Trial]


@pytest.fixture
def read(tmp_path: Path) -> Read:
    def read(image: Image.Image, **options: object) -> Trial:
        image.save(tmp_path / "picture.bmp")
        return run_steps([tmp_path / "picture.bmp"], ["ocr"], **options)[0]

    return read


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def test_a_page_gives_paragraphs_and_placed_lines(read: Read) -> None:
    trial = read(page())
    assert trial.outcome.status == "done"
    assert trial.text == f"{HARBOUR}\n\n{MILL}"
    first = trial.segments[0]
    assert first.text.startswith("The harbour master")
    assert first.box[:2] == pytest.approx((60, 62), abs=14)
    assert first.confidence > 0.9


@pytest.mark.parametrize("degrees", [90, 180, 270, 6, 340])
def test_a_turned_page_reads_the_same(read: Read, degrees: int) -> None:
    trial = read(page().rotate(-degrees, Image.BICUBIC, expand=True, fillcolor="white"))
    assert words(trial.text) == words(f"{HARBOUR} {MILL}")
    assert trial.outputs["ocr"][0].output.data["rotation"] == pytest.approx(degrees, abs=1)


def test_a_photograph_of_a_page(read: Read) -> None:
    assert words(read(photographed(page())).text) == words(f"{HARBOUR} {MILL}")


def test_columns_a_heading_and_a_table(read: Read) -> None:
    heading, left, right, table = read(report()).text.split("\n\n")
    assert heading == "# Notes from the Estuary"
    assert (words(left), words(right)) == (words(HARBOUR), words(MILL))
    assert [row[2:-2].split(" | ") for row in table.splitlines() if "---" not in row] == PRICES


def test_small_print_on_a_large_page_keeps_its_place(read: Read) -> None:
    trial = read(write(sheet(3500, 5000), HARBOUR, (2400, 4200), size=18))
    assert words(trial.text) == words(HARBOUR)
    assert trial.segments[0].box[:2] == pytest.approx((2400, 4200), abs=12)


def test_a_long_dark_screenshot_is_read_to_its_end(read: Read) -> None:
    image = sheet(300, 34_000, "#202020")
    tops = [*range(20, 1500, 50), 17_000, 33_950]
    for top in tops:
        write(image, f"Message number {top}", (10, top), size=20, fill="white")
    assert [segment.text for segment in read(image).segments] == [f"Message number {top}" for top in tops]


def test_no_letter_is_lost_or_doubled_where_a_long_line_is_cut(read: Read) -> None:
    text = f"{HARBOUR} {MILL}"
    assert words(read(write(sheet(5200, 60), text, (10, 10), columns=999)).text) == words(text)


@pytest.mark.parametrize("text", ["Barley 26 sacks at 18.25", HARBOUR])
def test_each_word_has_its_place_along_the_line(text: str) -> None:
    image = write(sheet(2600, 90), text, (40, 25), columns=999)
    [[line]] = (page.lines for page in Reader(pin_networks(BUNDLED), Device()).read([scan_of(image)]))
    length = ImageFont.load_default(28).getlength
    printed = [[40 + length(text[:at]) for at in word.span()] for word in re.finditer(r"\S+", text)]
    found = line.strip.bounds()[0] + line.strip.length * np.array(line.words)
    assert found == pytest.approx(np.array(printed), abs=10)


def test_colours_of_equal_brightness(read: Read) -> None:
    assert (
        read(write(sheet(500, 120, "#008000"), "Low water", (40, 30), 48, fill="#ff0000")).text == "Low water"
    )


def test_a_scene_skips_recognition(read: Read, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delattr(Recogniser, "read")
    trial = read(scene())
    assert (trial.outcome.status, trial.text) == ("done", "")


def test_a_sign_in_a_scene_is_read(read: Read) -> None:
    image = scene()
    image.paste(write(sheet(240, 60, "navy"), "FERRY 200 m", (20, 10), 34, fill="white"), (420, 180))
    assert read(image).text == "FERRY 200 m"


def test_an_unknown_script_is_flagged_and_not_kept(read: Read) -> None:
    trial = read(write(unknown_script(), "Harbour office", (60, 430)))
    assert trial.outcome.problem.code == "partial"
    assert "install Tesseract" in trial.outcome.problem.message
    assert trial.text == "Harbour office"


def test_one_line_of_an_unknown_script_on_a_readable_page_is_named(read: Read) -> None:
    image = page()
    image.paste(unknown_script().crop((0, 50, 600, 100)), (0, 420))
    trial = read(image)
    assert "One line of print could not be read, 89% of the way down" in trial.outcome.problem.message
    assert words(trial.text) == words(f"{HARBOUR} {MILL}")


def test_illegible_print_fails_a_photograph_only_if_that_is_of_a_page(read: Read) -> None:
    street = scene(size=(2200, 1600))
    street.paste(unknown_script().resize((550, 250), Image.LANCZOS), (900, 300))
    assert read(street).outcome.status == "done"
    assert read(photographed(unknown_script())).outcome.problem.code == "partial"


def test_dotted_leaders_are_no_unknown_script(read: Read) -> None:
    image = sheet()
    for row, title in enumerate(["Tides", "Mills", "Boats", "Nets", "Salt"]):
        write(image, f"{title} {'.' * 120} {row + 11}", (40, 40 + 50 * row), columns=999)
    assert read(image).outcome.status == "done"


def test_each_page_of_a_tiff(tmp_path: Path) -> None:
    first, second = (write(sheet(500, 120), text, (30, 40)) for text in ("Spring tide", "Neap tide"))
    first.save(tmp_path / "fax.tiff", save_all=True, append_images=[second])
    [trial] = run_steps([tmp_path / "fax.tiff"], ["ocr"])
    assert [(one.page, one.text) for one in trial.segments] == [(1, "Spring tide"), (2, "Neap tide")]


def test_batch_mates_change_nothing(tmp_path: Path) -> None:
    paths = [tmp_path / f"{name}.bmp" for name in "abc"]
    for path, image in zip(paths, [scene(), page(), unknown_script()], strict=True):
        image.save(path)
    assert run_steps(paths, ["ocr"])[1].outputs == run_steps(paths[1:2], ["ocr"])[0].outputs


def test_odd_pictures_raise_nothing(read: Read) -> None:
    chance = random.Random(0)
    for size in [(1, 1), (1, 900), (40_000, 2), (7, 5), (300, 300)]:
        noise = np.random.default_rng(0).integers(0, 256, (*size[::-1], 3), np.uint8)
        scribble = sheet(*size)
        for _ in range(12):
            ends = [chance.randrange(side) for side in size * 2]
            ImageDraw.Draw(scribble).line(ends, "black")
        for image in (Image.fromarray(noise), scribble):
            assert read(image).outcome.status == "done"


def test_the_shortcut_for_common_characters_changes_nothing(
    read: Read, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    """With lower case made rare, most of a page takes the way that Chinese does."""
    monkeypatch.setattr(graphs, "_FIRST_RARE", "a")
    assert words(read(page(), models={"ocr": _model_folder(tmp_path)}).text) == words(f"{HARBOUR} {MILL}")


def test_an_alphabet_that_does_not_fit_is_refused(read: Read, tmp_path: Path) -> None:
    folder = _model_folder(tmp_path)
    Path(folder, "dict.txt").write_text("a\nb\n")
    with pytest.raises(SetupError, match="does not fit"):
        read(page(), models={"ocr": folder})


def test_torch_reads_as_openvino_does(read: Read, monkeypatch: pytest.MonkeyPatch) -> None:
    expected = read(page())
    monkeypatch.delattr("tidemill.models.ocr.reader.Network")
    found = read(page(), device=Device("torch-cpu", 2))
    assert found.text == expected.text
    assert np.allclose([s.box for s in found.segments], [s.box for s in expected.segments], atol=3)


def _model_folder(tmp_path: Path) -> str:
    (tmp_path / "model").mkdir()
    shutil.copy(find_networks(pin_networks(BUNDLED)).recogniser, tmp_path / "model" / "other_rec.onnx")
    return str(tmp_path / "model")
