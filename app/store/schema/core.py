"""The tables of jobs, sources and results. docs/architecture.md says how the tables work together.

Every writer holds one lock, so ids come from `counters` in bulk and are never reused. Times are Unix seconds.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    false,
    text,
)

metadata = MetaData()

# SQLite keys a table by its id only if the type is spelled INTEGER, which there has 64 bits.
Id = BigInteger().with_variant(Integer, "sqlite")


def _id() -> Column[int]:
    return Column("id", Id, primary_key=True, autoincrement=False)


def _required(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _count(name: str) -> Column[int]:
    return Column(name, BigInteger, nullable=False, server_default="0")


def _flag(name: str) -> Column[bool]:
    return Column(name, Boolean, nullable=False, server_default=false())


def _index(name: str, *columns: str, where: str | None = None, unique: bool = False) -> Index:
    condition = text(where) if where else None
    return Index(f"tidemill_{name}", *columns, unique=unique, sqlite_where=condition)


counters = Table(
    "tidemill_counters",
    metadata,
    Column("name", Text, primary_key=True),
    _required("value", BigInteger),
)

jobs = Table(
    "tidemill_jobs",
    metadata,
    _id(),
    _required("tenant", Text),
    # The hash of the request, by which the same command finds the job again.
    _required("key", LargeBinary),
    _required("description", Text),
    # The Order as JSON.
    _required("order", Text),
    # running, paused, finished or cancelled
    _required("state", Text),
    _required("priority", Integer),
    _flag("detached"),
    # A reindex: outputs of a new recipe are published only once it is whole.
    _flag("staged"),
    # The user's own keys and values, as JSON.
    Column("meta", Text),
    # The W3C traceparent that its stages' spans descend from.
    Column("trace", Text),
    # Whether every source has its item.
    _flag("submitted"),
    _required("producer", Text),
    # With --force: results up to this id are computed afresh.
    _count("stale_through"),
    _required("created_at", Double),
    # When the CPU pool and the inference workers last got a batch of it, by the id of that batch.
    _count("pool_turn"),
    _count("device_turn"),
    Column("finished_at", Double),
    # How long it lay finished before retries and corrections opened it again.
    _count("idle_ms"),
    *map(_count, ("total", "done", "failed", "skipped", "cancelled", "reused", "computed")),
    # The earlier items that stand for the files that it found unchanged, and when it had listed them all.
    Column("unchanged", LargeBinary, ForeignKey("tidemill_item_sets.digest")),
    Column("listed_at", Double),
    # When it began to look, among the listings. What is forgotten after that, it does not bring back.
    _count("began"),
    # Set if it only computes again what an earlier job did, so that it replaces no other recipe's output.
    _flag("repeats"),
    # A count, or a share with %.
    Column("max_failures", Text),
    # At this many failures it may stop early; the items that decide it, as JSON; and why it has stopped.
    Column("sample_after", BigInteger),
    Column("sample", Text),
    Column("stopped", Text),
    _index("jobs_by_state", "state"),
)

item_sets = Table(
    "tidemill_item_sets",
    metadata,
    # Jobs that found the same files unchanged share a row.
    Column("digest", LargeBinary, primary_key=True),
    # Ids, as a 64-bit Roaring bitmap.
    _required("bitmap", LargeBinary),
)

recipes = Table(
    "tidemill_recipes",
    metadata,
    _id(),
    _required("key", LargeBinary),
    _required("step", Text),
    # The Recipe as JSON.
    _required("definition", Text),
    # Copied from the step, so that dispatching and reading rows need none of its code.
    _flag("gives_text"),
    _flag("infers"),
    _flag("calls_server"),
    _flag("reuses_copies"),
    # With commas between. Null for all.
    Column("kinds", Text),
    _required("batch_work", Double),
    _index("recipes_by_key", "key", unique=True),
)

route_steps = Table(
    "tidemill_stops",
    metadata,
    Column("job_id", Id, primary_key=True, autoincrement=False),
    Column("position", Integer, primary_key=True, autoincrement=False),
    _required("recipe_id", Id),
    _required("reads", Text),
    _flag("hidden"),
    # From 0. A job that outlasts a step's version goes on with a further edition, at the next positions.
    _count("edition"),
)

# Each source's record. `pipeline.state.publish` keeps it, with `outputs`.
sources = Table(
    "tidemill_sources",
    metadata,
    _id(),
    _required("tenant", Text),
    # Bytes, since a path need not be UTF-8. Found by `key`, since it can be too long for an index.
    _required("name", LargeBinary),
    _required("key", LargeBinary),
    # The bytes that its outputs are of, and what would show that it has changed since.
    Column("content_id", Id),
    Column("stamp", Text),
    # The archive or mail that it is a member of.
    Column("container_id", Id),
    # deleted or forgotten
    Column("gone", Text),
    # The listing that saw those bytes, or that found it gone.
    _count("listing"),
    # The last item that was published into it, or else its first.
    Column("item_id", Id),
    # Of all of its steps together: pending, done, failed, skipped or cancelled.
    Column("status", Text),
    Column("error_code", Text),
    Column("error_message", Text),
    # Set if the error is that of a run that left earlier outputs in place.
    _flag("last_run_failed"),
    # The user's own keys and values, as JSON.
    Column("meta", Text),
    # The document's own, as in its row: YYYY-MM-DD, which sorts as dates do.
    Column("date", Text),
    # When its row or chunks last changed.
    _count("revision"),
    _index("sources_by_revision", "tenant", "revision", "id"),
    _index("sources_by_date", "date", where="date IS NOT NULL"),
    _index("sources_by_container", "container_id", where="container_id IS NOT NULL"),
    _index("sources_by_key", "key", unique=True),
    _index("sources_by_content", "content_id", where="content_id IS NOT NULL"),
)

contents = Table(
    "tidemill_contents",
    metadata,
    _id(),
    _required("sha256", LargeBinary),
    # The same bytes are two contents if their names make them two formats, such as text and CSV.
    _required("format", Text),
    _required("size", BigInteger),
    Column("kind", Text),
    # The Shape, or else why there is none: failed or skipped, and the problem.
    Column("shape", LargeBinary),
    Column("verdict", Text),
    Column("error_code", Text),
    Column("error_message", Text),
    Column("members", LargeBinary),
    # The Properties that its metadata states. Null if it has no metadata, or that has not been read.
    Column("properties", LargeBinary),
    # Whether storage holds the bytes.
    _flag("stored"),
    _index("contents_by_hash", "sha256"),
)

items = Table(
    "tidemill_items",
    metadata,
    _id(),
    _required("job_id", Id),
    _required("source_id", Id),
    # new, identifying and waiting; then done, failed, skipped or cancelled
    _required("status", Text),
    _required("size", BigInteger),
    # The source's stamp when it was last seen, and the hash of its bytes if they were put in storage then.
    Column("stamp", Text),
    Column("upload", LargeBinary),
    # Whether its file is read on the word of someone who may not follow every link, as `pinning` has it.
    _flag("guarded"),
    # How many containers it lies within.
    _count("depth"),
    Column("content_id", Id),
    Column("batch_id", Id),
    _count("attempts"),
    _flag("reused"),
    # Orders the items of one source. A member has its container's.
    _count("listing"),
    # Set while it has ended, and waits for its reindex to be whole.
    _flag("held"),
    # Set once another has taken its place in its job, as in a retry.
    _flag("replaced"),
    # Its source's metadata when it was listed, as JSON.
    Column("meta", Text),
    Column("error_code", Text),
    Column("error_message", Text),
    Column("finished_at", Double),
    _index("items_by_source", "source_id", "id", unique=True),
    _index("items_in_job", "source_id", "job_id", where="replaced IS FALSE", unique=True),
    _index("items_by_job", "job_id", "id"),
    _index("items_by_status", "job_id", "status", "id"),
    _index("items_by_end", "job_id", "finished_at", "id", where="finished_at IS NOT NULL"),
    _index("items_by_content", "content_id", where="content_id IS NOT NULL"),
    _index("items_by_batch", "batch_id", where="batch_id IS NOT NULL"),
)

outputs = Table(
    "tidemill_outputs",
    metadata,
    Column("source_id", Id, ForeignKey(sources.c.id), primary_key=True, autoincrement=False),
    Column("step", Text, primary_key=True),
    # done or failed; empty if it found nothing to read; skipped if it is for other kinds; or stale
    _required("state", Text),
    # The place on the route of the job that asked for it, and the recipe there.
    _required("job_id", Id),
    _required("stop", Integer),
    _required("recipe_id", Id),
    _required("listing", Id),
    # Its results are this item's needs at that position. Null if it is skipped or stale.
    Column("item_id", Id),
    ForeignKeyConstraint(["job_id", "stop"], [route_steps.c.job_id, route_steps.c.position]),
    ForeignKeyConstraint(["source_id", "item_id"], [items.c.source_id, items.c.id]),
    _index("outputs_by_stop", "job_id", "stop", where="state = 'done'"),
    sqlite_with_rowid=False,
)

watches = Table(
    "tidemill_watches",
    metadata,
    # The key that a source with the root's name would have, and the steps that run there.
    Column("place", LargeBinary, primary_key=True),
    Column("steps", Text, primary_key=True),
    _required("tenant", Text),
    # An Order with one root, as JSON, and the metadata that new files get.
    _required("order", Text),
    Column("meta", Text),
    # The last ingest that named it.
    Column("job_id", Id, ForeignKey(jobs.c.id), nullable=False),
)

# What each `forget` named. Work that began before it stores nothing of that.
deletions = Table(
    "tidemill_deletions",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("listing", Id, primary_key=True, autoincrement=False),
    # As MessagePack.
    _required("names", LargeBinary),
)

results = Table(
    "tidemill_results",
    metadata,
    _id(),
    _required("input_hash", LargeBinary),
    _required("recipe_id", Id),
    # pending, done or failed
    _required("status", Text),
    Column("superseded_at", Double),
    # The item that it was computed for.
    _required("item_id", Id),
    # While pending: the job that it is dispatched as, its batch, its cost and its Input.
    Column("job_id", Id),
    Column("batch_id", Id),
    _required("work", Double),
    _count("attempts"),
    # The hash of what the model read, and the result that it was copied from for having the same.
    Column("fingerprint", LargeBinary),
    Column("copy_of", Id),
    # The tenant that alone has it, for having refused a duplicate.
    Column("kept_for", Text),
    Column("device", Text),
    # Grows with each commit of results. A vector is not yet indexed if this is past a snapshot's.
    Column("sequence", Id),
    # Set too if it is done but some of the input was not read.
    Column("error_code", Text),
    Column("error_message", Text),
    Column("traceback", Text),
    Column("artifact", Text),
    # The Properties that its text shows, if any.
    Column("properties", LargeBinary),
    Column("input", LargeBinary),
    Column("output", LargeBinary),
    Column("vectors", LargeBinary),
    _index("results_by_input", "input_hash", "recipe_id", where="superseded_at IS NULL", unique=True),
    _index(
        "results_queued",
        "job_id",
        "recipe_id",
        "item_id",
        "id",
        where="job_id IS NOT NULL AND batch_id IS NULL",
    ),
    _index("results_superseded", "id", where="superseded_at IS NOT NULL"),
    _index("results_by_batch", "batch_id", where="batch_id IS NOT NULL"),
    _index("results_by_fingerprint", "fingerprint", where="fingerprint IS NOT NULL"),
    _index("results_by_artifact", "artifact", where="artifact IS NOT NULL"),
    _index("results_with_vectors", "recipe_id", "sequence", where="vectors IS NOT NULL"),
)

needs = Table(
    "tidemill_needs",
    metadata,
    Column("item_id", Id, primary_key=True, autoincrement=False),
    Column("stop", Integer, primary_key=True, autoincrement=False),
    Column("ordinal", Integer, primary_key=True, autoincrement=False),
    _required("result_id", Id),
    _required("part", LargeBinary),
    _index("needs_by_result", "result_id"),
    sqlite_with_rowid=False,
)

batches = Table(
    "tidemill_batches",
    metadata,
    # Also the fencing token: a batch that is taken back is replaced, and no id is used twice.
    _id(),
    _required("job_id", Id),
    _required("priority", Integer),
    _flag("urgent"),
    # Null for a batch of items to identify.
    Column("recipe_id", Id),
    _required("step", Text),
    _required("label", Text),
    # The queue of its infer stage, or the pool's if it has none.
    _required("lane", Text),
    _required("stage", Text),
    # The worker and pool process that run the stage. Null while its message is on the way.
    Column("holder", Text),
    Column("pid", Integer),
    _required("since", Double),
    # When the lease ends or, with no holder, when its message may be sent again.
    _required("due_at", Double),
    _required("work", Double),
    _count("scratch_bytes"),
    Column("activity", Text),
    # The set-up fault that holds it back, how often one has, and whether only a person can mend it.
    Column("fault", Text),
    _count("faults"),
    _flag("fault_lasts"),
)

workers = Table(
    "tidemill_workers",
    metadata,
    Column("name", Text, primary_key=True),
    _required("node", Text),
    # Its Offer as JSON.
    _required("offer", Text),
    # The ids of the recipes whose models it holds, as JSON.
    Column("loaded", Text),
    _required("due_at", Double),
)

timings = Table(
    "tidemill_timings",
    metadata,
    Column("job_id", Id, primary_key=True, autoincrement=False),
    Column("step", Text, primary_key=True),
    Column("stage", Text, primary_key=True),
    _count("batches"),
    _required("seconds", Double),
    _required("work", Double),
)

schedules = Table(
    "tidemill_schedules",
    metadata,
    _id(),
    _required("tenant", Text),
    _required("name", LargeBinary),
    _required("every_seconds", Double),
    Column("last_job_id", Id),
    _required("due_at", Double),
)

artifacts = Table(
    "tidemill_artifacts",
    metadata,
    Column("key", Text, primary_key=True),
    _required("touched_at", Double),
    _flag("compressed"),
    _index("artifacts_by_age", "compressed", "touched_at"),
)
