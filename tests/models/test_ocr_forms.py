"""Ink that is no line of words: tick boxes, letter boxes and lone signs."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from fixtures.ocr import HARBOUR, photographed, sheet, tick_box, write
from tidemill.media.images import ink
from tidemill.media.images.scans import scan_of
from tidemill.models.ocr.files import BUNDLED, pin_networks
from tidemill.models.ocr.reader import Reader
from tidemill.models.runtime.devices import Device


@pytest.fixture(scope="module")
def rows():
    reader = Reader(pin_networks(BUNDLED), Device())

    def rows(image):
        """The page's lines, row by row and from the left."""
        [page] = reader.read([scan_of(image.convert("RGB"))])
        assert page.unread is None
        assert all(len(line.words) == len(line.text.split()) for line in page.lines)
        found, last = [], -np.inf
        placed = [(line.strip.seen_from(page.angle), line.text) for line in page.lines]
        for strip, text in sorted(placed, key=lambda one: one[0].y):
            found += [[]] if strip.y - last > 20 else []
            found[-1].append((strip.x, text))
            last = strip.y
        return [" ".join(text for _, text in sorted(row)) for row in found]

    return rows


def scanned(image):
    askew = image.convert("L").rotate(1, Image.BICUBIC, fillcolor=255).filter(ImageFilter.GaussianBlur(0.6))
    grain = np.random.default_rng(0).normal(8, 4, image.size[::-1])
    return Image.fromarray((0.9 * np.asarray(askew) + grain).clip(0, 255).astype(np.uint8))


def sideways(image):
    return image.transpose(Image.ROTATE_90)


def letter_boxes(image, at, text, count, gap=0, teeth=None):
    pen = ImageDraw.Draw(image)
    for number in range(count):
        left, top = at[0] + number * (38 + gap), at[1]
        if teeth:
            corners = [(0, 46 - teeth), (0, 46), (38, 46), (38, 46 - teeth)]
            pen.line([(left + x, top + y) for x, y in corners], "black", 2)
        else:
            pen.rectangle((left, top, left + 38, top + 46), outline="black", width=2)
        pen.text((left + 19, top + 23), text[number : number + 1], "navy", ImageFont.load_default(28), "mm")


@pytest.mark.parametrize("copy", [Image.Image.copy, scanned, sideways, photographed])
def test_each_tick_box_stands_beside_its_label(rows, copy):
    image = write(sheet(), "Please answer every question", (60, 40))
    answers = {"Own a boat?": (None, "cross"), "Insured?": ("flourish", None), "Resident?": ("tick", "dot")}
    for top, (question, marks) in zip((120, 190, 260), answers.items(), strict=True):
        write(image, question, (60, top))
        for left, label, mark in zip((280, 420), ("Yes", "No"), marks, strict=True):
            write(tick_box(image, (left, top + 4), 26, mark), label, (left + 42, top))
    assert rows(copy(image))[1:] == ["Own a boat? ☐ Yes ☒ No", "Insured? ☒ Yes ☐ No", "Resident? ☒ Yes ☒ No"]


def test_a_number_in_a_box_is_no_tick(rows):
    image = write(tick_box(write(sheet(), "Children", (60, 60)), (200, 52), 46), "3", (215, 59))
    assert rows(image) == ["Children 3"]


@pytest.mark.parametrize("style", [{}, {"gap": 8}, {"teeth": 18}])
@pytest.mark.parametrize("copy", [Image.Image.copy, scanned])
def test_letters_in_boxes_are_words(rows, copy, style):
    image = write(write(sheet(), "Surname", (40, 68)), "Account", (40, 168))
    letter_boxes(image, (220, 60), "MARTA DEL VALLE", 18, **style)
    letter_boxes(image, (220, 160), "40718822", 10, **style)
    assert rows(copy(image)) == ["Surname MARTA DEL VALLE", "Account 40718822"]


def test_a_grid_of_digits_is_no_word(rows):
    image = write(sheet(), "Catch by week", (60, 30))
    for top, digits in ((100, "3857"), (146, "9264")):
        letter_boxes(image, (220, top), digits, 4, gap=0)
        write(image, "Crab", (120, top + 8))
    assert not {"Crab 3857", "Crab 9264"} & set(rows(image))


@pytest.mark.parametrize("copy", [Image.Image.copy, scanned])
def test_lone_signs_and_digits_in_a_table(rows, copy):
    table = ["Test Monday Friday", "Glucose - +", "Protein + -", "Blood ++ 7", "Nitrite - 1"]
    image = sheet()
    for row, cells in enumerate(table):
        for column, cell in enumerate(cells.split()):
            write(image, cell, (80 + 240 * column, 60 + 56 * row))
    assert rows(copy(image)) == table


def test_a_dashed_rule_and_a_scratch_are_no_signs(rows):
    image = write(write(sheet(), "Total due", (60, 60)), HARBOUR[:30], (60, 140))
    for left in range(260, 900, 22):
        ImageDraw.Draw(image).line((left, 78, left + 12, 78), "black", 2)
    ImageDraw.Draw(image).line((800, 158, 816, 158), "#bbb", 2)
    assert [row.strip("- ") for row in rows(image)] == ["Total due", HARBOUR[:30]]
    assert rows(image)[1] == HARBOUR[:30]


def test_a_box_is_one_blot_wherever_a_large_page_is_cut_into_bands(monkeypatch):
    image = sheet(200, 700)
    for top in range(10, 660, 47):
        tick_box(image, (50, top), 30)
    monkeypatch.setattr(ink, "_BAND_PIXELS", 200 * 120)
    found = ink.ink_of(np.asarray(image.convert("L"))).marks
    assert sorted(found.tolist()) == [[50, top, 81, top + 31] for top in range(10, 660, 47)]
