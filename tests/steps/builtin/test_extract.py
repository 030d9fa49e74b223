"""The steps that ask a generative model, against a staged server."""

import csv
import io
import json
import re

import openpyxl
import pytest
from PIL import Image
from reportlab.pdfgen.canvas import Canvas

from harness.chat_server import CUT_OFF, PAST_CONTEXT, ChatServer, images_of, text_of
from tidemill.client.remote import Remote
from tidemill.errors import UsageError

RECEIPT = {"steps": ["parse", "extract"], "params": {"extract.schema": "receipt"}}
ORDER = {
    "type": "object",
    "properties": {"buyer": {"type": "string"}, "lines": {"type": "array", "items": {"type": "integer"}}},
    "required": ["buyer"],
}


@pytest.fixture
def server():
    with ChatServer() as running:
        yield running


@pytest.fixture
def opened(server, open_service):
    def open(site, context=2048):
        server.register(site.home, context=context, inputs=["text", "image"])
        return open_service(site)

    return open


def read_receipt(body):
    vendor, total = re.search(r"From (.+), 5 March 2026, total (\S+)", text_of(body)).groups()
    rest = {"tax": 9.99, "currency": None, "number": None}
    return json.dumps({"vendor": vendor, "date": "2026-03-05", "total": float(total)} | rest)


def table(mill, format):
    mill.export().write(file := io.BytesIO(), format)
    if format == "csv":
        return list(csv.DictReader(io.StringIO(file.getvalue().decode())))
    head, *lines = openpyxl.load_workbook(file).active.values
    return [dict(zip(head, line, strict=True)) for line in lines]


def test_receipts_become_columns_and_repeats_are_flagged(site, opened, server):
    service, server.reply = opened(site), read_receipt
    mill = service.mill
    inbox = site.write({"a.txt": "From Ropes Ltd, 5 March 2026, total 12.50"})
    [entry] = service.ingest(inbox, **RECEIPT)["a.txt"].outputs["extract"]
    assert (entry["values"]["total"], entry["review"], entry["same_as"]) == (12.5, ["tax"], [])
    cursor = mill.export().cursor

    site.write(
        {"b.txt": "Copy. From ROPES, 5 March 2026, total 12.5", "c.txt": "From =1+1, 5 March 2026, total 3"}
    )
    service.ingest(inbox, **RECEIPT)
    first, second = str(inbox / "a.txt"), str(inbox / "b.txt")
    changed = {row.source: row.outputs["extract"][0]["same_as"] for row in mill.export(since=cursor)}
    assert (changed[first], changed[second]) == ([second], [first])
    lines = {line["source"][-5:]: line for line in table(mill, "csv")}
    assert json.loads(lines["a.txt"]["extract.same_as"]) == [second]
    assert lines["c.txt"]["extract.vendor"] == "'=1+1"
    assert sorted(line["extract.total"] for line in table(mill, "xlsx")) == [3, 12.5, 12.5]

    other = mill.for_tenant("other")
    other.ingest(first, **RECEIPT)
    service.run()
    assert other.repeated_invoices() == [] and other.result(first).outputs["extract"][0]["same_as"] == []
    with Remote(service.url, mill.create_key()[1]) as remote:
        [repeat] = remote.repeated_invoices()
    assert (repeat.date, repeat.total, repeat.sources) == ("2026-03-05", 12.5, [first, second])
    assert len(server.requests) == 3

    cursor = mill.export().cursor
    mill.forget(second)
    assert first in [record.source for record in mill.export(since=cursor)]
    assert mill.repeated_invoices() == [] and mill.check() == []


def test_a_schema_counts_by_its_content_and_a_server_opens_no_path(embedded, opened, server, tmp_path):
    service, server.reply = opened(embedded), '```json\n{"buyer": "Ropes", "lines": null}\n```'
    inbox = embedded.write({"a.txt": "For Ropes"})
    for name, schema, calls in (("one", ORDER, 1), ("two", ORDER, 1), ("two", ORDER | {"title": "New"}, 2)):
        (path := tmp_path / name).write_text(json.dumps(schema))
        row = service.ingest(inbox, steps=["extract"], params={"extract.schema": str(path)})["a.txt"]
        assert (row.outputs["extract"][0]["values"], len(server.requests)) == ({"buyer": "Ropes"}, calls)

    job = {"texts": ["For Ropes"], "steps": ["extract"]}
    for schema in (str(path), {"$ref": path.as_uri()}):
        answer = service.api.call("POST", "/jobs", 409, json=job | {"params": {"extract.schema": schema}})
        assert b"over HTTP" in answer.data or b"outside it" in answer.data
    [item] = service.done(**job, params={"extract.schema": ORDER})
    assert "Ropes" in json.dumps(item["extract"]) and len(server.requests) == 2
    with pytest.raises(UsageError, match="needs a schema"):
        service.mill.ingest(inbox, steps=["extract"])


def test_a_wrong_answer_is_asked_for_again_and_a_cut_one_is_not_kept(embedded, opened, server):
    service = opened(embedded)

    def reply(body):
        if "mended" in text_of(body) and len(body["messages"]) > 1:
            return '{"buyer": "mended"}'
        return CUT_OFF if "endless" in text_of(body) else '{"buyer": 7}'

    server.reply = reply
    inbox = embedded.write({f"{name}.txt": name for name in ("mended", "stubborn", "endless")})
    rows = service.ingest(inbox, steps=["extract"], params={"extract.schema": ORDER})
    assert rows["mended.txt"].outputs["extract"][0]["values"] == {"buyer": "mended"}
    for name, cause in (("stubborn.txt", "does not fit the schema: buyer"), ("endless.txt", "cut off")):
        assert rows[name].status == "failed" and cause in rows[name].error.message
        assert "extract" not in rows[name].outputs


def test_all_of_a_long_text_and_each_page_are_extracted(embedded, opened, server):
    def reply(body):
        buyer = {"buyer": "Ropes"} if "For Ropes" in text_of(body) else {}
        return json.dumps(buyer | {"lines": [int(one) for one in re.findall(r"Line (\d+)", text_of(body))]})

    service, server.reply = opened(embedded), reply
    text = "\n\n".join([*(f"Line {at} of the order." for at in range(400)), "For Ropes"])
    rows = service.ingest(
        embedded.write({"a.txt": text}), steps=["extract"], params={"extract.schema": ORDER}
    )
    [entry] = rows["a.txt"].outputs["extract"]
    assert (entry["values"], entry["review"]) == ({"lines": list(range(400)), "buyer": "Ropes"}, [])

    canvas = Canvas(str(pdf := embedded.inbox / "b.pdf"))
    for page in (1, 2):
        canvas.drawString(72, 700, f"For Ropes we have noted Line {page}0 of the order")
        canvas.showPage()
    canvas.save()
    params = {"extract.schema": ORDER, "extract.per": "page"}
    entries = service.ingest(pdf, steps=["parse", "extract"], params=params)["b.pdf"].outputs["extract"]
    assert [(one["page"], one["values"]["lines"]) for one in entries] == [(1, [10]), (2, [20])]
    lines = [line for line in table(service.mill, "xlsx") if line["source"] == str(pdf)]
    assert [(line["extract.page"], line["extract.lines"]) for line in lines] == [(1, "[10]"), (2, "[20]")]


def count_facts(body):
    """Says how many facts it was told of, so that a summary shows whether any was dropped."""
    told = sum(map(int, re.findall(r"(\d+) facts", text_of(body)))) + text_of(body).count("Fact ")
    return f"There are {told} facts. " + "It goes on. " * 12


def test_a_summary_covers_all_of_a_long_text_and_an_edit_redoes_little(embedded, opened, server):
    service, server.reply = opened(embedded, context=1024), count_facts
    facts = [f"Fact {at} is that the tide came in and went out again." for at in range(900)]

    def summary(**params):
        server.requests.clear()
        inbox = embedded.write({"a.txt": "\n\n".join(facts)})
        [entry] = service.ingest(inbox, steps=["summarize"], params=params)["a.txt"].outputs["summarize"]
        return int(entry["text"].split()[2]), len(server.requests)

    assert service.mill.forecast(embedded.write({"a.txt": "\n\n".join(facts)}), steps=["summarize"]).new == 1
    told, calls = summary()
    assert told == 900 and calls > 30
    facts.insert(5, "Fact new is that it rained.")
    told, again = summary()
    assert told == 901 and again < calls / 3
    assert summary(**{"summarize.words": 20})[1] < again


def test_a_summary_survives_a_smaller_context_and_is_partial_if_cut_off(embedded, opened, server):
    def reply(body):
        text = text_of(body)
        return CUT_OFF if "endless" in text else PAST_CONTEXT if len(text) > 1500 else count_facts(body)

    service, server.reply = opened(embedded), reply
    inbox = embedded.write({"a.txt": "Fact one is short. " * 150, "b.txt": "endless"})
    rows = service.ingest(inbox, steps=["summarize"])
    assert rows["a.txt"].status == "done" and "150 facts" in rows["a.txt"].outputs["summarize"][0]["text"]
    assert rows["b.txt"].error.code == "partial" and "cut off" in rows["b.txt"].error.message


def test_captions_stand_apart_from_the_text_unless_asked(embedded, opened, server):
    service, server.reply = opened(embedded), "A teal square."
    Image.new("RGB", (3000, 2000), "teal").save(path := embedded.inbox / "a.png")
    server.stage(CUT_OFF)
    row = service.ingest(path, steps=["caption"])["a.png"]
    assert (row.status, row.text, row.outputs["caption"][0]["text"]) == ("done", "", "A teal square.")
    assert Image.open(io.BytesIO(images_of(server.requests[0])[0])).width == 1024
    assert table(service.mill, "csv")[0]["caption.text"] == "A teal square."
    row = service.ingest(path, steps=["caption"], params={"caption.as_text": True})["a.png"]
    assert [hit.source for hit in service.mill.search("square")] == [row.source]
