"""Search among a million chunks: recall, the index's size, and the time of a query, warm and cold.

python -m benchmarks.search CORPUS [--chunks N] [--keep FOLDER] [--only million|corpus]
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from sqlalchemy import func, select

from benchmarks.measure import TIDEMILL, measure
from benchmarks.search_million import Library, embedded, fill, sentences
from tidemill import Tidemill
from tidemill.search.index.extent import indexed_recipes, member_bytes
from tidemill.search.index.files import verified_file
from tidemill.search.index.reader import IndexReader
from tidemill.search.index.snapshots import snapshots_of
from tidemill.search.index.upkeep import compact_indexes
from tidemill.search.index.vectors import VECTORS, Block
from tidemill.search.ranking import first_depth
from tidemill.store.database import chunked
from tidemill.store.schema.core import sources
from tidemill.store.store import Store

_QUERIES = 400
_COLD_RUNS = 7


def queries_of(held_out: Sequence[str]) -> list[str]:
    """Sentences that no document holds: every other one whole, and the rest cut to two to four words."""
    spread = held_out[:: max(len(held_out) // _QUERIES, 1)][:_QUERIES]
    return [one if at % 2 else " ".join(one.split()[1 : 3 + at % 3]) for at, one in enumerate(spread)]


def million(corpus: Path, home: Path, chunks: int) -> None:
    texts, held_out = sentences(corpus)
    queries = queries_of(held_out)
    if not home.exists():
        library = Library(texts)
        print(
            f"{len(texts):,} real sentences; derived vectors at cosine {library.fidelity():.3f} to true ones"
        )
        fill(home, library, chunks)
    with Tidemill(home) as client:
        store = Store(client.settings)
        started = time.perf_counter()
        if compact_indexes(store):
            print(f"index built in {time.perf_counter() - started:.1f} s")
        report_index(store, queries)
        report_warm("warm", client.search, queries)
        report_warm(
            "warm, a filter that keeps all",
            lambda query: client.search(query, kind="document"),
            queries[:100],
        )
        report_warm(
            "warm, a folder of 100", lambda query: client.search(query, path="/library/7"), queries[:20]
        )
    report_cold(home, queries)


def report_index(store: Store, queries: Sequence[str]) -> None:
    vectors = embedded(queries)
    with store.read() as tx:
        [recipe_id] = indexed_recipes(tx)
        raw = member_bytes(tx, recipe_id, 0)
        size = sum(verified_file(store, one).stat().st_size for one in snapshots_of(tx, recipe_id))
        documents = tx.scalar(select(func.count()).select_from(sources))
        print(f"{raw // vectors[0].nbytes:,} chunks in {documents:,} documents, {len(queries)} queries")
        print(f"index {size / 1e6:.0f} MB, {size / raw:.1%} of the raw vectors (target: at most 25%)")
        exact = np.full((len(vectors), 10), -1, np.float32)
        for page in chunked(tx.stream(VECTORS, 5000), 5000):
            cosines = np.hstack([exact, vectors @ Block.of(page, vectors.shape[1]).vectors.T])
            exact = np.partition(cosines, -10)[:, -10:]
        reader = IndexReader(store, recipe_id)
        found = np.array([reader.nearest(tx, vector, first_depth(10)).cosines[:10] for vector in vectors])
    # By cosine, so that either of two equal chunks counts.
    recalls = (found >= exact.min(axis=1, keepdims=True) - 1e-6).mean(axis=1)
    print(
        f"recall@10 {recalls.mean():.4f} (target: at least 0.99); "
        f"few words {recalls[::2].mean():.4f}, sentences {recalls[1::2].mean():.4f}"
    )


def report_warm(name: str, search: Callable[[str], object], queries: Sequence[str]) -> None:
    """The whole call: embedding the query, words, vectors, re-ranking, visibility and snippets."""
    search("a query that loads the models")
    times = []
    for query in queries:
        started = time.perf_counter()
        search(query)
        times.append(1000 * (time.perf_counter() - started))
    median, p95 = np.percentile(times, [50, 95])
    print(f"{name}: median {median:.1f} ms, p95 {p95:.1f} ms")


def report_cold(home: Path, queries: Sequence[str]) -> None:
    """A new process each time. The files are in the system's cache."""
    times = [
        measure([*TIDEMILL, "search", "--json", "--", query], {"TIDEMILL_HOME": str(home)}).seconds
        for query in queries[:_COLD_RUNS]
    ]
    print(f"cold start: median {statistics.median(times):.2f} s, worst {max(times):.2f} s (target: 1.5 s)")


def default_models(corpus: Path, home: Path) -> None:
    """Both default embedders answer here: the one for text, and the one for pictures."""
    queries = queries_of(sentences(corpus)[1])[:100]
    with Tidemill(home) as client:
        if not client.jobs():
            files = [
                sorted((corpus / name / "files").iterdir())
                for name in ("pdfs", "photos", "receipts", "speech")
            ]
            client.ingest(*(path for own in files for path in own[::4])).wait()
    with Tidemill(home) as client:
        print(f"{sum(1 for _ in client.results())} files of the corpus, with the default steps")
        report_warm("warm", client.search, queries)
    report_cold(home, queries)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--chunks", type=int, default=1_000_000)
    parser.add_argument(
        "--keep", type=Path, help="Keep the homes here, or use those that are. They take 3 GB."
    )
    parser.add_argument("--only", choices=["million", "corpus"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.keep or Path(temporary)
        if arguments.only != "corpus":
            million(arguments.corpus, folder / "million", arguments.chunks)
        if arguments.only != "million":
            default_models(arguments.corpus, folder / "corpus")


if __name__ == "__main__":
    main()
