"""A step that lies in the user's folder, through the real command and real workers."""

import csv
import io
import json
import sys

from harness.site import TIDEMILL

MINE = "myapp.steps:Mine"
STEPS = """
import msgspec
from harness.steps import block
from tidemill import Step

class Count(msgspec.Struct):
    words: int
    edition: str

class Mine(Step):
    reads = "text"
    batch_work = 2

    class Params(msgspec.Struct):
        times: int = 1

    def transform(self, text):
        return text.split()

    def infer(self, model, batch) -> list[Count]:
        if ["block"] in batch:
            block()
        from myapp.helpers import EDITION, count
        return [Count(count(words) * self.params.times, EDITION) for words in batch]
"""
HELPERS = """
EDITION = "old"

def count(words):
    first = words.pop()
    if first == "boom":
        raise ValueError("cannot count with password=hunter2")
    return len(words) + 1
"""
DRAWING = """
from tidemill import Artifact, Step

class Draw(Step):
    def transform(self, data):
        return Artifact(data.upper(), ".svg")

class Look(Step):
    reads = "drawing:Draw"

    def transform(self, artifact):
        return artifact.data.decode() + artifact.suffix
"""


def write_project(site):
    site.set(cache=site.folder / "cache")
    (site.folder / "myapp").mkdir()
    for name, text in {"__init__": "", "steps": STEPS, "helpers": HELPERS}.items():
        (site.folder / f"myapp/{name}.py").write_text(text)
    return site.folder / "myapp/helpers.py"


def start_worker_that_cannot_import_it(site):
    site.set(own_workers=0)
    site.start_worker(program=[sys.executable, "-P", *TIDEMILL[1:]])


def test_running_workers_take_up_a_step_its_failure_and_its_mending(site):
    helpers = write_project(site)
    start_worker_that_cannot_import_it(site)
    folder = site.write({"a.txt": "one two three", "b.txt": "boom"})

    summary = site.ingest(folder, "--set", f"{MINE}.times=10", steps=MINE, expect=1)
    rows = site.rows()
    # It shared a call with the guilty input, and that call had changed it.
    assert rows["a.txt"][MINE] == {"words": 30, "edition": "old"}
    error = rows["b.txt"]["error"]
    assert "ValueError: cannot count" in error["message"] and "myapp/helpers.py, line 7" in error["message"]
    assert 'File "myapp/helpers.py", line 7, in count' in error["traceback"]
    assert "hunter2" not in json.dumps(error) and str(site.folder) not in json.dumps(error)
    assert error["traceback"] in site._read("show", folder / "b.txt").decode()
    table = csv.DictReader(io.StringIO(site._read("export", "--format", "csv").decode()))
    assert next(table)[f"{MINE}.words"] == "30"

    helpers.write_text(HELPERS.replace('"old"', '"new"').replace('"boom"', '"bang"'))
    assert "tidemill reindex" in site.run("retry", summary["job"], expect=2).said
    # From a folder where the step does not lie.
    reindex = site.start("reindex", program=[sys.executable, "-P", "-c", _ELSEWHERE])
    assert reindex.wait() == 0, reindex.log.read_text()
    assert [row[MINE] for row in site.rows().values()] == [
        {"words": 30, "edition": "new"},
        {"words": 10, "edition": "new"},
    ]


def test_a_step_reads_the_artifact_of_another(embedded):
    (embedded.folder / "drawing.py").write_text(DRAWING)
    embedded.ingest(embedded.write({"a.txt": "tide", "b.txt": "mill"}), steps="drawing:Look")
    assert [row["drawing:Look"] for row in embedded.rows().values()] == ["TIDE.svg", "MILL.svg"]


_ELSEWHERE = "import os; os.chdir('in'); from tidemill.cli import main; main()"


def test_a_job_in_flight_ends_on_the_code_that_it_began_with(embedded):
    helpers = write_project(embedded)
    start_worker_that_cannot_import_it(embedded)
    folder = embedded.write(["block", *(f"text {number}" for number in range(11))])
    first = embedded.start("ingest", folder, "--steps", MINE, "--json")
    embedded.until(lambda: embedded.ledger("blocked"))

    helpers.write_text(HELPERS.replace('"old"', '"new"'))
    second = embedded.ingest(folder, "--detach", steps=MINE)
    embedded.flag("go")
    first = embedded.finish(first)
    embedded.until_finished(second["job"])
    for job, edition in ((first, "old"), (second, "new")):
        assert [row[MINE]["edition"] for row in embedded.rows(job["job"]).values()] == [edition] * 12

    helpers.write_text(f"# A comment.\n{helpers.read_text()}")
    assert embedded.ingest(folder, steps=MINE)["reused"] == 12
