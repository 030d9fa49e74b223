"""Plays a history of commands on Tidemill and on the model of the record, and compares the two."""

import functools
import hashlib
import io
import json
import os
import secrets
import shutil
import zipfile
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from unittest import mock

from harness.feed import Mirror
from harness.nightly import opened
from harness.record_model import Model, family_of, is_archive, is_within, top_of
from tidemill.sources import stamps
from tidemill.steps.registry import installed
from tidemill.store.queries.hot_cache import HotCache, Wanted

TEXTS = ("tide", "pond", "mill", "sour0", "sour1", "")
ARCHIVES = {
    "one": (("m.txt", "tide"),),
    "two": (("m.txt", "tide"), ("n.txt", "pond")),
    "other": (("m.txt", "mill"), ("n.txt", "sour0")),
    "nested": (("m.txt", "tide"), ("in.zip", (("k.txt", "pond"),))),
    "renested": (("in.zip", (("k.txt", "mill"), ("l.txt", "tide"))),),
    "": "",
}
TEXT_FILES, ARCHIVE_FILES = ("a.txt", "b.txt", "sub/c.txt"), ("box.zip", "sub/bag.zip")
FILES = (*TEXT_FILES, *ARCHIVE_FILES)
FOLDERS = ("", "sub")
STEPS = (
    "parse",
    "chunk",
    "reverse",
    "weigh",
    "weigh=1",
    "look",
    "parse,weigh",
    "reverse,chunk",
    "parse,reverse,chunk,weigh,look",
)
METAS = (
    None,
    None,
    {"team": "hr"},
    {"team": "legal"},
    {"year": 2024},
    {"team": ""},
    {"team": None, "year": 1},
)
FILTERS = ({"team": "hr"}, {"team": "legal"}, {"year": 2024})

_TENANT = (0, 0, 0, 1)
_WHICH = range(6)
# How many stages run straight after a command. None is all of them.
_THEN = (None, None, None, 0, 0, 0, 1, 1, 2, 3)
# Each operation with how common it is, and the choices for each argument.
OPERATIONS = {
    "ingest": (8, {"tenant": _TENANT, "place": ("", "", "", "sub", *FILES), "steps": STEPS, "meta": METAS}),
    "edit": (3, {"name": TEXT_FILES, "text": TEXTS}),
    "pack": (2, {"name": ARCHIVE_FILES, "members": tuple(ARCHIVES)}),
    "move": (1, {"which": _WHICH, "to": _WHICH}),
    "delete": (2, {"which": _WHICH}),
    "spoil": (1, {"which": _WHICH}),
    "work": (3, {"stages": (None, 1, 2, 3, 5), "first": (0, -1)}),
    "pause": (3, {"which": _WHICH}),
    "resume": (2, {"which": _WHICH}),
    "cancel": (3, {"which": _WHICH}),
    "retry": (4, {"which": _WHICH}),
    "correct": (3, {"tenant": _TENANT, "which": _WHICH, "text": ("right", "truer")}),
    "clear": (2, {"tenant": _TENANT, "which": _WHICH, "reprocess": (False, True)}),
    "forget": (1, {"tenant": _TENANT, "place": (*FOLDERS, *FILES)}),
    "reindex": (4, {"tenant": _TENANT, "scope": (None, None, "sub"), "level": (None, None, 0, 1)}),
}
for _name in ("ingest", "resume", "retry", "correct", "clear", "reindex"):
    OPERATIONS[_name][1]["then"] = _THEN
START = {"texts": (("tide", "pond", "tide"), ("sour0", "mill", "sour1")), "members": ("two", "nested", None)}

_OUT_OF_REACH = ("missing", "unreadable", "changed")


@contextmanager
def bench(site):
    """A site on which many histories can be played, one after another."""
    steps = {name.lower(): f"harness.record_steps:{name}" for name in ("Reverse", "Weigh", "Look")}
    # Each write here is given a time of its own, so there is no tick of the clock to wait for.
    with (
        mock.patch.dict(installed(), steps),
        mock.patch.object(stamps, "_FINE_TICK_NS", 0),
        opened(site) as one,
    ):
        yield one


@functools.lru_cache(64)
def bytes_of(content):
    if not is_archive(content):
        return content.encode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, held in content:
            archive.writestr(zipfile.ZipInfo(name), bytes_of(held))
    return buffer.getvalue()


def hash_of(content):
    return None if content is None else hashlib.sha256(bytes_of(content)).hexdigest()


@dataclass
class _File:
    # None while it cannot be read.
    content: object
    # Changes with each write or move.
    version: int


@dataclass
class _Tenant:
    mill: object
    model: Model
    rows: Mirror
    chunks: Mirror
    # Every content that each file has had.
    held: dict = field(default_factory=dict)


@dataclass
class _Job:
    job: object
    tenant: _Tenant
    command: object
    # For a reindex: what happens to the watches once it is whole.
    when_whole: object = None
    # `paused` or `cancelled`, if it must stay so.
    stopped: str | None = None
    # By name: the runs that have yet to end, each with the version that was listed, and those that have.
    open: dict = field(default_factory=dict)
    ended: dict = field(default_factory=dict)
    unpublished: list = field(default_factory=list)


class History:
    """Two fresh tenants on a fresh folder. Each operation is a method that says whether it applied."""

    def __init__(self, nightly, texts=("tide", "pond", "tide"), members=None):
        self.nightly, self.hot = nightly, HotCache(nightly.store)
        # In every text, so that no history is answered from another's results.
        self.salt = "".join(secrets.choice("bcdfghkmnpqrvwxz") for _ in range(8))
        self.folder = nightly.site.inbox / self.salt
        (self.folder / "sub").mkdir(parents=True)
        # On PostgreSQL a file is copied as it is listed, since workers may be elsewhere.
        self.copies_files = nightly.site.setup != "embedded"
        self.disk, self.contents, self.jobs, self.clock = {}, {}, {}, 0
        self.tenants = []
        for at in range(2):
            mill = nightly.mill.for_tenant(f"{self.salt}{at}")
            self.tenants.append(
                _Tenant(mill, Model(), *(Mirror(mill, chunks=one, vectors=False) for one in (False, True)))
            )
        for name, text in zip(TEXT_FILES, texts, strict=True):
            self.edit(name, text)
        if members:
            self.pack("box.zip", members)
        self._touched = set()

    def play(self, operation, then=0, **arguments):
        if getattr(self, operation)(**arguments) is False:
            return False
        self.compare()
        if then != 0:
            self.work(then)
            self.compare()
        return True

    def finish(self):
        """Whatever has happened, one reindex makes the records whole, and the next has nothing to do."""
        while self.resume(0) is not False:
            pass
        self.work()
        self.compare()
        for at, tenant in enumerate(self.tenants):
            if tenant.model.records or tenant.model.watches:
                self.play("reindex", then=None, tenant=at)
                assert not tenant.mill.reindex().start(), "a second reindex has work to do"
        for job in self.jobs.values():
            now = {self._name(row.source): (row.status, row.sha256) for row in job.job.results()}
            then = {name: ending for name, (_, *ending) in job.ended.items()}
            _agree(f"history of job {job.job.id}", {name: list(one) for name, one in now.items()}, then)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for job in self.jobs.values():
            if job.open:
                job.job.cancel()
        self.nightly.run()
        shutil.rmtree(self.folder)

    # What happens to the files.

    def edit(self, name, text):
        self._write(name, self._salted(text))

    def pack(self, name, members):
        self._write(name, self._salted(ARCHIVES[members]))

    def move(self, which, to):
        if not (name := _pick([name for name, file in self.disk.items() if file.content is not None], which)):
            return False
        place = _pick([one for one in FILES if one[-4:] == name[-4:] and f"/{one}" != name], to)
        self._write(place, self.disk[name].content)
        return self._unlink(name)

    def delete(self, which):
        return self._unlink(name) if (name := _pick(self.disk, which)) else False

    def spoil(self, which):
        """A link to itself is unreadable even for root."""
        if not (name := _pick(self.disk, which)):
            return False
        self._unlink(name)
        os.symlink(self._path(name), self._path(name))
        self.disk[name] = _File(None, 0)
        return True

    def _salted(self, content):
        if is_archive(content):
            return tuple((name, self._salted(held)) for name, held in content)
        return content and f"{content}{self.salt}"

    def _write(self, name, content):
        name, self.clock = f"/{name}", self.clock + 1
        if name in self.disk:
            self._unlink(name)
        with open(self._path(name), "wb") as file:
            file.write(bytes_of(content))
        os.utime(self._path(name), (self.clock, self.clock))
        self.disk[name] = _File(content, self.clock)
        self.contents |= {hash_of(held): held for held in family_of(name, content).values()}

    def _unlink(self, name):
        os.unlink(self._path(name))
        del self.disk[name]

    def _path(self, name):
        return f"{self.folder}{name}"

    def _name(self, source):
        return source.removeprefix(str(self.folder))

    # Commands.

    def ingest(self, tenant, place, steps, meta=None):
        tenant, place = self.tenants[tenant], place and f"/{place}"
        if place[1:] in FILES and place not in self.disk:
            return False
        command = place, steps, meta
        steps = {step: int(level or 0) for step, _, level in (one.partition("=") for one in steps.split(","))}
        params = {"weigh.level": steps["weigh"]} if "weigh" in steps else {}
        started = tenant.mill.ingest(self._path(place), steps=list(steps), params=params, meta=meta)
        if place[1:] in FOLDERS:
            tenant.model.watches.append((place, dict(steps), meta or {}))
        job = self._follow(tenant, started, command)
        for name in sorted(name for name in self.disk if is_within(name, place)):
            self._open(job, tenant.model.list(name, steps, meta))
        return self._observe()

    def reindex(self, tenant, scope=None, level=None):
        tenant, scope = self.tenants[tenant], f"/{scope}" if scope else ""
        model = tenant.model
        tops = [name for name in model.records if name == top_of(name) and is_within(name, scope)]
        if level is not None and not any("weigh" in model.records[name].steps for name in tops):
            return False
        named = [self._path(scope)] if scope else []
        started = tenant.mill.reindex(*named, params={} if level is None else {"weigh.level": level}).start()
        for name in tops:
            if name not in self.disk and self._is_really_gone(model, name, scope):
                model.delete(name)
        when_whole = functools.partial(model.set_level, model.watched_around(scope), level)
        if not started:
            when_whole()
        needed, allowed, wanted = set(), set(), {}
        for name, file in self.disk.items():
            wanted[name] = model.wanted(name, level)
            if not is_within(name, scope) or name in model.forgotten or file.content is None:
                continue
            if wanted[name] and model.is_behind(name, file.content, wanted[name]):
                needed.add(name)
            elif name in tops and (is_archive(file.content) or model.records[name].version != file.version):
                allowed.add(name)
        # What has yet to be read, is out of reach or has failed may be left alone or tried.
        allowed |= {name for name in tops if name in model.records and self._is_unsettled(tenant, name)}
        listed = set()
        for one in started:
            job = self._follow(tenant, one, "reindex")
            job.when_whole = when_whole
            names = {self._name(row.source) for row in one.results()}
            if job.open or job.ended:
                names = {name for name in names if top_of(name) in needed}
            for name in _outermost(names):
                if name in self.disk and self.disk[name].content is not None:
                    meta = None if name in model.records else model.watched(name)[1]
                    self._open(job, model.list(name, wanted[name], meta))
                else:
                    self._open(job, model.catch_up(name, level))
                listed.add(top_of(name))
        assert needed <= listed, f"reindex left out {sorted(needed - listed)}"
        assert listed <= needed | allowed, f"reindex took {sorted(listed - needed - allowed)} for nothing"
        self._touched.add(id(tenant))
        return self._observe()

    def _is_really_gone(self, model, name, scope):
        """Not if the folder that was ingested is empty. The top one always holds `sub`."""
        folders = [folder for folder, *_ in model.watches if is_within(name, folder)]
        folder = max(folders, key=len, default=scope or name.rpartition("/")[0])
        return not folder or any(is_within(one, folder) for one in self.disk)

    def _is_unsettled(self, tenant, name):
        is_open = any(name in map(top_of, job.open) for job in self.jobs.values() if job.tenant is tenant)
        is_reached = name in self.disk and self.disk[name].content is not None
        return is_open or not is_reached or tenant.model.records[name].incident

    def work(self, stages=None, first=0):
        """Run so many stages, each of the oldest batch or of the newest."""
        if not any(job.open for job in self.jobs.values()):
            return False
        done = 0
        while done != stages and (batches := self.nightly.batches()):
            self.nightly.advance(batches[first])
            done += 1
            # The order in which runs end matters only among several jobs.
            if sum(bool(job.open) for job in self.jobs.values()) > 1:
                self._observe()
        self._observe()
        stuck = [job.job.id for job in self.jobs.values() if job.open and not job.stopped]
        assert stages is not None or not stuck, f"jobs {stuck} cannot go on"
        return True

    def pause(self, which):
        if not (job := self._pick_job(which, lambda job: job.open and not job.stopped)):
            return False
        job.job.pause()
        job.stopped = "paused"
        return True

    def resume(self, which):
        if not (job := self._pick_job(which, lambda job: job.stopped == "paused")):
            return False
        job.job.resume()
        job.stopped = None
        self._publish(job)
        return self._observe()

    def cancel(self, which):
        if not (job := self._pick_job(which, lambda job: job.open)):
            return False
        count = len(job.open)
        job.stopped = "cancelled"
        _agree("items cancelled", job.job.cancel(), count)
        return self._observe()

    def retry(self, which):
        def failures(job):
            return [name for name, (_, status, _) in job.ended.items() if status == "failed"]

        if not (job := self._pick_job(which, failures)):
            return False
        # What is held back has no say in its record yet.
        unmended = {name for name, record in job.tenant.model.records.items() if record.status == "failed"}
        unmended |= {run.name for run in job.unpublished}
        names = [name for name in failures(job) if name in unmended]
        _agree("items retried", job.tenant.mill.retry(job.job.id), len(names))
        for name in names:
            failed = job.ended[name][0]
            self._open(job, replace(job.tenant.model.list(name, failed.steps), repeats=failed.repeats))
        job.stopped = None if names else job.stopped
        return self._observe()

    def correct(self, tenant, which, text):
        tenant, text = self.tenants[tenant], self._salted(text)
        model = tenant.model
        if not (name := _pick([name for name in model.records if model.texts(name)], which)):
            return False
        content = model.records[name].content
        if model.corrections.get(content) == text:
            return False
        started = tenant.mill.correct(self._path(name), text)
        stale = model.correct(content, text)
        listed = self._follow_all(tenant, started)
        _agree("files whose chunks are made again", listed, set(stale))
        return self._observe()

    def clear(self, tenant, which, reprocess):
        tenant = self.tenants[tenant]
        model = tenant.model
        if not (name := _pick([name for name, record in model.records.items() if record.results], which)):
            return False
        content = model.records[name].content
        cleared = tenant.mill.clear(hash_of(content), reprocess=reprocess)
        listed = self._follow_all(tenant, map(tenant.mill.job, cleared.jobs))
        _agree("files computed again", listed, set(model.computed_from(content) if reprocess else ()))
        if not reprocess:
            model.clear(content)
        return self._observe()

    def forget(self, tenant, place):
        tenant, place = self.tenants[tenant], place and f"/{place}"
        model = tenant.model
        if not any(is_within(name, place) for name in model.records):
            return False
        tenant.mill.forget(self._path(place))
        model.forget(place)
        for job in (job for job in self.jobs.values() if job.tenant is tenant):
            job.open = {name: one for name, one in job.open.items() if not is_within(name, place)}
            job.ended = {name: one for name, one in job.ended.items() if not is_within(name, place)}
            job.unpublished = [one for one in job.unpublished if not is_within(one.name, place)]
            self._publish(job)
        tenant.held = {name: held for name, held in tenant.held.items() if not is_within(name, place)}
        # A correction goes with the last source that has ever held its bytes, and stays while a record does.
        kept = {self.contents[one.sha256] for one in tenant.mill.corrections()}
        assert kept <= set().union(*tenant.held.values()), "a correction of a forgotten file is kept"
        assert all(one in kept for one in model.corrections if model.holders(one)), "a correction is lost"
        model.corrections = {content: text for content, text in model.corrections.items() if content in kept}
        self._touched.add(id(tenant))
        return self._observe()

    # Following jobs, by their own rows.

    def _pick_job(self, which, is_fit):
        return self.jobs.get(_pick([job_id for job_id, job in self.jobs.items() if is_fit(job)], which))

    def _follow(self, tenant, started, command=None):
        """The same command goes on with a paused job, or cancels it and takes over."""
        for job in self.jobs.values():
            if command and job.tenant is tenant and job.stopped == "paused" and _alike(job.command, command):
                state = job.job.counts().state
                job.stopped = state if state in ("paused", "cancelled") else None
        self._touched.add(id(tenant))
        return self.jobs.setdefault(started.id, _Job(started, tenant, command))

    def _follow_all(self, tenant, started):
        """Jobs that compute something again. Returns their files."""
        listed = set()
        for one in (one for one in started if one.id not in self.jobs):
            job, spec = self._follow(tenant, one), one.spec()
            steps = {step: spec.params.get(f"{step}.level", 0) for step in spec.steps}
            for name in _outermost({self._name(row.source) for row in one.results()}):
                self._open(job, run := tenant.model.repeat(name, steps))
                record, now = tenant.model.records[name], self.disk.get(name)
                if now and now.content != record.content:
                    # It takes the file to be as it was last read.
                    job.open[name] = run, _File(record.content, record.version)
                listed.add(name)
        self._touched.add(id(tenant))
        return listed

    def _open(self, job, run):
        job.ended.pop(run.name, None)
        job.unpublished = [one for one in job.unpublished if one.name != run.name]
        job.open[run.name] = run, self.disk.get(run.name)

    def _observe(self):
        """Tell the model which runs have read their files or ended, the earliest listing first."""
        rows, runs = {}, []
        for job in (job for job in self.jobs.values() if job.open or job.unpublished):
            own = rows[job.job.id] = {self._name(row.source): row for row in job.job.results()}
            # A correction or a cleared cache starts again what has ended but is held back.
            for run in [run for run in job.unpublished if own[run.name].status == "pending"]:
                self._open(job, run)
            runs += [(job, *opened) for opened in job.open.values()]
        for job, run, listed in runs:
            self._note_reading(job, run, listed, rows[job.job.id].get(run.name))
        runs.sort(key=lambda one: one[1].listing)
        while runs:
            job, run, _ = runs.pop(0)
            if job.open.get(run.name, (None,))[0] is run:
                members = self._note_ending(job, run, rows[job.job.id][run.name])
                for member in members:
                    self._open(job, member)
                    self._note_reading(job, member, None, rows[job.job.id].get(member.name))
                runs[:0] = [(job, member, None) for member in members]
        for job_id, own in rows.items():
            job = self.jobs[job_id]
            _agree(f"files of job {job_id}", set(own), {*job.open, *job.ended})
            self._publish(job)
        return True

    def _note_reading(self, job, run, listed, row):
        assert row, f"job {job.job.id} has no row for {run.name}"
        content, now = self.contents.get(row.sha256), self.disk.get(run.name)
        if content is not None and content != run.content and run.name == top_of(run.name):
            is_as_listed = listed and listed.content == content
            if (
                now
                and now.content == content
                and now is not listed
                and not (self.copies_files and is_as_listed)
            ):
                job.tenant.model.see_anew(run)
                self._touched.add(id(job.tenant))
                listed = now
            if listed and listed.content == content:
                run.version = listed.version
        if content is not None:
            job.tenant.held.setdefault(run.name, set()).add(content)
        run.content = content

    def _note_ending(self, job, run, row):
        """Returns the runs of its members."""
        if row.status == "pending":
            return []
        how = "cancelled" if row.status == "cancelled" else "read"
        assert how == "read" or job.stopped == "cancelled", f"{run.name} of job {job.job.id} is cancelled"
        if row.error and row.error.code in _OUT_OF_REACH:
            how, (_, listed) = "unreached", job.open[run.name]
            now = self.disk.get(run.name)
            is_steady = run.name != top_of(run.name) or (now and now is listed and now.content is not None)
            assert not is_steady, f"{run.name} is {row.error.code} in job {job.job.id}, but it was there"
        del job.open[run.name]
        job.ended[run.name] = run, row.status, row.sha256
        self._touched.add(id(job.tenant))
        if job.when_whole and how == "read" and job.tenant.model.has_another_level(run):
            job.unpublished.append(run)
        else:
            job.tenant.model.end(run, how)
        return job.tenant.model.unpack(run) if how == "read" else []

    def _publish(self, job):
        """A reindex's new parameter shows only once its job is whole."""
        if job.stopped == "cancelled":
            job.unpublished = []
        if job.when_whole and not job.open and not job.stopped:
            for run in job.unpublished:
                job.tenant.model.end(run)
            job.when_whole()
            job.unpublished, job.when_whole = [], None
            self._touched.add(id(job.tenant))

    # Comparing.

    def compare(self):
        """Everything for the tenants that something has happened to, and the feed of the other."""
        for tenant in self.tenants if self._touched else ():
            if id(tenant) in self._touched:
                self._compare(tenant)
            elif tenant.model.records:
                self._compare_feed(tenant, self._expected(tenant.model))
        for job in self.jobs.values() if self._touched else ():
            if job.stopped:
                _agree(f"state of job {job.job.id}", job.job.counts().state, job.stopped)
        self._touched.clear()

    def _expected(self, model):
        return {
            name: {
                "sha256": hash_of(record.content),
                "status": record.status,
                "has an error": record.status in ("failed", "skipped"),
                "stale": record.stale,
                "meta": model.meta(name),
                "text": "\n\n".join(model.texts(name)),
                "weigh": record.output("weigh"),
                "chunk": record.output("chunk") or [],
            }
            for name, record in model.records.items()
        }

    def _shown(self, rows):
        return {
            self._name(row["source"]): {
                "has an error": row["error"] is not None,
                **{key: row.get(key) for key in ("sha256", "status", "stale", "meta", "text")},
                "weigh": row.get("outputs", row).get("weigh"),
                "chunk": [one["text"] for one in row.get("outputs", row).get("chunk", ())],
            }
            for row in rows
        }

    def _compare(self, tenant):
        mill, model = tenant.mill, tenant.model
        expected = self._expected(model)
        rows = [row.as_dict() for row in mill.export()]
        _agree("export", self._shown(rows), expected)
        self._compare_feed(tenant, expected)
        # The mirror holds what the model does not foretell too, such as `duplicate_of`.
        held = {
            name: row | row.pop("outputs")
            for name, row in ((n, dict(r)) for n, [r] in tenant.rows.held.items())
        }
        _agree("mirror and export", held, {row["source"]: row for row in rows})
        chunks = {}
        for chunk in mill.export(chunks=True):
            chunks.setdefault(chunk.source, []).append(chunk.id)
        _agree(
            "mirror and chunks", {n: [c["id"] for c in own] for n, own in tenant.chunks.held.items()}, chunks
        )
        self._compare_search(tenant, expected)
        self._compare_lookups(tenant, expected)

    def _compare_feed(self, tenant, expected):
        tenant.rows.pull()
        _agree("mirror of rows", self._shown(row for [row] in tenant.rows.held.values()), expected)
        tenant.chunks.pull()
        chunks = {
            self._name(source): [(chunk["text"], chunk["sha256"], chunk["meta"]) for chunk in own]
            for source, own in tenant.chunks.held.items()
        }
        foretold = {
            name: [(text, row["sha256"], row["meta"]) for text in row["chunk"]]
            for name, row in expected.items()
            if row["chunk"]
        }
        _agree("mirror of chunks", chunks, foretold)

    def _compare_search(self, tenant, expected):
        """Each of the words that it holds, together, and each that it no longer does; then one filter."""

        def found(query="", **options):
            return {
                self._name(hit.source): hit.snippet for hit in tenant.mill.search(query, limit=99, **options)
            }

        texts = [text for text in self.contents.values() if text and not is_archive(text)]
        words = [*texts, *(text[::-1] for text in texts), *map(self._salted, ("right", "truer"))]
        hits = found(" ".join(words))
        _agree("search", set(hits), {name for name, row in expected.items() if row["text"]})
        for name, snippet in hits.items():
            assert set(snippet.split()) <= set(expected[name]["text"].split()), (
                f"{name} is found by {snippet}"
            )
        self.clock += 1
        word, wanted = words[self.clock % len(words)], FILTERS[self.clock % len(FILTERS)]
        fitting = {name for name, row in expected.items() if wanted.items() <= row["meta"].items()}
        if self.clock % 2:
            _agree(
                f"search for {word}",
                set(found(word)),
                {n for n in hits if word in expected[n]["text"].split()},
            )
        else:
            _agree(f"search with {wanted}", set(found(" ".join(words), meta=wanted)), fitting & set(hits))

    def _compare_lookups(self, tenant, expected):
        wanted = {Wanted(tenant.mill.tenant, bytes.fromhex(sha256)): sha256 for sha256 in self.contents}
        found = self.hot.look_up(wanted)
        for one, sha256 in wanted.items():
            holders = {name: row for name, row in expected.items() if row["sha256"] == sha256}
            if one not in found:
                assert all(row["status"] != "done" for row in holders.values()), (
                    f"no lookup of {sorted(holders)}"
                )
                continue
            [(name, row)] = self._shown(
                [json.loads(found[one].body or self.hot.fill(one, found[one]))]
            ).items()
            _agree(f"lookup of {name}", row, holders.get(name))


def _pick(choices, which):
    return sorted(choices)[which % len(choices)] if choices else None


def _outermost(names):
    """Members come with their containers."""
    return sorted(name for name in names if not any(name.startswith(f"{other}!/") for other in names))


def _alike(one, other):
    return one == other or ("reindex" not in (one, other) and bool(one) and one[0] == other[0])


def _agree(what, shown, foretold):
    while shown != foretold and isinstance(shown, dict) and isinstance(foretold, dict):
        sides = {
            key: (shown.get(key, "nothing"), foretold.get(key, "nothing")) for key in {*shown, *foretold}
        }
        key = min(key for key, (one, other) in sides.items() if one != other)
        what, (shown, foretold) = f"{what}, {key}", sides[key]
    assert shown == foretold, f"{what}: Tidemill has {shown!r}, the model {foretold!r}"
