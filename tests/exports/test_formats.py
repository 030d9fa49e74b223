import csv
import gc
import io
import json
import random
import zipfile

import openpyxl
import pyarrow.parquet
import pytest

from tidemill import exports
from tidemill.datatypes.columns import Column
from tidemill.errors import Problem
from tidemill.exports import sheets, views
from tidemill.exports.records import Layout
from tidemill.steps.base import Label, Segment
from tidemill.store.queries.rows import Row
from tidemill.store.queries.step_columns import StepColumn


def row(source="/in/a.txt", text="text", **fields):
    blank = dict.fromkeys(Row.__struct_fields__) | {"segments": [], "labels": [], "outputs": {}, "meta": {}}
    return Row(**blank | {"source": source, "status": "done", "text": text, "stale": []} | fields)


def written(form, rows, **layout):
    file = io.BytesIO()
    exports.TABLES[form].write(rows, file, Layout(**layout))
    return file.getvalue()


def test_a_jsonl_row_is_one_line_with_outputs_under_their_steps():
    text = "one\u2028two\x85three\nfour"
    [line] = written("jsonl", [row(text=text, outputs={"mine": [{"n": 1}]})]).decode().splitlines()
    assert json.loads(line)["text"] == text
    assert json.loads(line)["mine"] == [{"n": 1}]


@pytest.mark.parametrize(
    "text", ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", " =cmd|' /C calc'!A0", "-1+2", "＝1"]
)
def test_a_csv_cell_cannot_become_a_formula(text):
    [record] = csv.DictReader(io.StringIO(written("csv", [row(text=text)]).decode()))
    assert record["text"] == f"'{text}"


@pytest.mark.parametrize("text", ["-5", "-1,234.50", "+3e-2", "plain", 'two\r\n"lines", here'])
def test_numbers_and_plain_text_stay_as_they_are_in_csv(text):
    [record] = csv.DictReader(io.StringIO(written("csv", [row(text=text)]).decode(), newline=""))
    assert record["text"] == text


def test_parquet_holds_nested_fields_and_vectors():
    rows = [
        row(
            segments=[Segment("line", page=2, box=(1, 2, 3, 4))],
            labels=[Label("cat", 0.5)],
            meta={"k": "v"},
            outputs={"embed-text": [{"text": "line", "page": 2, "vector": [0.5, -1.0]}]},
        ),
        row(status="failed", error=Problem("empty", "It is empty.")),
    ]
    first, second = pyarrow.parquet.read_table(io.BytesIO(written("parquet", rows, vectors=True))).to_pylist()
    assert first["segments"][0]["box"] == [1, 2, 3, 4]
    assert first["vectors"][0]["vector"] == [0.5, -1.0]
    assert json.loads(first["outputs"]) == {"embed-text": [{"text": "line", "page": 2}]}
    assert json.loads(first["meta"]) == {"k": "v"}
    assert second["error"] == {"code": "empty", "message": "It is empty.", "traceback": None}


@pytest.mark.parametrize("form", ["parquet", "xlsx"])
def test_a_file_that_broke_off_does_not_open(form):
    def rows():
        yield from [row()] * 9000 if form == "parquet" else [row()]
        raise OSError

    file = io.BytesIO()
    with pytest.raises(OSError):
        exports.TABLES[form].write(rows(), file, Layout())
    gc.collect()
    assert not file.getvalue()[4:].endswith(b"PAR1") and not zipfile.is_zipfile(file)


@pytest.mark.parametrize("form", ["parquet", "arrow"])
def test_a_last_batch_that_cannot_be_written_fails_the_export(form):
    class Full(io.BytesIO):
        def write(self, data):
            if len(data) > 50_000:
                raise OSError("no space")
            return super().write(data)

    with pytest.raises(OSError, match="no space"):
        exports.TABLES[form].write([row(text=random.Random(0).randbytes(99_999).hex())], Full(), Layout())


def sheets_of(data):
    return {sheet.title: list(sheet.iter_rows()) for sheet in openpyxl.load_workbook(io.BytesIO(data))}


@pytest.mark.parametrize("text", ["=1+1", "007", "1/2", "http://h/", " a\n b ", "<r>&</r>", "<r>", "潮🌊"])
def test_text_stays_text_in_xlsx(text):
    names, cells = sheets_of(written("xlsx", [row(text=text, pages=3)]))["rows"]
    record = {name.value: (cell.value, cell.data_type) for name, cell in zip(names, cells, strict=True)}
    assert (record["text"], record["pages"]) == ((text, "s"), (3, "n"))


def test_xlsx_goes_on_where_a_cell_or_a_sheet_is_full(monkeypatch):
    monkeypatch.setattr(sheets, "SHEET_ROWS", 3)
    text = "🌊" * 20_000 + "x" * 40_000
    book = sheets_of(written("xlsx", [row(), row(), row(text=text)]))
    assert [len(book[name]) for name in ("rows", "rows 2", "continued")] == [3, 2, 3]
    assert [cell.value for cell in book["continued"][1][:3]] == ["rows 2", 2, "text"]
    pieces = [book["rows 2"][1][6].value, *(line[3].value for line in book["continued"][1:])]
    assert "".join(pieces) == text
    assert all(len(piece.encode("utf-16-le")) <= 2 * 32_767 for piece in pieces)


def test_declared_fields_become_columns():
    declared = [Column("total", "number"), Column("lines", "json"), Column("count", "integer")]
    columns = [StepColumn("bill", one) for one in declared]
    columns.append(StepColumn("blur", Column("value", "number", repeats=True)))
    outputs = {
        "bill": {"total": 3, "lines": ["=a"], "count": "many"},
        "blur": [{"page": 1, "value": 0.5}, {"page": 2, "value": 1.0}],
    }
    rows, names = [row(outputs=outputs), row()], ["bill.total", "bill.lines", "bill.count", "blur"]
    full, empty = csv.DictReader(io.StringIO(written("csv", rows, step_columns=columns).decode()))
    assert [full[name] for name in names] == ["3", '["=a"]', "many", "[0.5,1.0]"]
    assert not any(empty[name] for name in names)
    table = pyarrow.parquet.read_table(io.BytesIO(written("parquet", rows, step_columns=columns)))
    assert [table[name][0].as_py() for name in names] == [3.0, '["=a"]', None, [0.5, 1.0]]


def test_subtitles():
    spoken = row(
        segments=[
            Segment("High <tide>\n\nis near.", start=0.5, end=59.9996),
            Segment("Go.", start=3661, end=3662.25),
        ]
    )
    assert views.srt(spoken) == (
        "1\n00:00:00,500 --> 00:01:00,000\nHigh <tide> is near.\n\n2\n01:01:01,000 --> 01:01:02,250\nGo.\n"
    )
    assert views.vtt(spoken).startswith(
        "WEBVTT\n\n00:00:00.500 --> 00:01:00.000\nHigh &lt;tide&gt; is near.\n"
    )
    assert views.srt(row(segments=[Segment("a page", page=1)])) is None


def test_the_html_view_keeps_markup_as_text():
    page = views.html_view(
        row("/<b>.txt", "# Title\n\n<script>x</script> ![a](http://h/a.png) [b](javascript:x)")
    )
    assert "<h1>Title</h1>" in page
    assert not any(markup in page for markup in ("<script>", "<img", "<b>", 'href="javascript'))


def test_the_html_view_shows_powers_outside_code():
    assert "10<sup>6</sup> <code>2&lt;sup&gt;" in views.html_view(row(text="10<sup>6</sup> `2<sup>3</sup>`"))


def test_exported_names_stay_in_their_folder_and_apart(tmp_path):
    sources = [
        "/in/a.pdf",
        "/in/a.txt",
        "/in/x.zip!/a.txt",
        "http://h/../../../up",
        "http://h/a?b",
        "http://h/a*b",
        "/in/" + "é" * 250,
    ]
    rows = [row(source, text=source) for source in sources]
    assert exports.write_folder(lambda: rows, "markdown", tmp_path / "out") == len(sources)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert all(path.is_relative_to(tmp_path / "out") for path in files)
    assert sorted(path.read_text().strip() for path in files) == sorted(sources)

    exports.write_folder(lambda: rows[:2], "markdown", tmp_path / "flat")
    assert sorted(path.name for path in (tmp_path / "flat").iterdir()) == ["a.pdf.md", "a.txt.md"]
