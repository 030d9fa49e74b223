"""Checks that small files, each once misread, now give the text that a person sees.

    python -m benchmarks.cases FOLDER

FOLDER holds files/ and cases.json, a list of {"file", "must", "must_not"}. A file's text is joined with that
of its members, and each run of white space becomes one space. It must hold every string of `must` and none of
`must_not`.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path


def exported_rows(files: list[Path]) -> list[dict]:
    with tempfile.TemporaryDirectory() as home:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("TIDEMILL_")}
        environment["TIDEMILL_HOME"] = home
        tidemill = [sys.executable, "-m", "tidemill"]
        # It exits with 1 if a file fails, which is for the cases to judge.
        ingest = [*tidemill, "ingest", *map(str, files), "--steps", "parse,ocr,transcribe"]
        if subprocess.run(ingest, env=environment, stdout=sys.stderr).returncode not in (0, 1):
            sys.exit("The ingest could not run.")
        lines = subprocess.check_output([*tidemill, "export", "--format", "jsonl"], env=environment)
    return [json.loads(line) for line in lines.splitlines()]


def faults(case: dict, rows: list[dict]) -> list[str]:
    text = " ".join(" ".join(row["text"] or "" for row in rows).split())
    found = [f"lacks {wanted!r}" for wanted in case["must"] if wanted not in text]
    found += [f"holds {unwanted!r}" for unwanted in case["must_not"] if unwanted in text]
    if found:
        found += [f"{row['status']}: {row['error']['message']}" for row in rows if row["error"]]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", default=[""], metavar="NAME", help="files whose names start so")
    options = parser.parse_args()
    listed = json.loads((options.folder / "cases.json").read_text("utf-8"))
    cases = {
        (options.folder / "files" / case["file"]).resolve(): case
        for case in listed
        if case["file"].startswith(tuple(options.only))
    }
    rows = exported_rows(list(cases))
    right = 0
    for path, case in cases.items():
        own = [row for row in rows if f"{row['source']}!/".startswith(f"{path}!/")]
        if found := faults(case, own):
            print(f"{case['file']}: {'; '.join(found)}")
        right += not found
    print(f"{right} of {len(cases)} cases are right.")
    sys.exit(right < len(cases))


if __name__ == "__main__":
    main()
