"""Tesseract over a folder, a one-thread process to a core: `python tesseract_ocr.py FOLDER OUT.jsonl`."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def row(path: Path) -> str:
    one_thread = os.environ | {"OMP_THREAD_LIMIT": "1"}
    read = subprocess.run(
        ["tesseract", path, "-"], env=one_thread, capture_output=True, text=True, check=True
    )
    return json.dumps({"file": path.name, "text": read.stdout}) + "\n"


if __name__ == "__main__":
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        Path(sys.argv[2]).write_text("".join(pool.map(row, sorted(Path(sys.argv[1]).iterdir()))))
