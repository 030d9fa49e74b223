import random

import pytest

from tidemill.steps.chunks import chunk, halve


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


def test_halving_prefers_a_space():
    assert halve("one two three four") == ("one two", "three four")
    assert halve("| a b | c d |\n| e |  f |") == ("| a b | c d |", "| e |  f |")
    assert halve("ab") == ("a", "b")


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
