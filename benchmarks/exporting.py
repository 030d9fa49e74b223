"""Speed and memory of `tidemill export`, as a whole process, from a small home and one four times its size.

python -m benchmarks.exporting [--chunks 400000] [--keep FOLDER]

A document has four chunks of about 350 characters, each with 384 random numbers.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet

from benchmarks.measure import TIDEMILL, Measured, measure
from benchmarks.search_million import CHUNKS_PER_DOCUMENT, Library, fill
from tidemill.models.runtime.networks import Floats, unit_rows

TARGET_CHUNKS_PER_SECOND = 50_000
_WIDTH, _WORDS_PER_CHUNK = 384, 50


class RandomLibrary(Library):
    def __init__(self) -> None:
        self._random = np.random.default_rng(0)
        letters = list("etaoinshrdlucmfw")
        self._words = ["".join(self._random.choice(letters, 3 + at % 7)) for at in range(20_000)]

    def chunks(self, documents: int) -> tuple[list[str], Floats]:
        count = documents * CHUNKS_PER_DOCUMENT
        picks = self._random.zipf(1.2, (count, _WORDS_PER_CHUNK)) % len(self._words)
        texts = [" ".join([self._words[at] for at in chunk]) for chunk in picks.tolist()]
        return texts, unit_rows(self._random.standard_normal((count, _WIDTH), np.float32))


def export(home: Path, *options: str) -> tuple[Measured, Path]:
    file = home.with_suffix(".out")
    return measure([*TIDEMILL, "export", *options, "--output", file], {"TIDEMILL_HOME": str(home)}), file


def report(what: str, count: int, unit: str, run: Measured, target: str = "") -> None:
    speed = f"{count / run.seconds:,.0f} {unit}/s"
    print(f"{what}: {count:,} in {run.seconds:.1f} s, {speed}{target}; peak {run.peak_bytes >> 20} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chunks", type=int, default=400_000)
    parser.add_argument("--keep", type=Path, help="a folder in which the homes stay for the next run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for chunks in (options.chunks // 4, options.chunks):
            home = (options.keep or Path(scratch)) / f"home-{chunks}"
            if not home.exists():
                fill(home, RandomLibrary(), chunks)
            run, file = export(home, "--chunks", "--vectors", "--format", "parquet")
            count = pyarrow.parquet.read_metadata(file).num_rows
            target = f" (target {TARGET_CHUNKS_PER_SECOND:,}, in flat memory)"
            report("Parquet with vectors", count, "chunks", run, target)
        report("JSON Lines", count, "chunks", export(home, "--chunks")[0])
        for form in ("jsonl", "parquet"):
            report(f"Rows as {form}", count // CHUNKS_PER_DOCUMENT, "rows", export(home, "--format", form)[0])


if __name__ == "__main__":
    main()
