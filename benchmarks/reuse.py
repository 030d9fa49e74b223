"""Verified reuse: never wrong, seldom missed, and cheap.

python -m benchmarks.reuse CORPUS [wrong] [copies] [overhead] [stream] [parts] [similar] [--seed N]

Costs are processor seconds of the real stages, run in one process with one thread for the model.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from itertools import combinations, permutations
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import soundfile
from PIL import Image, ImageEnhance
from sqlalchemy import select

from tests.fixtures.documents import drawn_pdf, paste, scan_of, text_pdf
from tests.fixtures.invoices import CHANGES, Style, any_copying, encoded, invoice
from tests.harness.inline import Inline
from tidemill import Tidemill
from tidemill.media.images.reader import read_image
from tidemill.media.sniff import sniff
from tidemill.reuse.proof import Picture, could_shrink_to, prove
from tidemill.reuse.sketch import Sketch
from tidemill.steps.base import File, Output
from tidemill.steps.builtin.ocr import Ocr
from tidemill.store.schema.core import recipes, results
from tidemill.store.store import Store

PAIRS = 2400
INVOICES = 1000
# OCR costs the same for each invoice, so it is run on this many and stood in for on the rest.
INVOICES_READ = 20


def scans(corpus: Path) -> list[Path]:
    return [path for name in ("receipts", "pages") for path in sorted((corpus / name / "files").iterdir())]


def written(path: Path, data: bytes) -> Path:
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(data)
    return path


def is_proven(original: Path, copy: Path) -> bool:
    return prove(*(Picture(File(path, sniff(path, path.name))) for path in (original, copy))) is not None


def try_change(folder: Path, seed: int) -> tuple[str, bool, bool]:
    """The kind of change, whether the changed copy was proven, and whether copying wiped the change out."""
    chance = random.Random(seed)
    change = CHANGES[seed % len(CHANGES)]
    style = Style(
        dpi=chance.choice((100, 150, 200)),
        paper=(3.5, 2.5),
        points=chance.choice((6, 6, 7, 8, 10)),
        ink=chance.choice((0, 0, 70, 120)),
        grain=chance.choice((0, 0, 3)),
    )
    before, after = invoice(seed, style), invoice(seed, style, change)
    assert before != after
    how = any_copying(chance) if chance.random() < 0.75 else {}
    original = written(folder / f"{os.getpid()}-original", encoded(before))
    changed = written(folder / f"{os.getpid()}-changed", encoded(after, **how))
    is_wrong = is_proven(original, changed)
    return change, is_wrong, is_wrong and changed.read_bytes() == encoded(before, **how)


def wrong(corpus: Path, folder: Path, seed: int) -> None:
    """The proof is put to every pair, even those that their sketches would have ruled out."""
    chance = random.Random(seed)
    sizes = {path: read_image(path).size for path in scans(corpus)}
    copies = {
        path: written(folder / path.name, encoded(read_image(path), **any_copying(chance))) for path in sizes
    }
    sizes |= {copy: read_image(copy).size for copy in copies.values()}
    pairs = [(one, shown) for one, other in permutations(copies, 2) for shown in (other, copies[other])]
    fitting = [(one, other) for one, other in pairs if could_shrink_to(sizes[one], sizes[other])]
    count = sum(is_proven(*pair) for pair in fitting)
    print(f"corpus: {count} wrong of {len(pairs):,} pairs, {len(fitting)} with fitting sizes (target 0)")
    with ProcessPoolExecutor() as pool:
        seeds = range(seed * PAIRS, (seed + 1) * PAIRS)
        trials = list(pool.map(try_change, [folder] * PAIRS, seeds, chunksize=20))
    failures = Counter(change for change, is_wrong, _ in trials if is_wrong)
    print(
        f"generated: {failures.total()} wrong of {PAIRS:,} pairs, {len(CHANGES)} kinds of change (target 0)"
    )
    if failures:
        erased = sum(is_erased for *_, is_erased in trials)
        print(f"  {dict(failures)}; in {erased}, the changed file has the very bytes of a true copy")


@contextmanager
def sketching_timed(site: Inline) -> Iterator[None]:
    """Sketches are made in `prepare`, but their cost is the search's."""
    plain = Sketch.of

    def timed(*arguments: object) -> Sketch:
        started = time.process_time()
        sketch = plain(*arguments)
        site.seconds["sketch"] += time.process_time() - started
        return sketch

    with mock.patch.object(Sketch, "of", timed):
        yield


def costs(site: Inline, source: Path) -> tuple[dict, float, float]:
    """Rows, and the seconds for each item of the search for copies and of the model."""
    site.seconds.clear()
    with sketching_timed(site):
        rows = site.ingest(source, steps=["ocr"])
    return (
        rows,
        (site.seconds["sketch"] + site.seconds["dedupe"]) / len(rows),
        site.seconds["infer"] / len(rows),
    )


def warmed(home: Path) -> Inline:
    """With its model loaded and its libraries imported."""
    site = Inline(home)
    site.ingest(written(home.parent / "warm" / "up.png", encoded(invoice(0))), steps=["ocr"])
    return site


def copies(corpus: Path, folder: Path, seed: int) -> None:
    chance = random.Random(seed)
    made = {}
    for path in scans(corpus):
        image = read_image(path)
        written(folder / "originals" / path.name, path.read_bytes())
        for number in range(3):
            how = any_copying(chance)
            made[written(folder / "copies" / f"{path.stem}-{number}", encoded(image, **how)).name] = path, how
    with closing(warmed(folder / "home")) as site:
        rows, search, model = costs(site, folder / "originals")
        count = sum(row.reuse is not None for row in rows.values())
        print(f"{len(rows)} scans: {count} reused; OCR {model:.2f} s, the search adds {search / model:.1%}")
        rows, search, _ = costs(site, folder / "copies")
    reused = {name for name, row in rows.items() if row.reuse}
    mistaken = sum(Path(rows[name].reuse.of).name != made[name][0].name for name in reused)
    print(f"{len(rows)} copies: {len(reused) / len(rows):.1%} reused (target 90%), {mistaken} wrongly")
    for kind in sorted({(how["format"], how["scale"] < 1) for _, how in made.values()}):
        names = {name for name, (_, how) in made.items() if (how["format"], how["scale"] < 1) == kind}
        print(f"  {kind[0]}{', scaled' * kind[1]}: {len(names & reused)} of {len(names)}")
    share = search * len(rows) / (model * len(reused))
    print(f"  {search * 1000:.0f} ms each, {share:.1%} of the OCR saved (target under 33%)")


def overhead(corpus: Path, folder: Path, seed: int) -> None:
    for number in range(INVOICES):
        data = encoded(invoice(seed * INVOICES + number, Style(100, points=10)), "JPEG", 85)
        written(folder / ("read" if number < INVOICES_READ else "rest") / f"{number}.jpg", data)
    with closing(warmed(folder / "home")) as site:
        read, _, model = costs(site, folder / "read")
        with mock.patch.object(Ocr, "infer", lambda _, __, batch: [Output() for _ in batch]):
            rest, search, _ = costs(site, folder / "rest")
    count = sum(row.reuse is not None for row in (read | rest).values())
    print(f"{INVOICES:,} invoices on one template: {count} reused (target 0)")
    print(
        f"  the search adds {search * 1000:.1f} ms to {model * 1000:.0f} ms, {search / model:.1%} (target 5%)"
    )


def stream(corpus: Path, folder: Path, seed: int) -> None:
    """One job on real workers, so that a repeat may come up while its original is still in a batch."""
    chance = random.Random(seed)
    fresh = scans(corpus)
    chance.shuffle(fresh)
    order = [(at, 0, path) for at, path in enumerate(fresh)]
    for number in range(1, 1 + round(len(fresh) * 45 / 55)):
        at = chance.randrange(len(fresh))
        order.append(
            (
                at + chance.choice((chance.uniform(0, 12), chance.uniform(0, len(fresh) - at))),
                number,
                fresh[at],
            )
        )
    for place, (_, number, path) in enumerate(sorted(order)):
        data = encoded(read_image(path), **any_copying(chance)) if number % 2 else path.read_bytes()
        written(folder / "stream" / f"{place:04}-{path.stem}", data)
    command = [sys.executable, "-m", "tidemill", "ingest", folder / "stream", "--steps", "ocr", "--json"]
    environment = os.environ | {"TIDEMILL_HOME": str(folder / "home")}
    summary = json.loads(subprocess.run(command, env=environment, capture_output=True).stdout)
    with closing(Inline(folder / "home")) as site:
        rows = list(site.mill.results())
        computed = site.mill.job(summary["job"]).progress().computed
    mistaken = sum(
        row.source.rpartition("-")[2] != row.reuse.of.rpartition("-")[2] for row in rows if row.reuse
    )
    redundant = computed - len(fresh)
    print(f"stream of {len(order)} with {1 - len(fresh) / len(order):.0%} repeats: {mistaken} wrong reuses")
    print(f"  {redundant} of {computed} inferences redundant, {redundant / computed:.1%} (target 3%)")


def parts(corpus: Path, folder: Path, seed: int) -> None:
    """One page of a long file is edited, or the end of a long recording, on real workers."""
    chance = random.Random(seed)
    pages = [" ".join(str(chance.randrange(10**6)) for _ in range(4)) for _ in range(301)]
    speech = np.concatenate(
        [soundfile.read(path)[0] for path in sorted((corpus / "speech" / "files").iterdir())]
    )

    def scanned(path: Path, texts: list[str]) -> None:
        drawn_pdf(
            path, *(partial(paste, image=scan_of(text, (800, 240)), box=(0, 0, 384, 115)) for text in texts)
        )

    def document(make: Callable[[Path, list[str]], object], path: Path, edited: bool) -> None:
        make(path, [*pages[:150], pages[150 + 150 * edited], *pages[151:300]])

    def recording(path: Path, edited: bool) -> None:
        soundfile.write(path, np.concatenate([speech, speech[: (40 - 10 * edited) * 16000]]), 16000)

    cases = {
        "text.pdf": ("embed-text", partial(document, text_pdf)),
        "scans.pdf": ("ocr,embed-text", partial(document, scanned)),
        "talk.flac": ("transcribe", recording),
    }
    inferred = select(recipes.c.step).join(results, results.c.recipe_id == recipes.c.id)
    for name, (steps, write) in cases.items():
        with Tidemill(folder / f"home-{name}") as mill, closing(Store(mill.settings)) as store:
            counts = []
            for edited in (False, True):
                write(folder / name, edited)
                mill.ingest(folder / name, steps=steps.split(",")).wait()
                with store.read() as tx:
                    counts.append(Counter(tx.scalars(inferred.where(results.c.device.is_not(None)))))
        print(f"{name}: inferences at first {dict(counts[0])}, after one edit {dict(counts[1] - counts[0])}")


def rescanned(image: Image.Image, chance: random.Random) -> Image.Image:
    """Or else cropped."""
    if chance.random() < 0.4:
        cuts = [chance.uniform(0, 0.12) for _ in range(4)]
        width, height = image.size
        return image.crop((width * cuts[0], height * cuts[1], width * (1 - cuts[2]), height * (1 - cuts[3])))
    turned = image.rotate(chance.uniform(-3, 3), Image.Resampling.BICUBIC, expand=True, fillcolor="white")
    pixels = np.asarray(ImageEnhance.Brightness(turned).enhance(chance.uniform(0.85, 1)), np.float32)
    grain = np.random.default_rng(chance.getrandbits(32)).standard_normal((*pixels.shape[:2], 1), np.float32)
    return Image.fromarray((cv2.GaussianBlur(pixels, (0, 0), 0.6) + 3 * grain).clip(0, 255).astype(np.uint8))


def similar(corpus: Path, folder: Path, seed: int) -> None:
    """Simulated rescans and crops, first by their looks alone and then by their text."""
    chance = random.Random(seed)
    originals = scans(corpus)
    chosen = chance.sample(originals, 30)
    for path in chosen:
        written(folder / "again" / path.name, encoded(rescanned(read_image(path), chance), "JPEG", 80, 0.9))
    with closing(Inline(folder / "home")) as site:
        for step in ("thumbnail", "ocr"):
            site.ingest(*originals, folder / "again", steps=[step])
            started = time.perf_counter()
            groups = site.mill.duplicates()
            names = [[Path(source).name for source in group.sources] for group in groups]
            found = Counter(one == other for group in names for one, other in combinations(group, 2))
            kinds = Counter(group.kind for group in groups)
            print(
                f"after {step}: {found[True]} of {len(chosen)} found, and {found[False]} pairs of other scans"
            )
            print(f"  {dict(kinds)} in {time.perf_counter() - started:.1f} s")


def main() -> None:
    known = {part.__name__: part for part in (wrong, copies, overhead, stream, parts, similar)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(known))
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    for name in arguments.parts or known:
        with tempfile.TemporaryDirectory() as folder:
            known[name](arguments.corpus.resolve(), Path(folder), arguments.seed)
        sys.stdout.flush()


if __name__ == "__main__":
    main()
