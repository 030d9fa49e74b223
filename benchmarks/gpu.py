"""Each GPU target, from files to stored rows, with no corpus and no network.

    python -m benchmarks.gpu [WORK...] [--device cuda:0] [--scale 1] [--rivals build/rivals] [--random]

The files are generated. A model that is not in the cache is replaced by its architecture with random weights.
For each work, `tidemill worker` is warmed by one job and then timed on another, from submission to the last
stored row. Some of those rows are compared with the CPU's. Daft follows, where it is installed and while
there is time. `--device torch-cpu --scale 0` tries the command itself, on a few files with no GPU.
"""

import argparse
import os
import pkgutil
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

from benchmarks import gpu_inputs
from benchmarks.measure import TIDEMILL
from benchmarks.scores import file_f1
from tidemill import Tidemill
from tidemill.errors import TidemillError
from tidemill.models.hub import fetch, pin
from tidemill.pipeline.queues import live_workers
from tidemill.store.store import Store

_SECONDS = 570
_WARMING_SECONDS, _TIMED_SECONDS, _RIVAL_SECONDS = 120, 40, 60
_CHECKED_FILES = 8
_ROUTINE = re.compile(r"\s*$|Starting |worker: Warm shutdown")
_OFFLINE = {"HF_HUB_OFFLINE": "1", "DO_NOT_TRACK": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}


def _cosine(step: str, ours: Any, theirs: Any) -> float:
    pairs = zip(ours.entries(step), theirs.entries(step), strict=True)
    return min(float(np.dot(one["vector"], other["vector"])) for one, other in pairs)


def _same_text(ours: Any, theirs: Any) -> float:
    return file_f1(theirs.text, ours.text) if theirs.text else 0


def _label_score(ours: Any, theirs: Any) -> float:
    """How near our score for the CPU's best label is to its own. Near ties may change places."""
    best = theirs.labels[0]
    score = next((label.score for label in ours.labels if label.name == best.name), 0)
    return float(min(score, best.score) / max(score, best.score))


class Work(NamedTuple):
    steps: str
    model: str | None
    # The function of `gpu_models` that stands in for it.
    stand_in: str
    make: Callable[[Path, int], None]
    unit: str
    target: int
    # How alike two rows are, what that is called, and the least that its mean may be.
    likeness: Callable[[Any, Any], float]
    measure: str
    least: float
    daft: str | None = None
    units_per_file: int = 1


_MINILM, _SIGLIP = "sentence-transformers/all-MiniLM-L6-v2", "google/siglip-base-patch16-224"
# fmt: off
WORKS = {
    "labels": Work("label", "timm/resnet18.a1_in1k", "resnet", gpu_inputs.photo, "images", 8000,
                   _label_score, "ratio of top scores", 0.8, "daft_labels.py"),
    "vectors": Work("embed-image", _SIGLIP, "siglip", gpu_inputs.photo, "images", 6000,
                    partial(_cosine, "embed-image"), "cosine", 0.99, "daft_vectors.py"),
    "speech": Work("transcribe", "openai/whisper-base", "whisper", gpu_inputs.clip, "clips", 400,
                   _same_text, "word F1", 0.95, "daft_speech.py"),
    "pdfs": Work("parse,embed-text", _MINILM, "minilm", gpu_inputs.pdf, "pages", 2000,
                 partial(_cosine, "embed-text"), "cosine", 0.99, "daft_pdfs.py", gpu_inputs.PDF_PAGES),
    "scans": Work("ocr", None, "", gpu_inputs.scan, "pages", 60, _same_text, "word F1", 0.98),
}
# fmt: on


class Run:
    """One work, in a folder of its own."""

    def __init__(self, name: str, folder: Path, arguments: argparse.Namespace) -> None:
        self.name, self.work, self.folder, self.arguments = name, WORKS[name], folder, arguments
        # Ten seconds' worth at the target.
        self.count = max(round(10 * arguments.scale * self.work.target / self.work.units_per_file), 2)
        self.is_random = bool(self.work.model) and (arguments.random or not _is_cached(self.work.model))
        self.model = str(folder / "model") if self.is_random else self.work.model
        self.rate = 0.0

    def measure(self, pool: ProcessPoolExecutor) -> bool:
        """Whether every file was done, and as the CPU does it."""
        work = self.work
        weights = "RANDOM weights" if self.is_random else "real weights"
        print(f"\n{self.name}: {work.model or 'PP-OCRv6 small'}, {weights}, on {self.arguments.device}")
        built = pool.submit(_build, work.stand_in, self.folder / "model") if self.is_random else None
        warming = self._files(pool, "warming", range(self.count, self.count + max(self.count // 8, 2)))
        files = self._files(pool, "files", range(self.count))
        if built:
            built.result()
        with self._mill("home") as mill, self._worker(mill):
            self._ingest(mill, [warming], _WARMING_SECONDS)
            with _watching_gpu(self.arguments.device):
                started = time.perf_counter()
                job, progress = self._ingest(mill, [files], _TIMED_SECONDS)
                seconds = time.perf_counter() - started
            self.rate = progress.done * work.units_per_file / seconds
            print(f"  {self.rate:,.1f} {work.unit}/s (target {work.target:,})", end="")
            print(f": {progress.done:,} of {self.count:,} files in {seconds:.1f} s, {progress.failed} failed")
            _explain(mill, job, seconds, max(progress.done, 1) * work.units_per_file)
            rows = list(islice(job.results(vectors=True, status="done"), _CHECKED_FILES))
        shutil.rmtree(warming)
        return bool(rows) and self._agrees(rows) and not progress.failed

    def beside_daft(self, pool: ProcessPoolExecutor, deadline: float) -> str:
        python = self.arguments.rivals / "bin/python" if self.arguments.rivals.exists() else sys.executable
        if not self.work.daft:
            return "there is no Daft program for this work"
        if subprocess.run([python, "-c", "import daft"], capture_output=True).returncode:
            return "Daft is not installed"
        if deadline - time.monotonic() < _RIVAL_SECONDS:
            return "no time is left; name this work alone"
        count = max(self.count // 4, 2)
        files = self._files(pool, "rival", range(count))
        script = Path(__file__).parent / "rivals" / self.work.daft
        model = {"RIVAL_MODEL": str(self.model)} if self.is_random else {}
        loaded, rows = self.folder / "loaded", self.folder / "rival.jsonl"
        command, environment = (
            [python, script, files, rows],
            os.environ | model | {"RIVAL_LOADED": str(loaded)},
        )
        try:
            ended = subprocess.run(
                command, env=environment, capture_output=True, text=True, timeout=_RIVAL_SECONDS
            )
        except subprocess.TimeoutExpired:
            return f"it had not ended after {_RIVAL_SECONDS} s"
        if ended.returncode:
            return f"it failed: {ended.stderr.strip()[-300:]}"
        # From when its model was loaded, which counts the files that it had decoded by then in its favour.
        rate = count * self.work.units_per_file / (rows.stat().st_mtime - loaded.stat().st_mtime)
        return (
            f"{rate:,.1f} {self.work.unit}/s, so Tidemill is {self.rate / rate:.1f} times as fast (target 2)"
        )

    def _files(self, pool: ProcessPoolExecutor, name: str, numbers: range) -> Path:
        (folder := self.folder / name).mkdir(parents=True)
        list(pool.map(partial(self.work.make, folder), numbers, chunksize=16))
        return folder

    @contextmanager
    def _mill(self, name: str) -> Iterator[Tidemill]:
        """Any workers that it starts for itself use the CPU. Random weights stay out of the usual cache."""
        cache = {"TIDEMILL_CACHE": str(self.folder / "cache")} if self.is_random else {}
        with patch.dict(os.environ, cache, TIDEMILL_DEVICE="cpu"), Tidemill(self.folder / name) as mill:
            yield mill

    @contextmanager
    def _worker(self, mill: Tidemill) -> Iterator[None]:
        command = [*TIDEMILL, "worker", "--device", self.arguments.device]
        with tempfile.TemporaryFile("w+") as log:
            worker = subprocess.Popen(command, env=os.environ | mill.settings.environment(), stderr=log)
            try:
                # Or the client would start workers of its own.
                while len(_workers(mill)) < 2:
                    if worker.poll() is not None:
                        raise RuntimeError("its workers did not start")
                    time.sleep(0.2)
                yield
            finally:
                worker.terminate()
                with suppress(subprocess.TimeoutExpired):
                    worker.wait(10)
                worker.kill()
                # A shortcut that has fallen back says so here.
                log.seek(0)
                for line in [line for line in log if not _ROUTINE.match(line)][-12:]:
                    print(f"  log: {line.strip()[:200]}")

    def _ingest(self, mill: Tidemill, sources: Sequence[Any], seconds: float) -> tuple[Any, Any]:
        steps = self.work.steps.split(",")
        job = mill.ingest(*sources, steps=steps, models={steps[-1]: self.model} if self.model else {})
        try:
            return job, job.wait(seconds)
        except TimeoutError:
            progress = job.progress()
            job.cancel()
            return job, progress

    def _agrees(self, rows: list[Any]) -> bool:
        with self._mill("cpu") as mill:
            job, _ = self._ingest(mill, [row.source for row in rows], _WARMING_SECONDS)
            on_cpu = {row.source: row for row in job.results(vectors=True, status="done")}
        likeness = mean(
            self.work.likeness(row, on_cpu[row.source]) if row.source in on_cpu else 0 for row in rows
        )
        agrees = likeness >= self.work.least
        verdict = f"{'at least' if agrees else 'WRONG: below'} {self.work.least}"
        print(f"  against the CPU, on {len(rows)} files: {self.work.measure} {likeness:.4f} ({verdict})")
        return agrees


@contextmanager
def _watching_gpu(device: str) -> Iterator[None]:
    if not device.startswith("cuda"):
        yield
        return
    query = ["--query-gpu=utilization.gpu,memory.used", "--format=csv,noheader,nounits", "--loop-ms=250"]
    watcher = subprocess.Popen(["nvidia-smi", *query], stdout=subprocess.PIPE, text=True)
    try:
        yield
    finally:
        watcher.terminate()
    if samples := re.findall(r"(\d+), (\d+)\n", watcher.communicate()[0]):
        busy, memory = np.array(samples, float).T
        print(f"  nvidia-smi: kernels ran {busy.mean():.0f}% of the time, in up to {memory.max():,.0f} MiB")


def _explain(mill: Tidemill, job: Any, seconds: float, units: int) -> None:
    timings = job.timings()
    stages = ", ".join(f"{one.step} {one.stage} {1000 * one.seconds / units:.3f}" for one in timings)
    print(f"  ms for each, summed over processes: {stages}")
    busy = sum(one.seconds for one in timings if one.stage == "infer") / seconds
    found = next(worker.abilities for worker in _workers(mill) if worker.offer.device != "cpu")
    print(f"  the device's worker was busy {busy:.0%} of the time, and found {found}")


def _workers(mill: Tidemill) -> list[Any]:
    store = Store(mill.settings)
    try:
        with store.read() as tx:
            return live_workers(tx)
    finally:
        store.close()


def _is_cached(name: Any) -> bool:
    try:
        return any(fetch(pin(name)).glob("*.safetensors"))
    except TidemillError:
        return False


def _build(stand_in: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    pkgutil.resolve_name(f"benchmarks.gpu_models:{stand_in}")(folder)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("works", nargs="*", metavar="WORK", help=f"of {', '.join(WORKS)}")
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--scale", type=float, default=1, help="of the number of files")
    parser.add_argument("--rivals", type=Path, default=Path("build/rivals"), help="an environment with Daft")
    parser.add_argument("--random", action="store_true", help="random weights even for a cached model")
    arguments = parser.parse_args()
    if unknown := set(arguments.works) - set(WORKS):
        parser.error(f"There is no work {unknown.pop()}. Choose from {', '.join(WORKS)}.")
    # A database or a broker that is set up for real work is left alone.
    os.environ.update(_OFFLINE | {f"TIDEMILL_{name}_URL": "" for name in ("DATABASE", "BROKER", "STORAGE")})
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    deadline, is_right, runs = time.monotonic() + _SECONDS, True, []
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(mp_context=get_context("spawn")) as pool,
    ):
        for name in arguments.works or WORKS:
            if deadline - time.monotonic() < 2 * _TIMED_SECONDS:
                print(f"\n{name}: no time is left; name this work alone")
                continue
            runs.append(Run(name, Path(scratch, name), arguments))
            try:
                is_right &= runs[-1].measure(pool)
            except (TidemillError, RuntimeError) as error:
                print(f"  FAILED: {error}")
                is_right = False
        for run in (run for run in runs if run.rate):
            print(f"\n{run.name} on Daft: {run.beside_daft(pool, deadline)}")
    sys.exit(not is_right)


if __name__ == "__main__":
    main()
