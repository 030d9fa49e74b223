"""A command hands a few small files to the clerk beside running workers, and must behave as it does alone."""

import itertools
import os
import signal
import socket
import subprocess
import sys

import msgspec
import psutil
import pytest
from msgspec.structs import replace

from harness.site import Site
from tidemill.errands import IS_POSSIBLE, Errand, _is_plain, address, inodes_of
from tidemill.processes import process_name

# As the real command, but it says whether it needed a client of its own.
_TELLING = """
import atexit, sys
from tidemill.cli import main
atexit.register(lambda: print("alone" if "sqlalchemy" in sys.modules else "handed over", file=sys.stderr))
main()
"""

pytestmark = [pytest.mark.xdist_group("errands"), pytest.mark.skipif(not IS_POSSIBLE, reason="needs Linux")]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("errands"))
    try:
        site.supervisor = psutil.Process(site.start_worker().pid)
        site.until(lambda: listeners(site))
        yield site
    finally:
        site.close()


def listeners(site):
    return [
        child
        for child in site.supervisor.children()
        if any(one.laddr == "@" + address(site.store.settings)[1:] for one in child.net_connections("unix"))
    ]


def start(site, name, content, *options, **environment):
    if not (site.inbox / name).exists():
        site.write({name: content})
    arguments = "ingest", f"in/{name}", "--steps", "parse", "--json", *options
    return site.start(*arguments, program=[sys.executable, "-c", _TELLING], env=environment)


def test_a_small_file_is_handed_over_with_its_options_and_then_reused(site):
    def handed_over(name):
        command = start(site, name, f"The sluice of {name} opens.", "--meta", "shelf=7")
        summary = site.finish(command)
        return command.log.read_text().endswith("handed over\n") and (name, summary)

    # On a busy machine a command may tire of waiting for the clerk.
    names = (f"é{number}.txt" for number in itertools.count())
    name, summary = site.until(lambda: handed_over(next(names)))
    assert (summary["done"], summary["reused"]) == (1, 0)
    assert site.until(lambda: handed_over(name))[1]["reused"] == 1
    row = site.rows()[name]
    assert (row["text"], row["meta"]) == (f"The sluice of {name} opens.", {"shelf": "7"})


def test_failures_and_mistakes_are_reported_as_ever(site):
    broken = start(site, "broken.pdf", b"%PDF-1.7 and no more")
    assert site.finish(broken, expect=1)["failed"] == 1
    assert f"failed  {site.inbox}/broken.pdf" in broken.log.read_text()
    assert len(site.sql("SELECT 1 FROM tidemill_jobs WHERE description LIKE '%broken.pdf'")) == 1
    mistaken = start(site, "fine.txt", "Fine.", "--set", "parse.colour=red")
    site.finish(mistaken, expect=2)
    assert "no parameter 'colour'" in mistaken.log.read_text()


def test_a_command_with_other_settings_keeps_them(site):
    config = site.write({"own.toml": '[ingest]\nmeta = { from = "file" }'}) / "own.toml"
    command = start(site, "filed.txt", "Filed.", TIDEMILL_CONFIG=str(config))
    site.finish(command)
    assert site.rows()["filed.txt"]["meta"] == {"from": "file"}


def test_an_interrupted_job_is_paused_and_the_same_command_goes_on_with_it(site):
    pool = [process for worker in site.supervisor.children() for process in worker.children()]
    for process in pool:
        process.suspend()
    try:
        command = start(site, "slow.txt", "Slow.")
        of_command = f"SELECT id FROM tidemill_jobs WHERE producer LIKE '%/{command.pid}/%' AND submitted"
        [(job,)] = site.until(lambda: site.sql(of_command))
        command.send_signal(signal.SIGINT)
        site.finish(command, expect=130)
    finally:
        for process in pool:
            process.resume()
    assert site.json("status", job)["state"] == "paused"
    assert site.finish(start(site, "slow.txt", "Slow."))["job"] == job


@pytest.mark.skipif(os.getuid() != 0, reason="needs root, to be another user")
def test_another_user_is_not_greeted(site):
    asking = (
        "import os, socket, sys; os.setuid(int(sys.argv[1])); clerk = socket.socket(socket.AF_UNIX);"
        f"clerk.connect({address(site.store.settings)!r}); print(len(clerk.recv(100)))"
    )
    heard = [int(subprocess.check_output([sys.executable, "-c", asking, user])) for user in ("0", "65534")]
    assert heard == [65, 0]


def test_a_clerk_that_stands_still_is_passed_by(site):
    [clerk] = listeners(site)
    clerk.suspend()
    try:
        command = start(site, "past.txt", "Past.")
        assert site.finish(command)["done"] == 1
    finally:
        clerk.resume()
    assert command.log.read_text().endswith("alone\n")


def test_what_is_relative_to_the_commands_folder_is_not_offered(site):
    def is_offered(**settings):
        options = {"steps": None, "params": {}, "models": {}}
        return _is_plain(replace(site.store.settings, **settings), [__file__], options)

    assert is_offered(database_url="sqlite:////srv/own.db", storage_url="s3://bucket")
    assert is_offered(database_url="postgresql+psycopg://host/name", storage_url="/srv/files")
    assert not is_offered(database_url="sqlite:///own.db")
    assert not is_offered(storage_url="files")


def test_a_job_is_paused_if_its_command_hung_up_while_it_was_submitted(site):
    path = os.fsencode(site.write({"left.txt": "Left."}) / "left.txt")
    errand = Errand(process_name(), [path], inodes_of([path]), {"steps": ["parse"], "models": {}})
    with site.store.write(), socket.socket(socket.AF_UNIX) as command:
        command.connect(address(site.store.settings))
        command.recv(100)
        command.sendall(msgspec.json.encode(errand) + b"\n")
        [clerk] = listeners(site)
        site.until(lambda: any(file.path.endswith(".db-lock") for file in clerk.open_files()))
        pool = [process for worker in site.supervisor.children() for process in worker.children()]
        for process in pool:
            process.suspend()
    try:
        site.until(lambda: site.sql("SELECT 1 FROM tidemill_jobs WHERE state = 'paused'"))
    finally:
        for process in pool:
            process.resume()


def test_nothing_goes_into_a_database_that_has_been_deleted(embedded):
    embedded.supervisor = psutil.Process((worker := embedded.start_worker()).pid)
    embedded.until(lambda: listeners(embedded))
    # So that only the clerk can notice.
    worker.send_signal(signal.SIGSTOP)
    try:
        embedded.home.rename(embedded.folder / "deleted")
        with socket.socket(socket.AF_UNIX) as command:
            command.connect(address(embedded.store.settings))
            assert not command.recv(100)
    finally:
        worker.send_signal(signal.SIGCONT)
    embedded.finish(worker, expect=2)
    assert "was deleted or replaced" in worker.log.read_text()
