"""Mending what failed."""

import signal
import subprocess

import psutil
from reportlab.pdfgen.canvas import Canvas

from fixtures.scripts import TEXTS, install, printed
from harness.site import TIDEMILL
from harness.steps import ECHO, echo
from tidemill import Tidemill


def test_retry_reads_the_mended_file_and_mends_the_newest_row(site):
    site.start_worker()
    site.write({"mended.txt": "", "overtaken.txt": ""})
    site.ingest(site.inbox, expect=1)
    site.write({"overtaken.txt": "alpha"})
    site.ingest(site.inbox, expect=1)
    site.write({"mended.txt": "whole", "overtaken.txt": "bravo"})
    site.run("retry", 1, expect=1)
    assert {name: row["text"] for name, row in site.rows().items()} == {
        "mended.txt": echo("whole"),
        "overtaken.txt": echo("alpha"),
    }
    assert len(site.json("search", "whole alpha")) == 2
    assert site.json("check") == []


def test_a_password_opens_a_pdf_for_good_and_is_not_stored(site):
    site.start_worker("--device", "none", serving=1)
    canvas = Canvas(str(site.inbox / "locked.pdf"), encrypt="quernstone")
    canvas.drawString(72, 720, "The miller's private ledger of barley")
    canvas.save()
    site.ingest(site.inbox, "--password", "wrong", steps="parse", expect=1)
    assert site.rows()["locked.pdf"]["error"]["code"] == "locked"
    site.ingest(site.inbox, "--password", "quernstone", steps="parse")
    assert site.ingest(site.inbox, steps="parse")["reused"] == 1
    assert "private ledger" in site.json("search", "barley")[0]["snippet"]
    assert not any(b"quernstone" in path.read_bytes() for path in site.home.rglob("*") if path.is_file())


def test_a_folder_that_could_not_be_listed_is_cleared_once_it_can(embedded):
    (embedded.inbox / "share").symlink_to(embedded.folder / "away")
    embedded.ingest(embedded.inbox, expect=1)
    (embedded.folder / "away").mkdir()
    (embedded.folder / "away" / "a.txt").write_text("back")
    assert embedded.json("retry")["failed"] == 0
    assert list(embedded.rows()) == ["share/a.txt"]
    assert embedded.json("check") == []


def test_a_cache_that_cannot_be_written_fails_no_item(embedded):
    (embedded.folder / "file").touch()
    broken = {"TIDEMILL_CACHE": str(embedded.folder / "file" / "cache")}
    embedded.run("ingest", embedded.write(["one"]), "--steps", "embed-text", env=broken, expect=2)
    assert embedded.json("status", 1)["failed"] == 0


def test_a_job_that_shares_a_stopped_jobs_work_is_told_of_the_fault(embedded):
    embedded.flag("no-model")
    embedded.run("ingest", embedded.write(["one", "two"]), "--steps", ECHO, expect=2)
    assert (
        "cannot be downloaded"
        in embedded.run("ingest", embedded.inbox / "00000.txt", "--steps", ECHO, expect=2).said
    )


def test_tenants_share_work_and_learn_nothing_of_it(embedded, monkeypatch):
    for name in ("TEST_DESK", "PYTHONPATH"):
        monkeypatch.setenv(name, embedded.environment[name])
    with Tidemill(embedded.home) as first, Tidemill(embedded.home, tenant="second") as second:
        first.ingest(listed=str(embedded.write(["same"], "first") / "00000.txt"), steps=[ECHO]).wait(60)
        progress = second.ingest(embedded.write(["same"], "second"), steps=[ECHO]).wait(60)
        [row] = second.results()
        assert (progress.done, progress.reused, row.reuse, row.duplicate_of) == (1, 0, None, None)
        assert [hit.source for hit in second.search("same")] == [row.source]
        assert [job.job for job in second.jobs()] == [progress.job]
    assert embedded.ledger("inferred") == ["same"]


def test_a_suspended_command_holds_up_nobody(embedded):
    client = embedded.start(
        "ingest", embedded.write([f"sack {n}" for n in range(6000)]), "--steps", "parse", "--json"
    )
    embedded.until(lambda: embedded.sql("SELECT 1 FROM tidemill_jobs"))
    client.send_signal(signal.SIGTSTP)
    embedded.until(lambda: psutil.Process(client.pid).status() == psutil.STATUS_STOPPED)
    assert embedded.ingest(embedded.write(["other"], "other"), steps="parse", timeout=60)["done"] == 1
    client.send_signal(signal.SIGCONT)
    assert embedded.finish(client)["done"] >= 6000

    reader = subprocess.Popen([*TIDEMILL, "export"], env=embedded.environment, stdout=subprocess.PIPE)
    reader.stdout.readline()
    reader.stdout.close()
    assert reader.wait() == 0


def test_installing_a_language_mends_its_scans_and_reads_no_other_again(site, tmp_path):
    site.environment["TESSDATA_PREFIX"] = install(tmp_path / "tessdata", "eng")
    site.start_worker()
    printed(TEXTS["rus"]).save(site.inbox / "russian.png")
    printed("The miller opens the sluice twice a day").save(site.inbox / "english.png")
    site.ingest(site.inbox, steps="ocr", expect=1)
    assert "tesseract-ocr-rus" in site.rows()["russian.png"]["error"]["message"]
    install(tmp_path / "tessdata", "rus")
    assert site.ingest(site.inbox, steps="ocr")["reused"] == 1
    assert site.rows()["russian.png"]["text"].split() == TEXTS["rus"].split()
