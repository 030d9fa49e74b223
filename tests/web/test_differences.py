import io

import pytest
from PIL import Image

from fixtures.invoices import Style, encoded, invoice
from tidemill.web.overlay import picture_differences
from tidemill.web.text_diff import text_differences

STYLE = Style(150, (5, 4))


def copy_of(image, **options):
    return Image.open(io.BytesIO(encoded(image, "JPEG", 75, **options))).convert("RGB")


@pytest.mark.parametrize("scale", [1, 0.7])
def test_a_compressed_copy_has_no_marks(scale):
    assert picture_differences(invoice(1, STYLE), copy_of(invoice(1, STYLE), scale=scale)) == ([], [])


@pytest.mark.parametrize("change", ["digit", "decimal point", "minus sign", "tick", "signature", "colour"])
def test_a_small_change_is_marked_where_it_is(change):
    here, there = picture_differences(invoice(1, STYLE), copy_of(invoice(1, STYLE, change)))
    assert len(here) == len(there) >= 1
    assert all(0.68 < top < bottom < 0.9 and right - left < 0.3 for left, top, right, bottom in here + there)


def test_a_cropped_copy_is_laid_on_its_original():
    here, there = picture_differences(invoice(1, STYLE), invoice(1, STYLE, "tick").crop((0, 30, 750, 600)))
    [(_, top, _, _)], [(_, cropped_top, _, _)] = here, there
    assert top * 600 - 30 == pytest.approx(cropped_top * 570, abs=2)


def test_pictures_with_nothing_in_common_are_not_compared():
    assert picture_differences(invoice(1, STYLE), Image.new("RGB", (100, 300), "blue")) is None


def test_text_is_compared_by_word_and_long_agreement_is_skipped():
    same = "".join(f"Line {number} is alike.\n" for number in range(5000))
    runs = text_differences(f"{same}Total 12.50 due\n{same}", f"{same}Total 12.60 due\n{same}")
    assert [run[1:] for run in runs if run.kind == "changed"] == [("12.50", "12.60")]
    assert sum(len(run.one) for run in runs) < 2000
