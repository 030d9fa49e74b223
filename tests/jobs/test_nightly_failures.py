"""How many failures are a success, and when a job stops early."""

import pytest

from harness.nightly import opened
from harness.steps import ECHO
from tidemill.datatypes.tolerance import allowed, checked
from tidemill.errors import UsageError
from tidemill.jobs.job import StoppedEarly


@pytest.fixture
def nightly(embedded):
    with opened(embedded) as one:
        yield one


def bad(count):
    return [f"prepare:raise {at}" for at in range(count)]


@pytest.mark.parametrize(
    ("given", "most"), [(None, 0), (3, 3), ("3", 3), ("0.7%", 7), ("29 %", 290), ("100%", 1000)]
)
def test_a_count_or_a_share_is_allowed(given, most):
    assert allowed(checked(given), 1000) == most


@pytest.mark.parametrize("given", [-1, "1.5", "101%", "few", "", "%"])
def test_anything_else_is_refused(given):
    with pytest.raises(UsageError, match="count or a share"):
        checked(given)


def test_the_exit_status_follows_max_failures(embedded):
    folder = embedded.write(["a", "b", "c", ""])
    assert embedded.ingest(folder, "--max-failures", "1")["failed"] == 1
    assert embedded.ingest(folder, "--max-failures", "24%", expect=1)["reused"] == 3


def test_a_job_that_fails_throughout_stops_and_goes_on_once_mended(site):
    site.write(bad(400))
    with opened(site) as nightly:
        job = nightly.job(site.inbox)
        with pytest.raises(StoppedEarly, match=r"drawn at random.*error: .*on request") as stop:
            job.wait()
        progress = stop.value.progress
        assert (progress.state, progress.total, progress.is_ok) == ("paused", 400, False)
        assert progress.failed < 300
        site.flag("mended")
        nightly.mill.retry(job.id)
        nightly.run()
        assert (job.wait().done, job.progress().stopped) == (400, None)


def test_the_command_says_why_it_stopped_and_can_go_on_regardless(embedded):
    folder = embedded.write(bad(500))
    said = embedded.run("ingest", folder, "--steps", ECHO, expect=1).said
    assert "Stopped early" in said and "tidemill retry 1" in said
    summary = embedded.ingest(folder, "--max-failures", "100%")
    assert (summary["job"], summary["failed"]) == (1, 500)


def test_a_bad_folder_that_sorts_first_stops_nothing(nightly):
    nightly.site.write(bad(250), "a")
    nightly.site.write([f"fine {at}" for at in range(150)], "b")
    progress = nightly.job(nightly.site.inbox).progress()
    assert (progress.state, progress.done, progress.failed) == ("finished", 150, 250)
    assert nightly.site.sql("SELECT sample_after > 50 FROM tidemill_jobs") == [(1,)]


def test_a_rescan_whose_only_work_fails_stops_nothing(nightly):
    nightly.site.write([f"fine {at}" for at in range(100)], "b")
    nightly.job(nightly.site.inbox)
    nightly.site.write(bad(250), "a")
    for _ in range(2):
        progress = nightly.job(nightly.site.inbox).progress()
        assert (progress.state, progress.reused, progress.failed) == ("finished", 100, 250)
