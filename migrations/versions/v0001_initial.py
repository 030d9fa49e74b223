"""The first format."""

import secrets
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def _where(condition: str) -> dict[str, Any]:
    return {"sqlite_where": sa.text(condition), "postgresql_where": sa.text(condition)}


def upgrade() -> None:
    op.create_table(
        "tidemill_artifacts",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("touched_at", sa.Double(), nullable=False),
        sa.Column("compressed", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_index("tidemill_artifacts_by_age", "tidemill_artifacts", ["compressed", "touched_at"])
    op.create_table(
        "tidemill_asked",
        sa.Column("key", sa.LargeBinary(), nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("name", sa.LargeBinary(), nullable=False),
        sa.Column("result_id", _ID, nullable=True),
        sa.Column("sha256", sa.LargeBinary(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_index("tidemill_asked_by_age", "tidemill_asked", ["created_at"])
    op.create_index("tidemill_asked_by_result", "tidemill_asked", ["result_id"])
    op.create_table(
        "tidemill_batches",
        sa.Column("id", _ID, autoincrement=False, nullable=False),
        sa.Column("job_id", _ID, nullable=False),
        sa.Column("priority", sa.Integer(), nullable=False),
        sa.Column("urgent", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("recipe_id", _ID, nullable=True),
        sa.Column("step", sa.Text(), nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("lane", sa.Text(), nullable=False),
        sa.Column("stage", sa.Text(), nullable=False),
        sa.Column("holder", sa.Text(), nullable=True),
        sa.Column("pid", sa.Integer(), nullable=True),
        sa.Column("since", sa.Double(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.Column("work", sa.Double(), nullable=False),
        sa.Column("scratch_bytes", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("activity", sa.Text(), nullable=True),
        sa.Column("fault", sa.Text(), nullable=True),
        sa.Column("faults", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("fault_lasts", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "tidemill_calls",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("quota", sa.Text(), nullable=False),
        sa.Column("urgent", sa.Boolean(), nullable=False),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("tokens", sa.BigInteger(), nullable=False),
        sa.Column("holder", sa.Text(), nullable=True),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_index("tidemill_calls_by_quota", "tidemill_calls", ["quota", "started_at"])
    op.create_table(
        "tidemill_changes",
        sa.Column("source_id", _ID, autoincrement=False, nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("revision", _ID, nullable=False),
        sa.Column("content_id", _ID, nullable=True),
        sa.Column("turned", _ID, nullable=True),
        sa.PrimaryKeyConstraint("source_id"),
    )
    op.create_index(
        "tidemill_changes_by_turn",
        "tidemill_changes",
        ["tenant", "turned", "source_id"],
        **_where("turned IS NOT NULL"),
    )
    op.create_index("tidemill_changes_in_order", "tidemill_changes", ["tenant", "revision", "source_id"])
    op.create_table(
        "tidemill_comparisons",
        sa.Column("one", sa.LargeBinary(), nullable=False),
        sa.Column("other", sa.LargeBinary(), nullable=False),
        sa.Column("test", sa.Text(), nullable=False),
        sa.Column("passed", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("one", "other", "test"),
        info={"derived": True},
    )
    op.create_table(
        "tidemill_contents",
        sa.Column("id", _ID, autoincrement=False, nullable=False),
        sa.Column("sha256", sa.LargeBinary(), nullable=False),
        sa.Column("format", sa.Text(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=True),
        sa.Column("shape", sa.LargeBinary(), nullable=True),
        sa.Column("verdict", sa.Text(), nullable=True),
        sa.Column("error_code", sa.Text(), nullable=True),
        sa.Column("error_message", sa.Text(), nullable=True),
        sa.Column("members", sa.LargeBinary(), nullable=True),
        sa.Column("stored", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("tidemill_contents_by_hash", "tidemill_contents", ["sha256"])
    op.create_table(
        "tidemill_copies",
        sa.Column("sha256", sa.LargeBinary(), nullable=False),
        sa.Column("origin", sa.LargeBinary(), nullable=False),
        sa.Column("family", sa.LargeBinary(), nullable=False),
        sa.Column("evidence", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("sha256"),
    )
    op.create_index("tidemill_copies_by_family", "tidemill_copies", ["family"])
    op.create_table(
        "tidemill_corrections",
        sa.Column("id", _ID, autoincrement=False, nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("content_id", _ID, nullable=False),
        sa.Column("page", sa.Integer(), nullable=True),
        sa.Column("start", sa.Double(), nullable=True),
        sa.Column("end", sa.Double(), nullable=True),
        sa.Column("original", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("tidemill_corrections_by_content", "tidemill_corrections", ["tenant", "content_id"])
    op.create_table(
        "tidemill_counters",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "tidemill_forgettings",
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("sequence", _ID, nullable=False),
        sa.PrimaryKeyConstraint("tenant"),
    )
    op.create_table(
        "tidemill_idempotency",
        sa.Column("key", sa.LargeBinary(), nullable=False),
        sa.Column("request", sa.LargeBinary(), nullable=False),
        sa.Column("job_id", _ID, nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_table(
        "tidemill_index_builders",
        sa.Column("recipe_id", _ID, autoincrement=False, nullable=False),
        sa.Column("holder", sa.Text(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("recipe_id"),
        info={"derived": True},
    )
    op.create_table(
        "tidemill_items",
        sa.Column("id", _ID, autoincrement=False, nullable=False),
        sa.Column("job_id", _ID, nullable=False),
        sa.Column("source_id", _ID, nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("stamp", sa.Text(), nullable=True),
        sa.Column("upload", sa.LargeBinary(), nullable=True),
        sa.Column("guarded", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("depth", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("content_id", _ID, nullable=True),
        sa.Column("batch_id", _ID, nullable=True),
        sa.Column("attempts", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("reused", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("live", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("renewed", _ID, nullable=True),
        sa.Column("outworn", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("meta", sa.Text(), nullable=True),
        sa.Column("error_code", sa.Text(), nullable=True),
        sa.Column("error_message", sa.Text(), nullable=True),
        sa.Column("finished_at", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "tidemill_items_by_batch", "tidemill_items", ["batch_id"], **_where("batch_id IS NOT NULL")
    )
    op.create_index(
        "tidemill_items_by_content", "tidemill_items", ["content_id"], **_where("content_id IS NOT NULL")
    )
    op.create_index(
        "tidemill_items_by_end",
        "tidemill_items",
        ["job_id", "finished_at", "id"],
        **_where("finished_at IS NOT NULL"),
    )
    op.create_index("tidemill_items_by_job", "tidemill_items", ["job_id", "id"])
    op.create_index("tidemill_items_by_source", "tidemill_items", ["source_id", "job_id"], unique=True)
    op.create_index("tidemill_items_by_status", "tidemill_items", ["job_id", "status", "id"])
    op.create_index("tidemill_items_live", "tidemill_items", ["job_id"], **_where("live IS TRUE"))
    op.create_table(
        "tidemill_jobs",
        sa.Column("id", _ID, autoincrement=False, nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("key", sa.LargeBinary(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("order", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("priority", sa.Integer(), nullable=False),
        sa.Column("detached", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("staged", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("meta", sa.Text(), nullable=True),
        sa.Column("trace", sa.Text(), nullable=True),
        sa.Column("submitted", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("producer", sa.Text(), nullable=False),
        sa.Column("stale_through", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("pool_turn", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("device_turn", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("finished_at", sa.Double(), nullable=True),
        sa.Column("idle_ms", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("total", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("done", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("failed", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("skipped", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("cancelled", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("reused", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("computed", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("series", sa.LargeBinary(), nullable=True),
        sa.Column("edition", _ID, nullable=True),
        sa.Column("carried_at", sa.Double(), nullable=True),
        sa.Column("max_failures", sa.Text(), nullable=True),
        sa.Column("sample_after", sa.BigInteger(), nullable=True),
        sa.Column("sample", sa.Text(), nullable=True),
        sa.Column("stopped", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("tidemill_jobs_by_state", "tidemill_jobs", ["state"])
    op.create_table(
        "tidemill_keys",
        sa.Column("id", _ID, autoincrement=False, nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("operator", sa.Boolean(), nullable=False),
        sa.Column("sha256", sa.LargeBinary(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("revoked_at", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("tidemill_keys_by_hash", "tidemill_keys", ["sha256"], unique=True)
    op.create_table(
        "tidemill_likenesses",
        sa.Column("sha256", sa.LargeBinary(), nullable=False),
        sa.Column("likeness", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("sha256"),
        info={"derived": True},
    )
    op.create_table(
        "tidemill_memos",
        sa.Column("key", sa.LargeBinary(), nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("value", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_index("tidemill_memos_by_age", "tidemill_memos", ["created_at"])
    op.create_table(
        "tidemill_mentions",
        sa.Column("result_id", _ID, autoincrement=False, nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("spelling", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("result_id", "type", "key"),
    )
    op.create_index("tidemill_mentions_by_key", "tidemill_mentions", ["type", "key"])
    op.create_table(
        "tidemill_needs",
        sa.Column("item_id", _ID, autoincrement=False, nullable=False),
        sa.Column("stop", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("ordinal", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("result_id", _ID, nullable=False),
        sa.Column("part", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("item_id", "stop", "ordinal"),
        sqlite_with_rowid=False,
    )
    op.create_index("tidemill_needs_by_result", "tidemill_needs", ["result_id"])
    op.create_table(
        "tidemill_pauses",
        sa.Column("quota", sa.Text(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("quota"),
    )
    op.create_table(
        "tidemill_pieces",
        sa.Column("name", sa.LargeBinary(), nullable=False),
        sa.Column("result_id", _ID, autoincrement=False, nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("name", "result_id"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "tidemill_recipes",
        sa.Column("id", _ID, autoincrement=False, nullable=False),
        sa.Column("key", sa.LargeBinary(), nullable=False),
        sa.Column("step", sa.Text(), nullable=False),
        sa.Column("definition", sa.Text(), nullable=False),
        sa.Column("gives_text", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("infers", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("calls_server", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("reuses_copies", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("batch_work", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("tidemill_recipes_by_key", "tidemill_recipes", ["key"], unique=True)
    op.create_table(
        "tidemill_refusals",
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("copy", sa.LargeBinary(), nullable=False),
        sa.Column("original", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("tenant", "copy", "original"),
    )
    op.create_table(
        "tidemill_results",
        sa.Column("id", _ID, autoincrement=False, nullable=False),
        sa.Column("input_hash", sa.LargeBinary(), nullable=False),
        sa.Column("recipe_id", _ID, nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("superseded_at", sa.Double(), nullable=True),
        sa.Column("item_id", _ID, nullable=False),
        sa.Column("job_id", _ID, nullable=True),
        sa.Column("batch_id", _ID, nullable=True),
        sa.Column("work", sa.Double(), nullable=False),
        sa.Column("attempts", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("fingerprint", sa.LargeBinary(), nullable=True),
        sa.Column("copy_of", _ID, nullable=True),
        sa.Column("kept_for", sa.Text(), nullable=True),
        sa.Column("device", sa.Text(), nullable=True),
        sa.Column("sequence", _ID, nullable=True),
        sa.Column("error_code", sa.Text(), nullable=True),
        sa.Column("error_message", sa.Text(), nullable=True),
        sa.Column("traceback", sa.Text(), nullable=True),
        sa.Column("artifact", sa.Text(), nullable=True),
        sa.Column("input", sa.LargeBinary(), nullable=True),
        sa.Column("output", sa.LargeBinary(), nullable=True),
        sa.Column("vectors", sa.LargeBinary(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "tidemill_results_by_artifact", "tidemill_results", ["artifact"], **_where("artifact IS NOT NULL")
    )
    op.create_index(
        "tidemill_results_by_batch", "tidemill_results", ["batch_id"], **_where("batch_id IS NOT NULL")
    )
    op.create_index(
        "tidemill_results_by_fingerprint",
        "tidemill_results",
        ["fingerprint"],
        **_where("fingerprint IS NOT NULL"),
    )
    op.create_index(
        "tidemill_results_by_input",
        "tidemill_results",
        ["input_hash", "recipe_id"],
        unique=True,
        **_where("superseded_at IS NULL"),
    )
    op.create_index(
        "tidemill_results_queued",
        "tidemill_results",
        ["job_id", "recipe_id", "item_id", "id"],
        **_where("job_id IS NOT NULL AND batch_id IS NULL"),
    )
    op.create_index(
        "tidemill_results_superseded", "tidemill_results", ["id"], **_where("superseded_at IS NOT NULL")
    )
    op.create_index(
        "tidemill_results_with_vectors",
        "tidemill_results",
        ["recipe_id", "sequence"],
        **_where("vectors IS NOT NULL"),
    )
    op.create_table(
        "tidemill_reuses",
        sa.Column("result_id", _ID, autoincrement=False, nullable=False),
        sa.Column("origin_id", _ID, nullable=False),
        sa.Column("evidence", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("result_id"),
    )
    op.create_table(
        "tidemill_revisions",
        sa.Column("revision", _ID, autoincrement=False, nullable=False),
        sa.Column("salt", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("revision"),
    )
    op.create_table(
        "tidemill_schedules",
        sa.Column("id", _ID, autoincrement=False, nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("name", sa.LargeBinary(), nullable=False),
        sa.Column("every_seconds", sa.Double(), nullable=False),
        sa.Column("last_job_id", _ID, nullable=True),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "tidemill_sessions",
        sa.Column("sha256", sa.LargeBinary(), nullable=False),
        sa.Column("key_id", _ID, nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("sha256"),
    )
    op.create_table(
        "tidemill_sketches",
        sa.Column("id", _ID, autoincrement=False, nullable=False),
        sa.Column("result_id", _ID, nullable=False),
        sa.Column("recipe_id", _ID, nullable=False),
        sa.Column("sha256", sa.LargeBinary(), nullable=False),
        sa.Column("page", sa.Integer(), nullable=False),
        sa.Column("coarse", sa.LargeBinary(), nullable=False),
        sa.Column("sketch", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("tidemill_sketches_by_result", "tidemill_sketches", ["result_id"], unique=True)
    op.create_table(
        "tidemill_snapshots",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("recipe_id", _ID, nullable=False),
        sa.Column("after", _ID, nullable=False),
        sa.Column("through", _ID, nullable=False),
        sa.Column("vector_bytes", sa.BigInteger(), nullable=False),
        sa.Column("checksum", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("key"),
        info={"derived": True},
    )
    op.create_table(
        "tidemill_sources",
        sa.Column("id", _ID, autoincrement=False, nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("name", sa.LargeBinary(), nullable=False),
        sa.Column("key", sa.LargeBinary(), nullable=False),
        sa.Column("content_id", _ID, nullable=True),
        sa.Column("stamp", sa.Text(), nullable=True),
        sa.Column("container_id", _ID, nullable=True),
        sa.Column("gone", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "tidemill_sources_by_container",
        "tidemill_sources",
        ["container_id"],
        **_where("container_id IS NOT NULL"),
    )
    op.create_index(
        "tidemill_sources_by_content", "tidemill_sources", ["content_id"], **_where("content_id IS NOT NULL")
    )
    op.create_index("tidemill_sources_by_key", "tidemill_sources", ["key"], unique=True)
    op.create_table(
        "tidemill_spans",
        sa.Column("id", _ID, autoincrement=False, nullable=False),
        sa.Column("series", sa.LargeBinary(), nullable=False),
        sa.Column("first_item", _ID, nullable=False),
        sa.Column("last_item", _ID, nullable=False),
        sa.Column("since", _ID, nullable=False),
        sa.Column("until", _ID, nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("tidemill_spans_by_item", "tidemill_spans", ["last_item"])
    op.create_index("tidemill_spans_by_series", "tidemill_spans", ["series", "last_item"])
    op.create_table(
        "tidemill_spending",
        sa.Column("job_id", _ID, autoincrement=False, nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("input_tokens", sa.BigInteger(), nullable=False),
        sa.Column("output_tokens", sa.BigInteger(), nullable=False),
        sa.Column("cost", sa.Double(), nullable=False),
        sa.Column("calls", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("job_id", "model"),
    )
    op.create_table(
        "tidemill_step_columns",
        sa.Column("recipe_id", _ID, autoincrement=False, nullable=False),
        sa.Column("columns", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("recipe_id"),
    )
    op.create_table(
        "tidemill_stops",
        sa.Column("job_id", _ID, autoincrement=False, nullable=False),
        sa.Column("position", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("recipe_id", _ID, nullable=False),
        sa.Column("reads", sa.Text(), nullable=False),
        sa.Column("hidden", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.PrimaryKeyConstraint("job_id", "position"),
    )
    op.create_table(
        "tidemill_tallies",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("value", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("key"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "tidemill_timings",
        sa.Column("job_id", _ID, autoincrement=False, nullable=False),
        sa.Column("step", sa.Text(), nullable=False),
        sa.Column("stage", sa.Text(), nullable=False),
        sa.Column("batches", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.Column("work", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("job_id", "step", "stage"),
    )
    op.create_table(
        "tidemill_turned_off", sa.Column("name", sa.Text(), nullable=False), sa.PrimaryKeyConstraint("name")
    )
    op.create_table(
        "tidemill_uploads",
        sa.Column("sha256", sa.LargeBinary(), nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("sha256", "tenant"),
        info={"derived": True},
    )
    op.create_table(
        "tidemill_webhooks",
        sa.Column("job_id", _ID, autoincrement=False, nullable=False),
        sa.Column("url", sa.Text(), nullable=False),
        sa.Column("secret", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.Column("last_error", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("job_id"),
    )
    op.create_index("tidemill_webhooks_by_state", "tidemill_webhooks", ["state", "due_at"])
    op.create_table(
        "tidemill_workers",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("node", sa.Text(), nullable=False),
        sa.Column("offer", sa.Text(), nullable=False),
        sa.Column("loaded", sa.Text(), nullable=True),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    if op.get_bind().dialect.name == "sqlite":
        op.execute(
            "CREATE VIRTUAL TABLE tidemill_words USING fts5(words, content='', tokenize='porter ascii')"
        )
    else:
        op.execute("CREATE TEXT SEARCH DICTIONARY tidemill_english (TEMPLATE = snowball, LANGUAGE = english)")
        op.execute("CREATE TEXT SEARCH CONFIGURATION tidemill_english (COPY = simple)")
        op.execute(
            "ALTER TEXT SEARCH CONFIGURATION tidemill_english "
            "ALTER MAPPING FOR asciiword, word WITH tidemill_english"
        )
        op.execute("CREATE TABLE tidemill_words (id BIGINT PRIMARY KEY, words TSVECTOR NOT NULL)")
        op.execute("CREATE INDEX tidemill_words_index ON tidemill_words USING gin (words)")
    counted = [
        "batches",
        "contents",
        "corrections",
        "items",
        "jobs",
        "keys",
        "recipes",
        "results",
        "schedules",
        "sketches",
        "sources",
        "spans",
    ]
    start = dict.fromkeys(
        [*(f"tidemill_{name}" for name in counted), "sequence", "swept_at", "storage_marked"], 0
    )
    start["store_id"] = secrets.randbits(62)
    counters = sa.table("tidemill_counters", sa.column("name"), sa.column("value"))
    op.bulk_insert(counters, [{"name": name, "value": value} for name, value in start.items()])
