"""The five rules of the record, on plain dictionaries. It knows nothing of Tidemill's code or tables.

A file's content is a text, or for an archive a tuple of (name, content). Steps are a dictionary from a step's
name to its level, which only `weigh` heeds. The model is told when a run reads its file and when it ends,
since workers choose that, and says what every record then holds.
"""

from dataclasses import dataclass, field
from itertools import count
from typing import Any

TEXT_STEPS = ("parse", "reverse")


def is_within(name, folder):
    return name == folder or name.startswith((f"{folder}/", f"{folder}!/"))


def top_of(name):
    return name.partition("!/")[0]


def is_archive(content):
    return isinstance(content, tuple)


def members_of(name, content):
    return {f"{name}!/{inner}": held for inner, held in content} if is_archive(content) else {}


def family_of(name, content):
    """The file and all that lies within it, however deep."""
    family = {name: content}
    for member, held in members_of(name, content).items():
        family |= family_of(member, held)
    return family


def applies(step, content):
    """Every step counts for an archive."""
    return bool(content) and not (isinstance(content, str) and step == "look")


def with_required(steps):
    return steps | {"parse": 0} if "chunk" in steps and not steps.keys() & TEXT_STEPS else steps


def merged(meta, given):
    return {key: value for key, value in (meta | given).items() if value not in (None, "")}


@dataclass
class Run:
    """One file in one job."""

    name: str
    steps: dict
    # Its place among all listings.
    listing: int
    # Unset until it has read its file.
    content: Any = None
    # Whether it only computes again what a run with these steps once gave.
    repeats: bool = False
    has_looked: bool = True
    # Which write of the file it has read, and the metadata that the file had when it was listed.
    version: int | None = None
    meta: dict = field(default_factory=dict)


@dataclass
class Result:
    listing: int
    level: int
    output: Any
    failed: bool = False


@dataclass
class Record:
    meta: dict = field(default_factory=dict)
    content: Any = None
    # Of the latest run that has read the file, and of the latest that could not.
    listing: int = 0
    missed: int = 0
    version: int | None = None
    # Every step that it has been through, on these bytes or earlier ones.
    steps: dict = field(default_factory=dict)
    # For each, the steps of the run that last asked for it.
    asked_with: dict = field(default_factory=dict)
    # Of these bytes alone.
    results: dict = field(default_factory=dict)
    # How the latest run ended, if it gave nothing: `unreached`, `failed`, `skipped` or `cancelled`.
    incident: str | None = None

    @property
    def stale(self):
        return sorted(step for step in self.steps if step not in self.results and applies(step, self.content))

    @property
    def status(self):
        if self.incident:
            return "failed" if self.incident == "unreached" else self.incident
        if self.content == "" or any(result.failed for result in self.results.values()):
            return "failed"
        if self.results:
            return "done"
        return "pending"

    def is_behind(self, run):
        """A repeat is as old as the record, unless it has had to read the file anew."""
        return run.listing > self.listing or (run.listing == self.listing and not run.repeats)

    def note(self, run, steps):
        self.steps |= {step: run.steps[step] for step in steps}
        self.asked_with |= dict.fromkeys(steps, run.steps)

    def output(self, step):
        return self.results[step].output if step in self.results else None


class Model:
    """One tenant."""

    def __init__(self):
        self.records = {}
        # Each ingest of a folder, oldest first: (folder, steps, meta).
        self.watches = []
        # By content.
        self.corrections = {}
        self.forgotten = set()
        # When a reindex found each of these gone.
        self.deleted = {}
        self._listings = count(1)

    def tick(self):
        return next(self._listings)

    def list(self, name, steps, meta=None):
        """Rule 2: metadata merges as the file is listed."""
        record = self.records.setdefault(name, Record())
        record.meta = merged(record.meta, meta or {})
        self.forgotten.discard(name)
        return Run(name, with_required(steps), self.tick(), meta=record.meta)

    def see_anew(self, run):
        """Its file has changed since it was listed. If a reindex has missed it meanwhile, it is back."""
        run.listing = self.tick()
        self.records.setdefault(run.name, Record(run.meta))

    def repeat(self, name, steps):
        """It has not looked at the file, so it is as old as the record."""
        record = self.records[name]
        return Run(name, with_required(steps), record.listing, repeats=True, meta=record.meta)

    def catch_up(self, name, level):
        """A reindex's run on a file that is out of reach: its own steps, on the bytes that it last had."""
        record = self.records[name]
        steps = record.steps | ({"weigh": level} if level is not None and "weigh" in record.steps else {})
        return Run(name, with_required(steps), record.listing, has_looked=False, meta=record.meta)

    def unpack(self, run):
        """The runs of an archive's members."""
        is_current = run.name in self.records and self.records[run.name].content == run.content
        names = members_of(run.name, run.content)
        for name in names if is_current else ():
            self.records.setdefault(name, Record())
        return [Run(name, run.steps, run.listing, repeats=run.repeats) for name in names]

    def end(self, run, how="read"):
        """Rules 1, 3 and 4. `how` is `read`, `cancelled` or `unreached`."""
        was_deleted = run.listing < self.deleted.get(top_of(run.name), 0)
        if (record := self.records.get(run.name)) is None or (was_deleted and how != "read"):
            return
        is_latest = run.listing >= record.listing and not was_deleted
        # A later listing's error stands, whichever run ends first.
        is_missed_since = record.incident == "unreached" and record.missed > run.listing
        if how == "unreached":
            record.note(run, run.steps if record.content is None else ())
            if is_latest:
                record.missed, record.incident = max(run.listing, record.missed), how
        elif run.content is None:
            record.incident = record.incident or (how if record.content is None else None)
        elif run.content != record.content and not is_latest and (record.content is not None or was_deleted):
            record.note(run, run.steps.keys() - record.steps.keys() if how == "read" else ())
        elif how == "read":
            is_skipped = run.content != "" and not any(applies(step, run.content) for step in run.steps)
            if run.content != record.content:
                record.incident = "skipped" if is_skipped else None
            elif record.incident in ("skipped", "cancelled"):
                record.incident = record.incident if is_skipped else None
            elif record.incident and run.repeats and record.is_behind(run) and self._fails(run):
                # To fail again mends nothing.
                record.incident = "failed"
            elif record.is_behind(run) and (run.has_looked or record.incident != "unreached"):
                record.incident = None
            self._take_bytes(run, record)
            self._take_outputs(run, record)
        elif run.content != record.content:
            self._take_bytes(run, record)
            record.incident = how
        if is_missed_since:
            record.incident = "unreached"

    def _take_outputs(self, run, record):
        for step in run.steps:
            old = record.results.get(step)
            is_anothers = run.repeats and record.asked_with.get(step, run.steps) != run.steps
            new = self._result(run, step, run.steps[step]) if applies(step, run.content) else None
            has_chunks = step == "chunk" and old and old.output
            read = {one for one in TEXT_STEPS if has_chunks and one in record.asked_with[step]}
            reads = TEXT_STEPS & run.steps.keys()
            # Chunks of all the text prevail over those of some of it.
            if has_chunks and reads < {one for one in read if record.output(one)}:
                continue
            is_better = old and (
                (old.failed and not new.failed) or (has_chunks and read < reads and not run.repeats)
            )
            if old and (is_anothers or (old.listing > run.listing and not is_better)):
                continue
            if old and new.failed and old.output:
                record.incident = "failed" if run.listing >= record.listing else record.incident
                continue
            if old and old.failed and old.listing == record.listing > run.listing:
                record.incident = "failed"
            record.note(run, [step])
            if new:
                new.listing = old.listing if old and run.repeats else new.listing
                record.results[step] = new

    def _take_bytes(self, run, record):
        if record.is_behind(run) and (run.has_looked or run.version):
            record.listing, record.version = run.listing, run.version
        if run.content == record.content:
            return
        kept = members_of(run.name, run.content)
        for former in members_of(run.name, record.content).keys() - kept.keys():
            self._drop(former)
        record.content, record.results = run.content, {}

    def _result(self, run, step, level):
        if is_archive(run.content):
            return Result(run.listing, level, None)
        texts = {"parse": run.content, "reverse": run.content[::-1]}
        if step == "weigh":
            failed = run.content.startswith(f"sour{level}")
            return Result(run.listing, level, None if failed else {"level": level, "of": run.content}, failed)
        if step == "chunk":
            read = [texts[one] for one in TEXT_STEPS if one in run.steps]
            correction = self.corrections.get(run.content)
            return Result(run.listing, level, [correction] if correction else read)
        return Result(run.listing, level, texts[step])

    def _fails(self, run):
        steps = (step for step in run.steps if applies(step, run.content))
        return any(self._result(run, step, run.steps[step]).failed for step in steps)

    def _drop(self, name):
        self.records = {one: record for one, record in self.records.items() if not is_within(one, name)}

    def texts(self, name):
        record = self.records[name]
        read = [text for step in TEXT_STEPS if (text := record.output(step))]
        return [self.corrections[record.content]] if read and record.content in self.corrections else read

    def meta(self, name):
        return self.records[top_of(name)].meta

    def holders(self, content):
        return {name: record for name, record in self.records.items() if record.content == content}

    def correct(self, content, text):
        """Returns the files whose chunks must be made again."""
        self.corrections[content] = text
        return [name for name, record in self.holders(content).items() if record.results.pop("chunk", None)]

    def computed_from(self, content):
        """The records of these bytes that some step applies to."""
        return {name: one for name, one in self.holders(content).items() if one.results or one.stale}

    def clear(self, content):
        for record in self.computed_from(content).values():
            record.results, record.incident = {}, None

    def forget(self, name):
        """Rule 5. Returns how many records go."""
        gone = [one for one in self.records if is_within(one, name)]
        self.forgotten |= {one for one in (*gone, *self.deleted) if is_within(one, name)}
        self.watches = [watch for watch in self.watches if not is_within(watch[0], name)]
        self._drop(name)
        return len(gone)

    def delete(self, name):
        self.deleted[name] = self.tick()
        self._drop(name)

    def watched(self, name):
        """The steps and metadata of the watches over it."""
        steps, meta = {}, {}
        for folder, own_steps, own_meta in self.watches:
            if is_within(name, folder):
                steps, meta = steps | with_required(own_steps), merged(meta, own_meta)
        return steps, meta

    def watched_around(self, scope):
        return {one for one, *_ in self.watches if is_within(one, scope) or is_within(scope, one)}

    def set_level(self, folders, level):
        for folder, steps, _ in self.watches:
            if level is not None and "weigh" in steps and folder in folders:
                steps["weigh"] = level

    def has_another_level(self, run):
        record = self.records.get(run.name)
        old = record and record.content == run.content and record.results.get("weigh")
        return bool(old) and run.steps.get("weigh", old.level) != old.level

    def wanted(self, name, level=None):
        """Rule 5: the steps that a reindex runs on it. `level` is a new one for `weigh`."""
        steps = self.watched(name)[0] | (self.records[name].steps if name in self.records else {})
        return steps | {"weigh": level} if level is not None and "weigh" in steps else steps

    def is_behind(self, name, content, steps):
        """Whether running these steps on this content would mend a record of the file or of a member."""
        for member, held in family_of(name, content).items():
            record = self.records.get(member)
            if not record or record.content != held or record.incident == "unreached" or record.stale:
                return True
            if record.incident == "failed":
                # It need not be tried again while nothing has changed.
                continue
            # Chunks are of all the text.
            if record.output("chunk") and not steps.keys() & TEXT_STEPS <= record.asked_with["chunk"].keys():
                return True
            own = steps if member == name else self.watched(name)[0] | record.steps
            for step in (step for step in own if applies(step, held)):
                if step not in record.results or record.results[step].level != steps.get(step, own[step]):
                    return True
        return False
