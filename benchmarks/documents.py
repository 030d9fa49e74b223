"""Reads a folder of PDFs as they are and as scans, and times `parse` beside pymupdf4llm.

    python -m benchmarks.documents FILES OUT [--scans] [--rivals build/rivals]

OUT gets the rows for scoring: pdfs.jsonl, scans.jsonl and rival.jsonl.
"""

import argparse
import json
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.inputs import scan_pdfs
from benchmarks.measure import TIDEMILL, Measured, measure

_RIVAL = Path(__file__).parent / "rivals" / "pymupdf4llm_parse.py"
_ROUNDS = 3


def ingest(files: Path, steps: str, rows: Path | None = None) -> Measured:
    with tempfile.TemporaryDirectory() as home:
        measured = measure(
            [*TIDEMILL, "ingest", files, "--steps", steps], {"TIDEMILL_HOME": home}, allowed=(0, 1)
        )
        if rows:
            rows.write_bytes(measure([*TIDEMILL, "export"], {"TIDEMILL_HOME": home}).output)
    return measured


def race(files: Path, environment: Path, rows: Path) -> None:
    ours, theirs = [], []
    for _ in range(_ROUNDS):
        ours.append(ingest(files, "parse").seconds)
        theirs.append(
            measure([environment / "bin/python", _RIVAL, files, rows], {"DO_NOT_TRACK": "1"}).seconds
        )
    found = map(json.loads, rows.read_text().splitlines())
    rows.write_text("".join(f"{json.dumps(row | {'source': row['file']})}\n" for row in found))
    ratios = sorted(b / a for a, b in zip(ours, theirs, strict=True))
    print(
        f"parse {median(ours):.1f} s, pymupdf4llm {median(theirs):.1f} s: "
        f"{median(ratios):.1f}× ({ratios[0]:.1f} to {ratios[-1]:.1f})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--scans", action="store_true", help="also read them as scans with skew and noise")
    parser.add_argument("--rivals", type=Path, help="the rivals' environment")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    ingest(options.files, "parse,ocr", options.out / "pdfs.jsonl")
    if options.scans:
        with tempfile.TemporaryDirectory() as scratch:
            scan_pdfs(options.files, Path(scratch, "scans"), is_worn=True)
            ingest(Path(scratch, "scans"), "parse,ocr", options.out / "scans.jsonl")
    if options.rivals:
        race(options.files, options.rivals, options.out / "rival.jsonl")


if __name__ == "__main__":
    main()
