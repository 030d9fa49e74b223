import pytest
from PIL import Image

from fixtures.ocr import HARBOUR, page, unknown_script
from fixtures.scripts import TEXTS, install, printed
from tidemill.errors import SetupError
from tidemill.media.images.scans import scan_of
from tidemill.models.ocr import rereading, tesseract
from tidemill.models.ocr.geometry import Strip
from tidemill.models.ocr.scripts import misspelt_language, package_for_neighbour
from tidemill.testing import run_steps


@pytest.fixture
def read(tmp_path, monkeypatch):
    def read(image, *models):
        if models:
            monkeypatch.setenv("TESSDATA_PREFIX", install(tmp_path / "tessdata", *models))
        else:
            monkeypatch.setenv("PATH", str(tmp_path))
        image.save(tmp_path / "page.bmp")
        return run_steps([tmp_path / "page.bmp"], ["ocr"])[0]

    return read


def output(trial):
    return trial.outputs["ocr"][0].output


def lines(trial):
    return [segment.text for segment in trial.segments]


@pytest.mark.parametrize("language", TEXTS)
def test_the_script_or_language_is_found_and_read(read, language):
    trial = read(printed(TEXTS[language], language), *TEXTS)
    assert (trial.outcome.status, lines(trial)) == ("done", TEXTS[language].splitlines())
    assert output(trial).data["tesseract"] == [language]
    assert not output(trial).provisional


@pytest.mark.parametrize("language", TEXTS)
def test_without_tesseract_the_item_says_what_to_install(read, language):
    trial = read(printed(TEXTS[language], language))
    assert trial.outcome.problem.code == "partial"
    package = language if language in ("ell", "vie", "tur", "ces", "isl", "ron") else "all"
    assert f"tesseract-ocr-{package}" in trial.outcome.problem.message
    assert output(trial).provisional


def test_a_page_upside_down_in_two_scripts(read):
    text = f"{TEXTS['rus']}\nInvoice 20417 is due in March\n{TEXTS['heb']}"
    trial = read(printed(text).transpose(Image.ROTATE_180), "heb", "rus")
    assert (trial.outcome.status, lines(trial)) == ("done", text.splitlines())
    assert output(trial).data["rotation"] == 180


def test_the_model_of_a_whole_script_has_each_language_s_letters(read):
    text = "Мій батько відчиняє шлюз двічі на добу\nі записує висоту води до своєї книги"
    assert lines(read(printed(text), "rus", "Cyrillic")) == text.splitlines()


@pytest.mark.parametrize("script", ["made up", "hin"])
def test_models_of_other_scripts_invent_nothing(read, script):
    image = printed(TEXTS[script], script) if script in TEXTS else unknown_script()
    trial = read(image, "rus", "ell", "ara", "heb", "tha", "kor")
    assert (trial.outcome.problem.code, trial.text) == ("partial", "")


def test_a_language_that_is_installed_is_not_asked_for(read, monkeypatch):
    """The page is read as a script, but for its first line."""
    monkeypatch.setattr(
        rereading, "unread_lines", lambda _, lines: [] if any(one.model for one in lines) else lines[1:]
    )
    monkeypatch.setattr(rereading, "_is_better", lambda new, old, was_lost, script: was_lost)
    trial = read(printed(TEXTS["ell"]), "ell")
    assert (trial.outcome.status, lines(trial)) == ("done", TEXTS["ell"].splitlines())


def test_english_starts_no_process(read, monkeypatch):
    monkeypatch.delattr(tesseract, "installed_models")
    assert HARBOUR in read(page()).text


def test_a_damaged_model_blames_no_file(read, tmp_path):
    (tmp_path / "tessdata").mkdir()
    (tmp_path / "tessdata" / "rus.traineddata").write_bytes(b"half a download")
    with pytest.raises(SetupError, match="Tesseract failed"):
        read(printed(TEXTS["rus"]), "heb")


def test_words_are_placed_in_the_order_in_which_they_are_read(tmp_path, monkeypatch):
    monkeypatch.setenv("TESSDATA_PREFIX", install(tmp_path, "heb"))
    pixels = scan_of(printed("הטוחן פותח את השער")).pixels
    [line] = tesseract.read(pixels, [Strip(200, 78, 320, 34, 0)], "heb")
    edges = [edge for word in reversed(line.words) for edge in word]
    assert (len(line.words), edges) == (4, sorted(edges))
    assert 40 + 320 * edges[0] == pytest.approx(61, abs=4)


def test_names_do_not_make_a_language_and_a_model_may_have_its_letters():
    assert misspelt_language(f"{HARBOUR} Erdoğan met Dvořák and Erdoğan", "abc") is None
    assert misspelt_language("περιμεναν την παλιρροια", "αβ").name == "Greek"
    assert misspelt_language("περιμεναν την παλιρροια", "αβά") is None


def test_russian_s_model_alone_is_not_trusted_with_its_neighbours():
    words = " ".join(f"млин{first}{second}" for first in "абвгдежз" for second in "клмнопр")
    assert package_for_neighbour(words, "rus") == "script-cyrl"
    assert package_for_neighbour(f"{words} {TEXTS['rus']}", "rus") is None
