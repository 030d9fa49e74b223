"""The default models on real workers."""

import json
from pathlib import Path

from fixtures.documents import scanned_pdf

EXAMPLES = Path(__file__).parents[2] / "examples/files"


def test_the_examples_become_rows_that_can_be_searched_and_exported(embedded):
    summary = embedded.ingest(EXAMPLES, steps=None)
    rows = list(embedded.rows("--vectors").values())
    assert summary["done"] == len(rows) >= 4
    by_kind = {row["kind"]: row for row in rows}
    assert "high tide" in by_kind["audio"]["text"].lower()
    assert by_kind["audio"]["segments"][0]["end"] > by_kind["audio"]["segments"][0]["start"]
    assert len(by_kind["document"]["embed-text"][0]["vector"]) == 384
    assert len(by_kind["image"]["embed-image"][0]["vector"]) == 768
    assert by_kind["image"]["labels"][0]["score"] >= by_kind["image"]["labels"][-1]["score"]
    assert embedded.run("show", by_kind["image"]["source"], "--artifact", "thumbnail").stdout

    # No word of it is in any file.
    assert "tide" in embedded.json("search", "¿a qué hora es la marea alta?")[0]["snippet"].lower()
    assert " --> " in embedded.run("export", "--format", "srt").stdout.decode()
    embedded.run("export", "--format", "markdown", "--output", "pages")
    assert len(list((embedded.folder / "pages").rglob("*.md"))) == sum(bool(row["text"]) for row in rows)

    again = embedded.ingest(EXAMPLES, steps=None, env={"TIDEMILL_OWN_WORKERS": "0"}, timeout=60)
    assert again["reused"] == len(rows)
    assert list(embedded.rows("--vectors").values()) == rows


def test_the_scanned_pages_of_one_pdf_fan_out_over_batches_and_join_in_order(embedded):
    pages = [f"Ledger page {number} lists sack {7000 + number} of barley" for number in range(1, 21)]
    scanned_pdf(embedded.inbox / "ledger.pdf", pages)
    job = embedded.ingest(embedded.inbox, steps="ocr")["job"]
    row = embedded.rows()["ledger.pdf"]
    assert [
        (segment["page"], str(7000 + segment["page"]) in segment["text"]) for segment in row["segments"]
    ] == [(number, True) for number in range(1, 21)]
    timings = json.loads(embedded.run("status", job, "--json").stdout)["timings"]
    assert next(one["batches"] for one in timings if (one["step"], one["stage"]) == ("ocr", "infer")) >= 3
    assert next(one["batches"] for one in timings if (one["step"], one["stage"]) == ("ocr", "load")) == 1
