"""Scores `extract`, with its ready schema, on the corpus's receipts.

    python -m benchmarks.extraction CORPUS [--model NAME] [--config tidemill.toml] [--limit N] [--others]

The truth is the shop, date and total that come with the receipts. Their dates have the day first, and the
step is told so. A vendor is right if its letters and digits are the truth's, whatever their case.
"""

import argparse
import json
import re
import tempfile
from collections import Counter
from decimal import Decimal
from pathlib import Path
from typing import Any

from dateutil import parser as dates

from benchmarks.measure import TIDEMILL, measure
from tidemill.steps.extraction.printed_values import Printed
from tidemill.steps.extraction.receipts import SCHEMA
from tidemill.steps.extraction.review import unheld

_FIELDS = "vendor", "date", "total"


def true_values(row: dict[str, str]) -> dict[str, Any]:
    is_year_first = re.match(r"\d{4}\D", row["date"]) is not None
    total = re.sub(r"[^\d.-]", "", row["total"])
    return {
        "vendor": row["shop"],
        "date": dates.parse(row["date"], dayfirst=not is_year_first).date().isoformat(),
        "total": float(Decimal(total)) if total else None,
    }


def is_right(given: Any, true: Any) -> bool:
    if isinstance(given, str) and isinstance(true, str):
        given, true = (re.sub(r"[\W_]", "", one).casefold() for one in (given, true))
    return bool(given == true)


def count(row: dict[str, Any], true: dict[str, Any], counts: Counter[tuple[str, str]]) -> None:
    [entry] = row.get("extract") or [{"values": {}, "review": []}]
    absent = set(unheld(true, SCHEMA, SCHEMA, Printed(row["text"], "day-first")))
    for field in _FIELDS:
        given = entry["values"].get(field)
        end = "right" if is_right(given, true[field]) else "empty" if given is None else "wrong"
        counts[field, end] += 1
        counts[field, f"{end} and marked"] += field in entry["review"]
        counts[field, "truth found in the text"] += field not in absent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--config", type=Path, help="a settings file that lists the model")
    parser.add_argument("--limit", type=int, help="this many receipts, spread over the set")
    parser.add_argument("--others", action="store_true", help="the receipts that --limit leaves out, instead")
    arguments = parser.parse_args()
    folder = arguments.corpus.resolve() / "receipts"
    rows = list(map(json.loads, (folder / "truth.jsonl").read_text("utf-8").splitlines()))
    wanted = min(arguments.limit or len(rows), len(rows))
    spread = {at * len(rows) // wanted for at in range(wanted)}
    truth = {
        row["file"]: true_values(row) for at, row in enumerate(rows) if (at in spread) != arguments.others
    }
    command = [*TIDEMILL, "ingest", *(folder / "files" / name for name in truth), "--steps", "extract"]
    command += ["--model", f"extract={arguments.model}", "--set", "extract.schema=receipt"]
    command += ["--set", "extract.dates=day-first", "--set", "extract.max_tokens=200"]
    command += ["--config", arguments.config] if arguments.config else []
    with tempfile.TemporaryDirectory() as home:
        seconds = measure(command, {"TIDEMILL_HOME": home}, allowed=(0, 1)).seconds
        exported = measure([*TIDEMILL, "export"], {"TIDEMILL_HOME": home}).output
    found = list(map(json.loads, exported.splitlines()))
    counts: Counter[tuple[str, str]] = Counter()
    for row in found:
        count(row, truth[Path(row["source"]).name], counts)
    entries = [entry for row in found for entry in row.get("extract", ())]
    models = ", ".join(sorted({entry["usage"]["model"] for entry in entries}))
    print(f"{len(entries)} of {len(found)} receipts were filled by {models}, in {seconds:.0f} s with OCR.")
    print(f"{sum(bool(entry['same_as']) for entry in entries)} were flagged as repeats; the set has none.\n")
    columns = "right", "wrong", "empty", "wrong and marked", "right and marked", "truth found in the text"
    print(f"| field | accuracy | {' | '.join(columns)} |\n" + "| --- " * (len(columns) + 2) + "|")
    for field in _FIELDS:
        cells = " | ".join(str(counts[field, column]) for column in columns)
        print(f"| {field} | {counts[field, 'right'] / len(found):.2f} | {cells} |")


if __name__ == "__main__":
    main()
