"""What `parse` leaves for OCR comes back as text, once."""

import pytest

from fixtures import office
from fixtures.documents import drawn_pdf, glyph_pdf, outline, paste, scan_of, write
from fixtures.ocr import HARBOUR, unknown_script
from tidemill.testing import run_steps

LINE = "High tide fills the pond"
STAMP = "Received on Monday"


def stamped(draw):
    return lambda path: drawn_pdf(path, lambda canvas: (draw(canvas), write(canvas, STAMP, y=780)))


MAKERS = {
    "stamped scan": stamped(lambda canvas: paste(canvas, scan_of(LINE))),
    "stamped outlines": stamped(lambda canvas: outline(canvas, LINE)),
    "chart": stamped(lambda canvas: paste(canvas, scan_of(LINE, (800, 400)), (72, 300, 400, 200))),
    "font without a map": lambda path: glyph_pdf(path, LINE, heading=STAMP),
    "scan in a docx": lambda path: office.word(path, STAMP, scan_of(LINE)),
}


@pytest.mark.parametrize("case", MAKERS)
def test_text_that_only_ocr_can_give(tmp_path, case):
    (trial,) = run_steps([MAKERS[case](tmp_path / "file")], ["parse", "ocr"])
    assert trial.outcome.status == "done"
    assert (trial.text.count(LINE), trial.text.count(STAMP)) == (1, 1)


def test_illegible_print_fails_a_scan_but_no_illustration(tmp_path):
    picture = unknown_script()
    scan = stamped(lambda canvas: paste(canvas, picture))(tmp_path / "scan")
    figure = stamped(lambda canvas: paste(canvas, picture, (72, 300, 440, 200)))(tmp_path / "figure")
    report = office.word(tmp_path / "report", HARBOUR, picture)
    failed, *good = run_steps([scan, figure, report], ["parse", "ocr"])
    assert "could not be read" in failed.outcome.problem.message
    assert [(trial.outcome.status, trial.text) for trial in good] == [("done", STAMP), ("done", HARBOUR)]
