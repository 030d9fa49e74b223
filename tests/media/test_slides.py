"""What a slide shows, and in which order."""

import struct
from datetime import date

import pptx
import pytest
from pptx.chart.data import CategoryChartData, XyChartData
from pptx.enum.chart import XL_CHART_TYPE
from pptx.util import Cm

from fixtures import office
from fixtures.documents import parsed
from fixtures.packages import extended, parts_of, rewritten


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file"


def lines(path):
    trial = parsed(path)
    assert trial.outcome.status == "done", trial.outcome.problem
    return [line for line in trial.text.splitlines() if line.strip("|- ")]


def deck_of(path, draw, layout=6):
    deck = pptx.Presentation()
    draw(deck.slides.add_slide(deck.slide_layouts[layout]))
    deck.save(path)
    return path


def boxes_in_pptx(path, boxes):
    def draw(slide):
        for text, *box in boxes:
            slide.shapes.add_textbox(*map(Cm, box)).text = text

    return deck_of(path, draw)


def boxes_in_ppt(path, boxes):
    def shape(text, x, y, width, height):
        anchor = office.record(0xF010, struct.pack("<4h", y, x, x + width, y + height))
        return office.record(0xF004, anchor, office.slide_text(text), version=15)

    group = office.record(0xF003, *(shape(*one) for one in boxes), version=15)
    return office.old_slides(path, "", office.record(0xF002, group, version=15))


def boxes_in_odp(path, boxes):
    frame = (
        '<draw:frame svg:x="{1}cm" svg:y="{2}0mm" svg:width="{3}cm" svg:height="{4}cm">'
        "<draw:text-box><text:p>{0}</text:p></draw:text-box></draw:frame>"
    )
    return office.open_document(
        path, "presentation", f"<draw:page>{''.join(frame.format(*one) for one in boxes)}</draw:page>"
    )


@pytest.mark.parametrize("make", [boxes_in_pptx, boxes_in_odp, boxes_in_ppt])
@pytest.mark.parametrize(
    "boxes",
    [
        [("a", 1, 1, 9, 2), ("b", 1, 4, 9, 2), ("c", 1, 7, 9, 2)],
        [("a", 1, 1, 20, 2), ("b", 1, 5, 9, 1), ("c", 1, 6, 9, 5), ("d", 12, 5, 9, 1), ("e", 12, 6, 9, 5)],
        [("a", 1, 1, 4, 1), ("b", 5, 1, 9, 1), ("c", 1, 4, 4, 1), ("d", 5, 4, 9, 1)],
        [("a", 15, 1, 4, 2), ("b", 1, 4, 4, 2), ("c", 15, 7, 4, 2)],
        [(text, 1 + at % 2 * 15, 1 + at // 2 * 2, 4, 1) for at, text in enumerate("abcdef")],
    ],
    ids=["stack", "columns", "pairs", "zigzag", "grid"],
)
def test_boxes_are_read_by_their_places(path, make, boxes):
    assert lines(make(path, boxes[::-1])) == [text for text, *_ in boxes]


def test_a_placeholder_lies_where_its_layout_puts_it(path):
    def draw(slide):
        slide.shapes.add_textbox(0, Cm(18), Cm(9), Cm(1)).text = "Below"
        slide.shapes.add_group_shape().shapes.add_textbox(0, Cm(3), Cm(9), Cm(1)).text = "Above"
        slide.placeholders[1].text, slide.shapes.title.text = "Body", "Title"

    assert lines(deck_of(path, draw, 1)) == ["## Title", "Above", "- Body", "Below"]


def test_hidden_shapes_go_and_struck_runs_and_ticks_are_marked(path):
    def draw(slide):
        hidden, shown = (slide.shapes.add_textbox(0, 0, 9, 9) for _ in range(2))
        hidden.text = "Draft"
        hidden._element.nvSpPr.cNvPr.set("hidden", "1")
        tick, old, new = (shown.text_frame.paragraphs[0].add_run() for _ in range(3))
        tick.text, tick.font.name, old.text, new.text = "þ ", "Wingdings", "30", "45"
        old.font._element.set("strike", "sngStrike")

    assert lines(deck_of(path, draw)) == ["☒ ~~30~~45"]


def test_what_the_layout_puts_on_every_slide_is_given_once(path):
    deck = pptx.Presentation()
    for text in ("Flood", "Ebb"):
        shapes = deck.slides.add_slide(deck.slide_layouts[6]).shapes
        shapes.add_textbox(0, 0, 9, 9).text = text
    (box := shapes.add_textbox(0, 0, 9, 9)).text = "Mill & Co"
    deck.slide_layouts[6].shapes._spTree.append(box._element)
    deck.save(path)
    assert [segment.text for segment in parsed(path).segments] == ["Flood\n\nMill & Co", "Ebb"]


def chart_of(path, data, kind=XL_CHART_TYPE.LINE):
    def draw(slide):
        chart = slide.shapes.add_chart(kind, 0, 0, Cm(9), Cm(9), data).chart
        chart.value_axis.axis_title.text_frame.text = "Berths"

    return deck_of(path, draw)


def test_a_chart_has_its_dates_its_formats_and_its_gaps(path):
    data = CategoryChartData(number_format="0%")
    data.categories = [date(2025, month, 1) for month in (1, 2, 3)]
    data.add_series("Let", [0.62, None, 0.7])
    rows = ["|  | Let |", "| 2025-01-01 | 62% |", "| 2025-02-01 |  |", "| 2025-03-01 | 70% |"]
    assert lines(chart_of(path, data)) == ["Berths", *rows]


def test_numbers_on_an_axis_of_dates_are_dates(path):
    data = CategoryChartData()
    data.categories = [date(2025, 1, 1)]
    data.add_series("Let", [7])
    cache = rb"<c:formatCode>yyyy\-mm\-dd<"
    assert any(cache in part for part in parts_of(chart_of(path, data)).values())
    assert (
        lines(rewritten(path, lambda _, part: part.replace(cache, b"<c:formatCode>General<")))[-1]
        == "| 2025-01-01 | 7 |"
    )


def test_a_chart_has_all_levels_of_its_categories(path):
    data = CategoryChartData()
    for year in ("2024", "2025"):
        category = data.add_category(year)
        category.add_sub_category("H1"), category.add_sub_category("H2")
    data.add_series("Let", [1, 2, 3, 4])
    assert lines(chart_of(path, data))[3:5] == ["| 2024 / H2 | 2 |", "| 2025 / H1 | 3 |"]


def test_a_scatter_chart_has_its_points(path):
    data = XyChartData()
    data.add_series("Depth").add_data_point(1.5, 7)
    assert lines(chart_of(path, data, XL_CHART_TYPE.XY_SCATTER))[1:] == ["|  | Depth |", "| 1.5 | 7 |"]


def test_a_chart_in_an_odp_is_a_table(path):
    cells = "<table:table-cell><text:p>{}</text:p></table:table-cell>" * 2
    rows = (f"<table:table-row>{cells}</table:table-row>" * 2).format("", "Let", "May", "7")
    chart = f"<chart:title><text:p>Berths</text:p></chart:title><table:table>{rows}</table:table>"
    chart = parts_of(office.open_document(path, "chart", chart))["content.xml"]
    page = '<draw:page><draw:frame><draw:object xlink:href="./Object 1"/></draw:frame></draw:page>'
    extended(office.open_document(path, "presentation", page), {"Object 1/content.xml": chart})
    assert lines(path) == ["Berths", "|  | Let |", "| May | 7 |"]
