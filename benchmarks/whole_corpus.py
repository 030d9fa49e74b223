"""The whole corpus with default steps into an empty home, then again unchanged, then the quick commands.

python -m benchmarks.whole_corpus CORPUS [HOME]

With TIDEMILL_CACHE set to an empty folder, the first run converts its models, as it does after an install.
"""

import json
import sys
import tempfile
from statistics import median

from benchmarks.measure import TIDEMILL, measure, offline

_SOME_FAIL = (0, 1)


def main(corpus: str, kept_home: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as home:
        environment = {"TIDEMILL_HOME": kept_home or home}
        ingest = [*TIDEMILL, "ingest", corpus, "--json"]
        first = measure(ingest, environment, _SOME_FAIL)
        print(f"first run: {first.seconds:.1f} s, peak {first.peak_bytes / 2**30:.2f} GiB")
        print(json.loads(first.output))
        rows = measure([*TIDEMILL, "export"], environment).output
        # With no workers allowed and no network, it can end only if it needs neither.
        again = measure(offline(ingest), environment | {"TIDEMILL_OWN_WORKERS": "0"}, _SOME_FAIL)
        is_same = measure([*TIDEMILL, "export"], environment).output == rows
        print(f"again: {again.seconds:.2f} s, the same rows: {is_same}")
        for command in (["--help"], ["status"], ["export"], ["search", "total of the invoice"]):
            seconds = median(measure([*TIDEMILL, *command], environment).seconds for _ in range(5))
            print(f"{command[0]}: {seconds:.2f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
