"""Exporting to the same folder again leaves no stale file unmentioned."""

import os
from unittest import mock

import pytest
from click.testing import CliRunner

from harness.nightly import opened
from tidemill.cli import tidemill
from tidemill.exports.folders import update_folder


def export(site, folder, *arguments, form="markdown", **variables):
    with mock.patch.dict(os.environ, site.environment | variables, clear=True):
        command = ["export", *map(str, arguments), "--format", form, "--output", str(folder)]
        ended = CliRunner().invoke(tidemill, command, catch_exceptions=False)
    assert ended.exit_code == 0, ended.output
    return ended.stderr


def within(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


def test_only_its_own_untouched_files_are_removed(embedded, tmp_path):
    out, names = tmp_path / "out", ["kept", "old/deep/gone", "edited", "linked"]
    with opened(embedded) as nightly:
        inbox = embedded.write({f"{name}.txt": name for name in names})
        nightly.job(inbox)
        assert export(embedded, out) == f"Files written to {out}: 4.\n"
        export(embedded, out, form="html")
        times = (out / "edited.txt.md").stat()
        (out / "edited.txt.md").write_text("x" * times.st_size)
        os.utime(out / "edited.txt.md", ns=(times.st_atime_ns, times.st_mtime_ns))
        (out / "linked.txt.md").rename(tmp_path / "moved.md")
        (out / "linked.txt.md").symlink_to(tmp_path / "moved.md")
        (out / "mine.md").write_text("my notes")
        (out / "talk.wav.minutes.md").write_text("of another kind")
        nightly.mill.forget(*(inbox / f"{name}.txt" for name in names[1:]))

    said = export(embedded, out)
    assert "removed: 1." in said
    assert f"may be stale: 3, such as {out / 'edited.txt.md'}." in said
    assert within(out / "old") == ["deep", "deep/gone.txt.html"]
    assert "removed: 3." in export(embedded, out, form="html")
    left = [
        "edited.txt.md",
        "kept.txt.html",
        "kept.txt.md",
        "linked.txt.md",
        "mine.md",
        "talk.wav.minutes.md",
    ]
    assert within(out) == left
    assert "removed" not in export(embedded, out)


def test_the_files_of_a_job_or_of_another_store_stay(embedded, tmp_path):
    out = tmp_path / "out"
    with opened(embedded) as nightly:
        inbox = embedded.write({"a.txt": "one", "b.txt": "two"})
        nightly.job(inbox / "a.txt")
        job = nightly.job(inbox / "b.txt")
        export(embedded, out)
        assert "may be stale: 1," in export(embedded, out, job.id)
        other = f"sqlite:///{tmp_path / 'other.db'}"
        assert "may be stale: 2," in export(embedded, out, TIDEMILL_DATABASE_URL=other)
        nightly.mill.forget(inbox)
    assert "removed: 1." in export(embedded, out)
    assert within(out) == ["b.txt.md"]


def test_on_a_server_each_tenant_removes_its_own(embedded, open_service, tmp_path):
    service, out = open_service(embedded), tmp_path / "out"
    callers = {tenant: service.caller(tenant) for tenant in ("ours", "theirs")}

    def exported(tenant):
        return export(embedded, out, TIDEMILL_SERVER_URL=service.url, TIDEMILL_API_KEY=callers[tenant].key)

    for tenant, api in callers.items():
        service.done(api, [(f"{tenant}.txt", tenant)])
        exported(tenant)
    callers["ours"].post("/forget", {"sources": ["ours.txt"]})
    assert "removed" not in exported("theirs")
    assert "removed: 1." in exported("ours")
    assert within(out) == ["theirs.txt.md"]


def test_the_files_of_an_interrupted_export_are_known(embedded, tmp_path):
    out, ledger = tmp_path / "out", tmp_path / "ledger"
    with opened(embedded) as nightly:
        rows = list(nightly.job(embedded.write(["one", "two", "three"])).results())

    def cut_short():
        yield from rows[:2]
        raise KeyboardInterrupt

    update_folder(lambda: rows, "markdown", out, ledger)
    with pytest.raises(KeyboardInterrupt):
        update_folder(iter([rows, cut_short()]).__next__, "markdown", out, ledger)
    assert update_folder(list, "markdown", out, ledger) == (0, 3, [])
    assert within(out) == []
