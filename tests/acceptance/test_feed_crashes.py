"""Real workers commit and are killed while a mirror pulls."""

import random
import time

from harness.embedding import MEANING
from harness.feed import Mirror
from tidemill import Tidemill


def test_a_mirror_misses_nothing_while_workers_commit_and_die(embedded):
    chance, steps = random.Random(8), f"parse,{MEANING}"
    folder = embedded.write([f"sack {'abcdefg'[at % 7]}\n\nnumber {at % 300}" for at in range(400)])
    with Tidemill(embedded.home) as mill:
        mirrors = [Mirror(mill, chunks=chunks) for chunks in (False, True)]

        def pull_while(condition):
            while condition():
                for mirror in mirrors:
                    mirror.pull()
                time.sleep(0.02)

        def computed():
            return sum(job.computed for job in mill.jobs())

        doomed = embedded.start("ingest", folder, "--steps", steps)
        pull_while(lambda: doomed.poll() is None and not computed())
        embedded.kill_everything()
        for at, path in enumerate(chance.sample(sorted(folder.iterdir()), 90)):
            if at % 3 == 0:
                path.write_text(f"edited {at}")
            else:
                path.unlink() if at % 3 == 1 else path.rename(folder / f"moved-{at}.txt")
        for command in (["ingest", folder, "--steps", steps], ["reindex"]):
            process = embedded.start(*command)
            pull_while(lambda process=process: process.poll() is None)
        for mirror in mirrors:
            mirror.check()
        assert set(mirrors[1].held) == set(map(str, folder.iterdir()))
