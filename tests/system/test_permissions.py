"""What Tidemill makes is its owner's alone, or its group's in a shared folder."""

import os
import shutil
import stat
import tempfile
import traceback
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness.feed import STEPS
from harness.nightly import opened
from harness.steps import ECHO
from tidemill import Tidemill
from tidemill.broker.doorbell import Doorbell
from tidemill.errors import SetupError
from tidemill.search.index.upkeep import compact_indexes
from tidemill.sources import uploads
from tidemill.system import files

ANN, BEN, OUTSIDER, TEAM = 61001, 61002, 61003, 61000
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can become other users")


@contextmanager
def umask(mask):
    before = os.umask(mask)
    try:
        yield
    finally:
        assert os.umask(before) == mask


def mode(path):
    return stat.S_IMODE(path.lstat().st_mode)


def modes(*folders):
    return {mode(path) for folder in folders for path in (folder, *folder.rglob("*"))}


def made(folder, permissions, owner=-1, group=-1):
    folder.mkdir()
    os.chown(folder, owner, group)
    folder.chmod(permissions)
    return folder


def fill(site, text="old doctor"):
    """Leaves results, an artifact, an upload and scratch."""
    with opened(site) as nightly:
        nightly.mill.ingest(site.inbox / f"{text}.txt", steps=[ECHO], params={f"{ECHO}.artifact": True})
        nightly.run()
        spool = uploads.Spool(nightly.store)
        uploads.keep_for(nightly.store, "default", [spool.add("sent", text.encode())])
        spool.close()
    # The harness's own.
    (site.home / "pulse").unlink()


def loosen(*folders):
    for path in (path for folder in folders for path in (folder, *folder.rglob("*"))):
        path.chmod(0o755 if path.is_dir() else 0o644)


@pytest.mark.parametrize(("given", "wanted"), [(0o777, {0o700, 0o600}), (0o2775, {0o2770, 0o660})])
def test_the_command_decides_modes_whatever_the_umask(embedded, given, wanted):
    home, storage, out = (made(embedded.folder / name, given) for name in ("home", "storage", "out"))
    embedded.set(storage_url=storage)
    embedded.write({"a.txt": "one"})
    with umask(0 if given == 0o777 else 0o077):
        embedded.ingest(embedded.inbox, "--set", f"{ECHO}.artifact=true")
        embedded.run(
            "export", "--format", "markdown", "-o", out / "new/views", "--save-cursor", out / "cursor"
        )
        embedded.run("backup", out / "backup")
    assert {"broker.db", "workers.log", "run"} <= {path.name for path in home.iterdir()}
    assert modes(home, storage, *out.iterdir()) == wanted
    assert mode(out) == given


def test_the_library_keeps_its_hosts_umask(embedded):
    out = embedded.folder / "out"
    inbox = embedded.write({"a.txt": "old doctor"})
    with umask(0), opened(embedded) as nightly:
        nightly.job(inbox, steps=STEPS)
        compact_indexes(nightly.store)
        nightly.mill.export().write(out / "rows.jsonl")
        nightly.mill.backup(out / "backup")
        with Tidemill(out / "restored") as restored:
            restored.restore(out / "backup")
        assert (embedded.home / "tidemill.db-wal").exists()
        assert modes(embedded.home, out) == {0o700, 0o600}


def test_an_export_keeps_the_mode_of_the_file_that_it_replaces(embedded, tmp_path):
    (target := tmp_path / "rows.jsonl").touch()
    target.chmod(0o644)
    with opened(embedded) as nightly:
        nightly.job(embedded.write(["one"]))
        nightly.mill.export().write(target)
    assert target.read_text()
    assert mode(target) == 0o644


def test_a_backup_into_a_prepared_folder_is_shared_as_that_is(embedded, tmp_path):
    with opened(embedded) as nightly:
        nightly.mill.backup(folder := made(tmp_path / "backup", 0o2750))
    assert modes(folder) == {0o2750, 0o640}


@pytest.mark.parametrize("is_apart", [False, True])
def test_an_open_home_is_mended_but_for_what_is_not_tidemills(embedded, tmp_path, is_apart):
    home, storage = embedded.home, (embedded.folder if is_apart else embedded.home) / "storage"
    embedded.set(storage_url=storage if is_apart else "")
    embedded.write({"old doctor.txt": "old doctor"})
    fill(embedded)
    elsewhere = made(tmp_path / "elsewhere", 0o755)
    theirs = [home / "notes.txt", storage / "notes.txt", elsewhere / "linked", elsewhere / "hard"]
    for path in theirs:
        path.touch()
    loosen(home, storage, elsewhere)
    links = [home / "workers.log", home / "temporary", storage / "scratch/link", storage / "scratch/hard"]
    links[0].symlink_to(elsewhere / "linked")
    links[1].symlink_to(elsewhere)
    links[2].symlink_to(elsewhere)
    links[3].hardlink_to(elsewhere / "hard")

    Tidemill(home, storage_url=str(storage) if is_apart else None).close()
    own = {*home.rglob("*"), *storage.rglob("*")} - {*theirs, *links}
    assert {mode(path) for path in own} == {0o700, 0o600}
    assert [mode(path) for path in (*theirs, home, elsewhere)] == [0o644] * 4 + [0o755] * 2


def test_a_folder_that_is_no_storage_is_left_alone(tmp_path):
    (tmp_path / "project/scratch").mkdir(parents=True)
    loosen(tmp_path / "project")
    Tidemill(tmp_path / "home", storage_url=str(tmp_path / "project")).close()
    assert modes(tmp_path / "project") == {0o755}


def test_mending_goes_on_after_any_interruption_and_then_enters_no_folder(tmp_path, monkeypatch):
    for name in ("a/b/1", "a/b/2", "a/c/3", "d/4"):
        files.write_atomically(tmp_path / name, b"")
    chmod = os.chmod
    for allowed in range(9):
        loosen(tmp_path)
        left = iter(range(allowed))

        def cut_short(*arguments, left=left, **options):
            if next(left, None) is None:
                raise KeyboardInterrupt
            chmod(*arguments, **options)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(os, "chmod", cut_short)
            files.mend(tmp_path, ".*")
        files.mend(tmp_path, ".*")
        assert modes(tmp_path) == {0o700, 0o600}
    listed, listdir = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda folder: listed.append(folder) or listdir(folder))
    files.mend(tmp_path, ".*")
    assert len(listed) == 1


def as_user(user, act, mask=0o077):
    assert os.waitpid(start_as(user, act, mask), 0)[1] == 0


def start_as(user, act, mask=0o077):
    """In a fork, since the interpreter's own files may be closed to that user."""
    if not (pid := os.fork()):
        try:
            os.setgroups([] if user == OUTSIDER else [TEAM])
            os.setgid(user)
            os.setuid(user)
            os.umask(mask)
            act()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    return pid


@pytest.fixture
def public_site(make_site, monkeypatch):
    """One that other users can reach. A first run has imported all that they will need."""
    with tempfile.TemporaryDirectory() as folder:
        for name in ("XDG_CONFIG_HOME", "TIDEMILL_CACHE"):
            monkeypatch.setenv(name, f"{folder}/{name}")
        monkeypatch.chdir(folder)
        site = make_site(name=folder)
        site.write({f"{text}.txt": text for text in ("old doctor", "red car", "low tide")})
        fill(site)
        with Tidemill(site.home) as mill:
            list(mill.export())
        shutil.rmtree(site.home)
        loosen(site.folder)
        for path in (site.desk, *site.desk.iterdir()):
            path.chmod(0o777)
        yield site


@as_root
@pytest.mark.parametrize(("permissions", "owner"), [(0o2770, 0), (0o2775, 0), (0o770, 0), (0o775, ANN)])
def test_two_members_share_a_home_and_an_outsider_reads_nothing(public_site, permissions, owner):
    site = public_site
    home, storage = (made(site.folder / name, permissions, owner, TEAM) for name in ("home", "storage"))
    site.set(storage_url=storage)

    def first():
        with Tidemill(home, storage_url=str(storage)) as mill:
            fill(site, "old doctor")
            mill.jobs()
            Doorbell(home / "broker.db-bells")
            # Gone without closing, as one who is still at work leaves SQLite's log.
            os._exit(0)

    def second():
        fill(site, "red car")
        for bell in (home / "broker.db-bells").iterdir():
            os.close(os.open(bell, os.O_RDWR))
        with Tidemill(home, storage_url=str(storage)) as mill:
            assert len(list(mill.export())) == 2
            for path in filter(Path.is_file, storage.rglob("*")):
                assert path.read_bytes()

    def outsider():
        assert [path for path in every if os.access(path, os.R_OK)] == []
        with pytest.raises(SetupError, match="private to another user"):
            Tidemill(home)

    as_user(ANN, first)
    assert (home / "tidemill.db-wal").exists()
    as_user(BEN, second, mask=0)
    as_user(ANN, lambda: fill(site, "low tide"))
    every = [*home.rglob("*"), *storage.rglob("*")]
    assert {(mode(path), path.stat().st_gid) for path in every} == {(0o2770, TEAM), (0o660, TEAM)}
    assert {path.stat().st_uid for path in every} == {ANN, BEN}
    as_user(OUTSIDER, outsider)


@as_root
@pytest.mark.parametrize("permissions", [0o2770, 0o770])
def test_members_open_a_home_at_the_same_time(public_site, permissions):
    home = made(public_site.home, permissions, 0, TEAM)
    as_user(ANN, lambda: Tidemill(home).close())

    def come_and_go():
        with Tidemill(home) as mill:
            for _ in range(300):
                assert mill.jobs() == []
                mill.store.close()

    started = [start_as(user, come_and_go) for user in (ANN, BEN)]
    assert [os.waitpid(pid, 0)[1] for pid in started] == [0, 0]


@as_root
def test_a_private_home_can_be_shared_later_and_mending_minds_other_members(public_site):
    site = public_site
    home = made(site.home, 0o775, ANN, ANN)
    as_user(ANN, lambda: fill(site, "old doctor"), mask=0o002)
    assert modes(home) == {0o700, 0o600}
    os.chown(home, -1, TEAM)
    home.chmod(0o2770)
    as_user(ANN, lambda: Tidemill(home).close())
    (home / "tidemill.db").chmod(0o666)
    as_user(BEN, lambda: fill(site, "red car"))
    assert mode(home / "tidemill.db") == 0o666
    as_user(ANN, lambda: Tidemill(home).close())
    assert modes(home) == {0o2770, 0o660}


@as_root
def test_a_read_only_home_is_read_and_stays_read_only(public_site):
    site = public_site
    home = made(site.home, 0o700, ANN, ANN)
    as_user(ANN, lambda: fill(site))
    for path in (home, *home.rglob("*")):
        path.chmod(0o555 if path.is_dir() else 0o444)

    def read():
        with Tidemill(home) as mill:
            assert len(list(mill.export())) == 1

    as_user(ANN, read)
    assert modes(home) == {0o555, 0o444}
