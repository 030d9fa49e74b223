"""Times the features through the command line, Python and HTTP, on one file and on many.

    python -m benchmarks.interfaces FOLDER [small] [many] [large] [long]

FOLDER is the one that benchmarks.throughput fills. The other inputs are generated, and not tuned on.
"""

import functools
import itertools
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import numpy as np
import soundfile
import soxr
from PIL import Image
from reportlab.pdfgen.canvas import Canvas

from benchmarks.measure import TIDEMILL, measure
from benchmarks.throughput import make_files
from tidemill import Tidemill
from tidemill.client.remote import Remote

_numbers = itertools.count()


def seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def command(home: Path, *arguments: object) -> Callable[[], object]:
    return functools.partial(measure, [*TIDEMILL, *map(str, arguments)], {"TIDEMILL_HOME": str(home)})


@contextmanager
def serving(home: Path) -> Iterator[Remote]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = os.environ | {"TIDEMILL_HOME": str(home)}
    with subprocess.Popen(
        [*TIDEMILL, "serve", "--port", str(port)], env=environment, stderr=subprocess.DEVNULL
    ) as server:
        try:
            while server.poll() is None and socket.socket().connect_ex(("127.0.0.1", port)):
                time.sleep(0.1)
            with Remote(f"http://127.0.0.1:{port}") as remote:
                yield remote
        finally:
            server.terminate()


def small(scratch: Path, _: Path) -> None:
    """One new text file on running workers, less the time that its model took."""
    home, steps = scratch / "home", ["parse", "embed-text"]

    def note() -> Path:
        path = scratch / f"{(number := next(_numbers))}.txt"
        path.write_text(f"The wheel was greased on day {number}.")
        time.sleep(0.05)
        return path

    with Tidemill(home) as mill, serving(home) as remote:
        mill.ingest(note(), steps=steps).wait()
        faces: dict[str, Callable[[Path], object]] = {
            "Python": lambda path: mill.ingest(path, steps=steps).wait(),
            "HTTP": lambda path: remote.ingest(path, steps=steps).wait(),
            "command": lambda path: command(home, "ingest", path, "--steps", ",".join(steps))(),
        }
        for face, ingest in faces.items():
            overheads = []
            for _ in range(11):
                whole = seconds(functools.partial(ingest, note()))
                timings = mill.job(mill.jobs(1)[-1].job).timings()
                overheads.append(whole - sum(one.seconds for one in timings if one.stage == "infer"))
            print(f"one small file, {face}: {1000 * median(overheads):.0f} ms")


def many(scratch: Path, folder: Path) -> None:
    home = scratch / "home"
    command(home, "ingest", *make_files(folder, 100_000), "--steps", "parse")()
    arguments = {
        "status": ["status"],
        "search": ["search", "sack 4321 of grain"],
        "export": ["export"],
        "export to Parquet": ["export", "--format", "parquet", "--output", scratch / "rows.parquet"],
        "reindex, unchanged": ["reindex"],
        "duplicates": ["duplicates"],
        "check": ["check"],
    }
    times = {name: {"command": seconds(command(home, *given))} for name, given in arguments.items()}
    with Tidemill(home) as mill, serving(home) as remote:
        for face, client in (("Python", mill), ("HTTP", remote)):
            client.search("warm")
            times["status"][face] = seconds(client.jobs)
            times["search"][face] = seconds(functools.partial(client.search, "sack 4321 of grain"))
            times["export"][face] = seconds(lambda client=client: deque(client.results(), 0))
    for name, by_face in times.items():
        print(
            f"100,000 items, {name}: {', '.join(f'{face} {taken:.3f} s' for face, taken in by_face.items())}"
        )


def large(scratch: Path, _: Path) -> None:
    photos, book = scratch / "photos", scratch / "book.pdf"
    photos.mkdir()
    random = np.random.default_rng(1)
    for number in range(20):
        blobs = Image.fromarray(random.integers(0, 256, (40, 60, 3), np.uint8))
        blobs.resize((6000, 4000), Image.Resampling.BICUBIC).save(photos / f"{number}.jpg", quality=92)
    canvas = Canvas(str(book))
    for page in range(3000):
        for line in range(40):
            canvas.drawString(
                72,
                770 - 16 * line,
                f"On day {page} the mill ground sack {line} at {random.integers(24)} o'clock.",
            )
        canvas.showPage()
    canvas.save()
    for name, arguments in {
        "20 photos of 24 megapixels, default steps": [photos],
        "one PDF of 3,000 pages, parse": [book, "--steps", "parse"],
    }.items():
        run = command(scratch / f"home-{next(_numbers)}", "ingest", *arguments)()
        print(f"{name}: {run.seconds:.1f} s, peak {run.peak_bytes / 2**30:.1f} GiB")


def long(scratch: Path, _: Path) -> None:
    """A recording of a quiet room, in which the spoken example is heard every ten minutes."""
    clip, rate = soundfile.read(
        Path(__file__).parents[1] / "examples/files/harbour-notice.opus", dtype="float32"
    )
    stretch = np.zeros(600 * 16000, np.float32)
    spoken = soxr.resample(clip, rate, 16000)
    stretch[: len(spoken)] = spoken
    for hours in (1, 10):
        path, home = scratch / f"{hours}.flac", scratch / f"home-{hours}"
        with soundfile.SoundFile(path, "w", 16000, 1) as file:
            for number in range(6 * hours):
                file.write(np.roll(stretch, 16000 * 7 * number) * (1 - number / 200))
        run = command(home, "ingest", path, "--steps", "transcribe")()
        with Tidemill(home) as mill:
            heard = mill.result(path).text.lower().count("high tide")
        print(
            f"{hours} h: {run.seconds:.1f} s, {run.peak_bytes / 2**30:.1f} GiB, heard {heard} of {6 * hours}"
        )


def main(folder: str, *names: str) -> None:
    for part in (small, many, large, long):
        if not names or part.__name__ in names:
            with tempfile.TemporaryDirectory() as scratch:
                part(Path(scratch), Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
