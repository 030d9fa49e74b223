"""What ingesting would do, and about how long it would take. Nothing is stored and no model is loaded."""

import os
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import msgspec
from sqlalchemy import bindparam, select

from tidemill.datatypes import codec
from tidemill.datatypes.media_info import MediaInfo
from tidemill.datatypes.outcomes import Outcome
from tidemill.datatypes.results import Input, Output, Segment
from tidemill.datatypes.route import Route
from tidemill.errors import InputError, TidemillError
from tidemill.jobs.submit import unlocked_copy
from tidemill.media.containers import is_archive
from tidemill.pipeline.execution import isolated
from tidemill.pipeline.intake import known_sources
from tidemill.pipeline.plan import Finished, Need, input_hash, plan
from tidemill.pipeline.timings import seconds_per_work
from tidemill.sources.fetch import hash_file, is_url, read_steadily
from tidemill.sources.found import Found
from tidemill.steps.base import AnyStep
from tidemill.steps.registry import step_for
from tidemill.store.columns import output_of, problem_of
from tidemill.store.database import Transaction, chunked
from tidemill.store.queries.records import source_key
from tidemill.store.schema.core import contents, recipes, results
from tidemill.store.store import Store
from tidemill.system.child_process import ChildProcess
from tidemill.system.process_pool import ProcessPool, Watcher

# Steps with no model are really run for this long, since they tell how much the later ones have to read.
_TRIAL_SECONDS = 3
_CHARACTERS_PER_PAGE = 2000
_CHARACTERS_PER_SECOND = 15
# Built once, since that costs several times more than to run them.
_CONTENT = select(contents).filter_by(id=bindparam("id"))
_ENDED = (
    select(*results.c["output", "vectors", "artifact", "error_code", "error_message"])
    .where(results.c.status != "pending")
    .filter_by(input_hash=bindparam("hashed"), recipe_id=bindparam("recipe"), superseded_at=None)
)


class Forecast(msgspec.Struct):
    # Items for which something would be computed.
    new: int = 0
    # Items that need nothing computed: unchanged, or copies of bytes seen before or earlier in the job.
    reused: int = 0
    failed: int = 0
    skipped: int = 0
    # Downloads, of which nothing is known until they are made.
    unknown: int = 0
    # For each step, how many inputs it would be given. Verified reuse may spare it some.
    inputs: dict[str, int] = {}
    seconds: float = 0


class _Trials(Watcher):
    """Ends a trial once they have used up their time."""

    seconds_left: float = _TRIAL_SECONDS

    def spend(self, seconds: float) -> None:
        self.seconds_left -= seconds
        if self.seconds_left < 0:
            raise TimeoutError


class Forecaster:
    def __init__(self, store: Store, tenant: str, cores: int, passwords: Sequence[str] = ()) -> None:
        self._store, self._tenant, self._cores = store, tenant, cores
        self._passwords = passwords
        self.forecast = Forecast()
        self._seen: set[int] = set()
        self._trials = _Trials()
        # Files are opened in another process, so that one which crashes or stalls a reader costs only itself.
        start = partial(ChildProcess, store.settings.environment())
        self._reader = ProcessPool(1, stall_seconds=store.settings.stall_seconds, start=start)

    def add(self, route: Route, found: Iterable[Found], *, force: bool = False) -> None:
        steps = [step_for(route_step.recipe) for route_step in route]
        with self._store.read() as tx:
            recipe_ids = [
                None if force else tx.scalar(select(recipes.c.id).filter_by(key=route_step.recipe.key()))
                for route_step in route
            ]
            costs = [seconds_per_work(tx, step, self._cores) for step in steps]
        fates: Counter[str] = Counter()
        for chunk in chunked(found, 200):
            with self._store.read() as tx:
                known = known_sources(tx, (source_key(self._tenant, one.name) for one in chunk))
                for one in chunk:
                    source = None if force else known.get(source_key(self._tenant, one.name))
                    with self._opened(one) as opened:
                        identified = _identify(tx, self._reader, opened, source)
                        if isinstance(identified, str):
                            fates[identified] += 1
                            continue
                        file = None if one.as_last_read or is_url(one.name) else opened.name
                        fate, missing = self._follow(tx, route, steps, recipe_ids, *identified, file)
                    fates[fate] += 1
                    for position, input in missing:
                        name = route[position].recipe.step
                        self.forecast.inputs[name] = self.forecast.inputs.get(name, 0) + 1
                        self.forecast.seconds += costs[position] * input.work
        for fate, count in fates.items():
            setattr(self.forecast, fate, getattr(self.forecast, fate) + count)
        self.forecast.seconds = round(self.forecast.seconds, 1)

    @contextmanager
    def _opened(self, one: Found) -> Iterator[Found]:
        """A passing copy in place of a file that one of the passwords opens."""
        is_local = not (one.outcome or one.as_last_read or is_url(one.name))
        if not (self._passwords and is_local and (copy := unlocked_copy(one.name, self._passwords))):
            yield one
            return
        with tempfile.NamedTemporaryFile(suffix=".pdf") as file:
            file.write(copy)
            file.flush()
            yield Found(os.fsencode(file.name), len(copy))

    def _follow(
        self,
        tx: Transaction,
        route: Route,
        steps: list[AnyStep],
        recipe_ids: list[int | None],
        sha256: bytes,
        shape: MediaInfo,
        file: bytes | None,
    ) -> tuple[str, list[Need]]:
        """Plans one content to its end, with a stand-in for each result that is missing."""
        identity = hash((sha256, shape.format, id(route)))
        is_copy = identity in self._seen
        self._seen.add(identity)
        if is_copy and any(shape.kind in step.kinds for step in steps):
            return "reused", []
        read = {at for route_step in route for at in route_step.reads.values()}
        finished: dict[int, list[Finished]] = {}
        missing = []
        while not isinstance(decision := plan(route, steps, shape, finished), Outcome):
            for need in decision:
                stored = _stored(tx, recipe_ids[need.position], input_hash(sha256, shape, need.input))
                if stored:
                    output = stored.output and output_of(stored.output, stored.vectors, stored.artifact)
                    end = Finished(need.input.part, not stored.output, problem_of(stored), output)
                else:
                    missing.append(need)
                    guess = (
                        self._stand_in(steps[need.position], need.input, shape, file)
                        if need.position in read
                        else None
                    )
                    end = Finished(need.input.part, False, None, guess)
                finished.setdefault(need.position, []).append(end)
        return "new" if missing else "reused" if decision.status == "done" else decision.status, missing

    def _stand_in(self, step: AnyStep, input: Input, shape: MediaInfo, file: bytes | None) -> Output:
        if file and not step.infers and self._trials.seconds_left > 0:
            with suppress(TimeoutError, TidemillError):
                tried = self._reader.call(self._trials, isolated.prepare, step.recipe, input, file, shape)
                return tried if isinstance(tried, Output) else Output()
        if not step.gives_text:
            return Output(vectors=bytes(4))
        part = input.part
        if shape.seconds:
            length = _CHARACTERS_PER_SECOND * int((part.end or shape.seconds) - (part.start or 0))
            return Output([Segment("?" * length)])
        pages = (
            part.last_page - (part.page or 1) + 1 if part.last_page else 1 if part.page else shape.pages or 1
        )
        length = min(_CHARACTERS_PER_PAGE, shape.size or _CHARACTERS_PER_PAGE) // (
            4 if shape.kind == "image" else 1
        )
        return Output([Segment("?" * length)] * pages)


def _identify(tx: Transaction, reader: ProcessPool, one: Found, source: Any) -> tuple[bytes, MediaInfo] | str:
    """Its hash and shape, or else its fate."""
    if one.outcome:
        return one.outcome.status
    if one.is_unchanged(source):
        content = tx.connection.execute(_CONTENT, {"id": source.content_id}).one()
        if content.verdict:
            return "reused" if content.verdict == "done" else str(content.verdict)
        return content.sha256, codec.decode(content.shape, MediaInfo)
    if is_url(one.name):
        return "unknown"
    sniff = partial(reader.call, Watcher(), isolated.sniff, one.name, os.path.basename(one.name))
    try:
        (shape, hashed), _ = read_steadily(one.name, lambda: (sniff(), hash_file(one.name)))
    except InputError as error:
        return Outcome.of(error).status
    return "new" if is_archive(shape) else (hashed.sha256, shape)


def _stored(tx: Transaction, recipe_id: int | None, hashed: bytes) -> Any:
    return recipe_id and tx.connection.execute(_ENDED, {"hashed": hashed, "recipe": recipe_id}).first()
