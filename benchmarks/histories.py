"""Plays random histories against the model of the record, and prints the shortest form of any that disagrees.

    PYTHONPATH=tests python -m benchmarks.histories 10000 [--processes 16] [--first SEED] [--setup redis]

The same seed gives the same history. With `--setup redis` it starts PostgreSQL, S3 and the brokers, which
must be installed as .ci/run does.
"""

import argparse
import logging
import os
import random
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, nullcontext
from functools import partial

from harness import servers
from harness.histories import OPERATIONS, START, History, bench
from harness.site import Site

# `forget` and `check` take longer as a home grows.
_HISTORIES_PER_HOME = 25
_SHORTENED_PER_HOME = 3
_MEMORY = "/dev/shm" if os.path.isdir("/dev/shm") else None


def _chosen(chance, choices):
    return {name: chance.choice(values) for name, values in choices.items()}


def _operations(chance):
    """Without end, since not all will apply."""
    yield "ingest", _chosen(chance, OPERATIONS["ingest"][1]) | {"tenant": 0}
    while True:
        [name] = chance.choices(list(OPERATIONS), [weight for weight, _ in OPERATIONS.values()])
        yield name, _chosen(chance, OPERATIONS[name][1])


def play(nightly, start, operations, length=None):
    """The operations that applied, and the disagreement that they led to, if any."""
    played = []
    with History(nightly, **start) as history:
        try:
            for name, arguments in operations:
                played.append((name, arguments))
                if not history.play(name, **arguments):
                    played.pop()
                if len(played) == length:
                    break
            history.finish()
        except Exception as error:
            return played, f"{type(error).__name__}: {error}".replace(history.salt, "")
    return played, None


def shortened(nightly, start, played, fault):
    for at in reversed(range(len(played))):
        fewer, other = play(nightly, start, played[:at] + played[at + 1 :])
        if other and at < len(played):
            played, fault = fewer, other
    return played, fault


def play_in_one_home(setup, servers_folder, seeds):
    """The operations by kind, and a description of each disagreement."""
    logging.getLogger("tidemill").setLevel(logging.ERROR)
    counts, faults = Counter(), []
    with (
        tempfile.TemporaryDirectory(dir=_MEMORY) as folder,
        closing(Site(folder, setup, servers_folder and servers.Servers(servers_folder))) as site,
        bench(site) as nightly,
    ):
        for seed in seeds:
            chance = random.Random(seed)
            start, length = _chosen(chance, START), chance.randint(8, 12)
            played, fault = play(nightly, start, _operations(chance), length)
            counts.update(name for name, _ in played)
            if fault:
                if len(faults) < _SHORTENED_PER_HOME:
                    played, fault = shortened(nightly, start, played, fault)
                faults.append("\n    ".join(map(str, (f"seed {seed}: {fault}", start, *played))))
        faults += [f"seeds {seeds[0]} to {seeds[-1]}: {finding}" for finding in nightly.mill.check()]
    return counts, faults


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("histories", type=int)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--setup", choices=("embedded", "redis"), default="embedded")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.histories)
    homes = [seeds[at : at + _HISTORIES_PER_HOME] for at in range(0, len(seeds), _HISTORIES_PER_HOME)]
    counts, disagreements, started = Counter(), 0, time.monotonic()
    with (
        nullcontext() if options.setup == "embedded" else servers.running() as running,
        ProcessPoolExecutor(options.processes) as pool,
    ):
        for more, faults in pool.map(
            partial(play_in_one_home, options.setup, running and running.folder), homes
        ):
            counts += more
            disagreements += len(faults)
            for fault in faults:
                print(fault, flush=True)
    print(f"{len(seeds):,} histories, {counts.total():,} operations, {disagreements} disagreements")
    print(", ".join(f"{name} {count:,}" for name, count in counts.most_common()))
    processor = os.times().children_user + os.times().children_system
    print(f"{time.monotonic() - started:.0f} s; {processor:.0f} processor seconds")
    sys.exit(bool(disagreements))


if __name__ == "__main__":
    main()
