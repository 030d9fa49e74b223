from tidemill.datatypes.media_info import WHOLE, Part
from tidemill.datatypes.passages import placed_segments
from tidemill.media.layout.document import whole_text
from tidemill.steps.base import Output, Placed, Segment
from tidemill.steps.corrections import Amendment, amended, text_at

TOP, MIDDLE, BOTTOM = (0, 0, 9, 1), (0, 2, 9, 3), (0, 4, 9, 5)


def scan(*lines):
    segments = [
        Segment(text, box=box, confidence=0.9)
        for text, box in zip(lines, (TOP, MIDDLE, BOTTOM), strict=False)
    ]
    return Output(segments, text="\n".join(lines))


def test_words_go_to_the_boxes_of_those_they_replace():
    outputs = [Placed(WHOLE, scan("Rcpair notice", "~~ smudge", "Due 4 May"))]
    text = "# Repair notice\n\nDue 4 May 2026"
    [fixed] = amended(outputs, [Amendment(Part(page=1), text)])
    assert fixed.output.text == text
    assert [(one.text, one.box) for one in fixed.output.segments] == [
        ("Repair notice", TOP),
        ("Due 4 May 2026", BOTTOM),
    ]


def test_an_untouched_line_keeps_its_confidence():
    [fixed] = amended([Placed(WHOLE, scan("one", "tvo"))], [Amendment(Part(page=1), "one\ntwo")])
    assert [one.confidence for one in fixed.output.segments] == [0.9, None]


def test_a_page_and_its_picture_are_one_place():
    outputs = [
        Placed(Part(1, 3), Output([Segment("first", 1), Segment("second", 2), Segment("", 3)])),
        Placed(Part(page=2, picture=1), scan("caption")),
        Placed(Part(page=3), scan("scanncd")),
    ]
    assert text_at(outputs, Part(page=2)) == "second\n\ncaption"
    fixed = amended(outputs, [Amendment(Part(page=2), "all of two"), Amendment(Part(page=3), "scanned")])
    assert whole_text(fixed) == "first\n\nall of two\n\nscanned"
    assert [(one.page, one.box) for one in placed_segments(fixed)] == [(1, None), (2, None), (3, TOP)]


def test_a_page_where_nothing_was_read_takes_text():
    outputs = [Placed(Part(1, 2), Output([Segment("first", 1)])), Placed(Part(page=2), Output())]
    assert whole_text(amended(outputs, [Amendment(Part(page=2), "handwriting")])) == "first\n\nhandwriting"


def test_a_stretch_is_found_again_where_another_model_cuts_differently():
    said = [Segment("a", start=0, end=4), Segment("b", start=4.2, end=6), Segment("c", start=6, end=8.3)]
    outputs = [Placed(Part(start=0, end=240), Output(said)), Placed(Part(start=240, end=480), Output(said))]
    fixed = amended(
        outputs, [Amendment(Part(start=244, end=248), "B C"), Amendment(Part(start=0, end=4), "")]
    )
    assert [(one.text, one.start) for one in placed_segments(fixed)] == [
        ("b", 4.2),
        ("c", 6),
        ("a", 240),
        ("B C", 244),
    ]
