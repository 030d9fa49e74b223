import itertools
import random

import pytest

from tidemill.datatypes.media_info import WHOLE
from tidemill.pipeline.plan import input_hash
from tidemill.steps.base import Output, Placed, Segment
from tidemill.steps.builtin.chunk import passage_inputs
from tidemill.steps.chunks import Chunker, chunk
from tidemill.steps.registry import step_for
from tidemill.steps.route import build_route


def words(text):
    return len(text.split())


def test_short_text_is_one_chunk():
    assert list(chunk("\n One.\n\nTwo. \n", words, 10)) == ["One.\n\nTwo."]


def test_blank_text_has_no_chunks():
    assert list(chunk(" \n\n ", words, 10)) == []


def test_paragraphs_stay_whole():
    assert list(chunk("a b. c d.\n\ne f. g h.", words, 6)) == ["a b. c d.", "e f. g h."]


def test_a_long_paragraph_breaks_at_sentences_not_at_line_ends():
    assert list(chunk("a b\nc. d e\nf. g h.", words, 5)) == ["a b\nc.", "d e\nf. g h."]


def test_chinese_breaks_at_its_own_full_stops():
    assert list(chunk("潮水来了。船要开了。", len, 7)) == ["潮水来了。", "船要开了。"]


def test_a_heading_goes_with_what_follows():
    assert list(chunk("a b\n\n# Tides\n\nc d e", words, 6)) == ["a b", "# Tides\n\nc d e"]


def test_a_section_opens_a_chunk_once_the_last_is_half_full():
    text = "a b c d e f g\n# Tides\n\nh"
    assert list(chunk(text, words, 12)) == ["a b c d e f g", "# Tides\n\nh"]


def test_table_rows_stay_whole():
    rows = [f"| No. {number}. | Rope, tarred. Sold out. |" for number in range(20)]
    chunks = list(chunk("\n".join(rows), words, 25))
    assert len(chunks) == 10
    assert [row for text in chunks for row in text.splitlines()] == rows


def test_overlap_repeats_the_end_of_the_chunk_before():
    assert list(chunk("a b. c d. e f. g h.", words, 6, overlap=2)) == ["a b. c d. e f.", "e f. g h."]


@pytest.mark.parametrize(("overlap", "repeated"), [(5, 0), (12, 1)])
def test_overlap_repeats_only_whole_table_rows(overlap, repeated):
    rows = [f"| No. {number}. | Rope, tarred. Sold out. |" for number in range(4)]
    first, second, *_ = chunk("\n".join(rows), words, 25, overlap)
    assert (first.splitlines(), second.splitlines()) == (rows[:2], rows[2 - repeated : 4 - repeated])


def test_every_heading_can_open_a_chunk():
    text = "a\n\n# Mill\n\n## Pond\n\nb\n\n## Wheel\n\nc"
    assert list(chunk(text, words, 99, every_heading=True)) == [
        "a",
        "# Mill\n\n## Pond\n\nb",
        "## Wheel\n\nc",
    ]


def test_a_chunk_that_proves_too_long_is_cut_again_at_its_widest_break():
    def cut(text, most):
        return [one.text for one in Chunker(words, 99).chunks(text, fits=lambda one: len(one.text) <= most)]

    assert cut("one two.\n\nthree four.", 12) == ["one two.", "three four."]
    assert cut("one two three four", 12) == ["one two", "three four"]
    assert cut("ab", 1) == ["a", "b"]


def headings(*pages, size=20, **params):
    """Of each chunk, by its last word."""
    step = step_for(build_route(["chunk"], params={"chunk.chunk_size": size} | params)[-1].recipe)
    parsed = Output([Segment(text, page) for page, text in pages])
    inputs = step.inputs(None, {"parse": [Placed(WHOLE, parsed)]})
    return {
        one.text.split()[-1]: one.headings for input in inputs for one in step.prepare(input, None).segments
    }


def test_headings_hold_across_pages_until_one_as_high_comes():
    first, second = "Ahead of them all\n\n# Mill\n\n## Pond\n\na", "Still of the pond\n\n### Weir\n\nwet"
    assert headings((1, first), (2, second), (3, "## Wheel\n\nround"), (4, "# Farm\n\ndry")) == {
        "all": [],
        "a": ["Mill", "Pond"],
        "pond": ["Mill", "Pond"],
        "wet": ["Mill", "Pond", "Weir"],
        "round": ["Mill", "Wheel"],
        "dry": ["Farm"],
    }


def test_a_comment_in_code_is_no_heading_even_if_the_code_is_cut():
    found = headings((1, "# Mill\n\n```sh\n# stop it"), (1, "# start it\n```\n\nand so it turns"), (2, "on"))
    assert set(map(tuple, found.values())) == {("Mill",)}


def test_code_that_is_left_open_ends_with_its_page():
    assert headings((1, "~~~~~~"), (2, "# Mill\n\na"))["a"] == ["Mill"]


def test_headings_are_plain_text():
    assert headings((1, "# **C#** and [`F*`](f.html) \\_ ##\n\na"), size=99) == {"a": ["C# and F* _"]}


def test_editing_a_page_changes_the_input_of_another_only_through_its_headings():
    def hashes(first):
        parsed = Output([Segment(first, 1), Segment("It turns.", 2)])
        return [input_hash(b"", None, one) for one in passage_inputs({"parse": [Placed(WHOLE, parsed)]})]

    assert hashes("# Mill\n\nold")[1] == hashes("# Mill\n\nnew")[1] != hashes("# Farm\n\nold")[1]


HEAD = "| Item | Price |\n| --- | ---: |"


@pytest.mark.parametrize("overlap", [0, 20])
def test_each_piece_of_a_table_has_its_head(overlap):
    rows = [f"| Rope {number} | {number}.50 |" for number in range(20)]
    text = "\n".join(["Sold here.\n\n## Prices\n", HEAD, *rows, "That is all."])
    chunks = list(chunk(text, len, 100, overlap))
    pieces = [one[one.index("|") : one.rindex("|") + 1] for one in chunks if "|" in one]
    assert all(piece.startswith(f"{HEAD}\n| Rope") for piece in pieces)
    held = [row for piece in pieces for row in piece.splitlines()[2:]]
    assert list(dict.fromkeys(held)) == rows
    assert (held == rows) == (not overlap)
    assert any(f"## Prices\n\n{HEAD}" in one for one in chunks)
    assert max(map(len, chunks)) <= 100


def test_a_wide_row_is_cut_between_columns_and_keeps_its_name():
    text = f"| Mill | Flour | Bran | Meal | Notes |\n|{' --- |' * 5}\n| Eling | 1 | 2 | a\\|b | Shut. Go. |"
    assert list(chunk(text, words, 27)) == [
        "| Mill | Flour | Bran | Meal |\n| --- | --- | --- | --- |\n| Eling | 1 | 2 | a\\|b |",
        "| Mill | Notes |\n| --- | --- |\n| Eling | Shut. Go. |",
    ]


@pytest.mark.parametrize("seed", range(40))
def test_any_table_is_cut_into_tables_with_each_word_under_its_head(seed):
    chance, numbers = random.Random(seed), itertools.count()
    width, size = chance.randint(1, 12), chance.randint(150, 600)

    def row(lengths):
        cells = (
            " ".join(f"c{at}w{next(numbers)}" for _ in range(chance.choice(lengths))) for at in range(width)
        )
        return f"| {' | '.join(cells)} |"

    lines = [row([1, 1, 2, 30]), "|" + " --- |" * width, *(row([0, 1, 1, 3, 80]) for _ in range(seed % 9))]
    chunks = list(chunk("\n".join(lines), len, size, chance.choice([0, size // 2])))
    assert max(map(len, chunks)) <= size
    assert set(" ".join(chunks).split()) == set(" ".join(lines).split())
    for piece in (piece for one in chunks for piece in one.split("\n\n")):
        head, rule, *rows = (line.split("|")[1:-1] for line in piece.splitlines())
        assert set(rule) == {" --- "}
        for name, *cells in zip(head, *rows, strict=True):
            assert len({word.partition("w")[0] for word in " ".join([name, *cells]).split()}) == 1


@pytest.mark.parametrize("seed", range(20))
def test_any_text_fits_and_none_is_lost(seed):
    chance = random.Random(seed)
    bits = ["tide", "x" * 300, " ", " ", ". ", "\n", "\n\n", "\n# ", "|", "\n|", "。", "潮", ", ", "\0"]
    text = "".join(chance.choices(bits, k=400))

    def letters(text):
        return "".join(text.split())

    size = chance.randint(4, 80)
    plain = list(chunk(text, lambda text: len(letters(text)), size))
    assert letters("".join(plain)) == letters(text)
    overlapping = list(chunk(text, lambda text: len(letters(text)), size, size // 2))
    assert all(0 < len(letters(one)) <= size for one in plain + overlapping)
    rest = iter("".join(overlapping))
    assert all(letter in rest for letter in letters(text))
