"""How long a reindex with nothing stale takes, after many jobs of one file each.

PYTHONPATH=tests python -m benchmarks.idle_reindex [JOBS ...]
"""

import sys
import tempfile
import time
from contextlib import closing

from harness.nightly import opened
from harness.site import Site


def main(sizes):
    with tempfile.TemporaryDirectory() as folder, closing(Site(folder)) as site, opened(site) as nightly:
        site.write(["tide"] * sizes[-1])
        files = sorted(site.inbox.iterdir())
        for start, end in zip([0, *sizes], sizes, strict=False):
            for file in files[start:end]:
                nightly.job(file, steps=["parse"])
            started, processor = time.monotonic(), time.process_time()
            assert nightly.mill.reindex().start() == []
            seconds, processor = time.monotonic() - started, time.process_time() - processor
            print(f"{end:,} jobs: {seconds:.2f} s, {processor:.2f} s of the processor", flush=True)


if __name__ == "__main__":
    main(sorted(map(int, sys.argv[1:])) or [1000, 4000])
