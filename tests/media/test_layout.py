import random
from collections import Counter

import pytest

from tidemill.media.layout.markdown import markdown_of
from tidemill.media.layout.pages import laid_out, stored
from tidemill.media.layout.sheet import Box, Line, Region, Sheet
from tidemill.media.text.line_ends import run_on
from tidemill.media.text.writing_systems import in_logical_order, misfits


def layout(*placed, rules=(), regions=(), is_scan=True):
    """Each line is its text, left and middle, then perhaps its size. Letters are half as wide as that."""
    lines = []
    for number, (text, left, middle, *size) in enumerate(placed):
        [size] = size or [10]
        box = left, middle - 0.4 * size, left + len(text) * size / 2, middle + 0.4 * size
        lines.append(Line(number, text, *box, size))
    sheet = Sheet(450, 250, lines, [Box(*rule) for rule in rules], regions=regions, is_scan=is_scan)
    [(blocks, order)] = laid_out([sheet])
    return markdown_of(stored(blocks, lambda box: box)), order


def test_columns_are_read_one_after_the_other_between_head_and_foot() -> None:
    text, order = layout(
        ("Tides", 0, 0, 20),
        ("The moon pulls the sea to-", 0, 60),
        ("wards it, and so twice a", 0, 72),
        ("day there is a high wa-", 0, 84),
        ("ter on every open coast,", 160, 60),
        ("which mills can hold back", 160, 72),
        ("and let out at leisure.", 160, 84),
        ("17", 0, 140),
    )
    assert text.split("\n\n") == [
        "# Tides",
        "The moon pulls the sea towards it, and so twice a day there is a high water on every open coast, "
        "which mills can hold back and let out at leisure.",
        "17",
    ]
    assert order == list(range(8))


def test_lone_bullets_make_a_list_and_not_a_column() -> None:
    text, order = layout(("Rope", 15, 0), ("•", 0, 0), ("•", 0, 12), ("Tar", 15, 12))
    assert (text, order) == ("- Rope\n- Tar", [1, 0, 2, 3])


def test_cells_that_line_up_are_a_table() -> None:
    rows = [["Port", "High", "Low"], ["Dover", "6", "1"], ["Hull|Ness", "7", "2"]]
    text, _ = layout(*((cell, 80 * x, 14 * y) for y, row in enumerate(rows) for x, cell in enumerate(row)))
    assert text == "| Port | High | Low |\n| --- | --- | --- |\n| Dover | 6 | 1 |\n| Hull\\|Ness | 7 | 2 |"


def test_rules_keep_a_wrapped_cell_whole() -> None:
    rules = [(0, y, 200, y) for y in (0, 20, 55)] + [(x, 0, x, 55) for x in (0, 80, 200)]
    cells = [("Term", 5, 10), ("Meaning", 85, 10), ("Ebb", 5, 30), ("The falling", 85, 30), ("tide", 85, 42)]
    assert layout(*cells, rules=rules)[0].endswith("| Ebb | The falling tide |")


def test_a_receipt_keeps_each_price_beside_its_item() -> None:
    text, _ = layout(("FLOUR 2KG", 0, 0), ("YEAST", 0, 12), ("3.40", 150, 3), ("0.95", 150, 15))
    assert text == "FLOUR 2KG 3.40\nYEAST 0.95"


@pytest.mark.parametrize("seed", range(200))
def test_every_line_is_used_once_whatever_the_page(seed: int) -> None:
    chance = random.Random(seed)
    texts = ["•", "1.", "12", "Word", "a few more words in a row", "broken-", "-", "海边"]
    placed = [
        (
            chance.choice(texts),
            40 * chance.randrange(10),
            6 * chance.randrange(40),
            chance.choice([8, 10, 20]),
        )
        for _ in range(chance.randrange(1, 70))
    ]
    rules = [(0, y, 400, y) for y in chance.sample(range(240), seed % 5)]
    rules += [(x, 0, x, 240) for x in chance.sample(range(400), seed % 4)]
    kinds = ["table", "figure", "title", "furniture", "caption", "formula"]
    corners = [(chance.randrange(300), chance.randrange(200)) for _ in range(seed % 3)]
    regions = [Region(chance.choice(kinds), Box(x, y, x + 200, y + 120), 0.9) for x, y in corners]
    text, order = layout(*placed, rules=rules, regions=regions, is_scan=seed % 2 == 0)
    assert sorted(order) == list(range(len(placed)))
    printed, read = (Counter(filter(str.isalnum, one)) for one in ("".join(o[0] for o in placed), text))
    # A table repeats a merged cell's text.
    assert printed <= read if "|" in text else printed == read


@pytest.mark.parametrize(
    ("text", "line", "expected"),
    [
        ("har-", "bour", "harbour"),
        ("Anglo-", "Saxon", "Anglo-Saxon"),
        ("pages 12-", "14", "pages 12-14"),
        ("a third-", "party", "a third-party"),
        ("pre-", "and post-war", "pre- and post-war"),
        ("the slipway—", "replaced", "the slipway—replaced"),
        ("www.mill.example/north-", "quay", "www.mill.example/north-quay"),
        ("Mühlen-", "teich", "Mühlenteich"),
        ("涨", "潮", "涨潮"),
    ],
)
def test_lines_run_on(text: str, line: str, expected: str) -> None:
    assert run_on(text, line) == expected


def test_right_to_left_text_is_turned_but_its_numbers_are_not() -> None:
    assert in_logical_order("12.50 " + "שלום"[::-1]) == "שלום 12.50"
    assert in_logical_order("Dock 12") == "Dock 12"


def test_only_a_look_alike_out_of_place_is_questioned() -> None:
    assert list(misfits("INV0ICE 19o9")) == [(3, "Oo"), (10, "0")]
    assert list(misfits("SH01 B0498 RM0.50 10kg 1st")) == []


def test_notes_in_the_margin_do_not_turn_prose_into_a_table() -> None:
    prose = [(f"and line {row} of the text goes on", 60, 12 * row) for row in range(12)]
    notes = [(name, left, 36 * row) for row in range(4) for name, left in (("Note", 0), ("Aside", 260))]
    text, order = layout(*prose, *notes)
    assert "|" not in text
    assert order[4:16] == list(range(12))
