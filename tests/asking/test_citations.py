import random

import pytest

from tidemill.asking.citations import MarkFilter, marks_in, unmarked


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        (" Dues are due [S1]. So is rent [S7].", "Dues are due [S1]. So is rent."),
        ("Both [S2; S9, S1] say so[S1][S3]", "Both [S2, S1] say so[S1]"),
        ("row[7], [Sic] and [12] stay, as does [S", "row[7], [Sic] and [12] stay, as does [S"),
    ],
)
def test_marks_that_name_nothing_go_however_the_stream_is_cut(written, shown):
    chance = random.Random(1)
    for _ in range(200):
        cuts = sorted(chance.sample(range(len(written)), chance.randrange(len(written))))
        marks = MarkFilter({"S1", "S2"})
        pieces = [marks.feed(written[a:b]) for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
        assert "".join(pieces) + marks.end() == marks.text == shown


def test_marks_are_found_and_can_be_left_unsaid():
    assert marks_in("One [S1, S12], two [S3] and S4.") == {"S1", "S12", "S3"}
    assert unmarked("One [S1, S12], two [S3].") == "One, two."
