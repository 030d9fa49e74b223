"""Alembic's entry point. It runs within the caller's transaction, which holds the writer's lock."""

from alembic import context

from tidemill.store.migration import ALEMBIC_OPTIONS

# Alembic runs this file with a context; a plain import has none.
if hasattr(context, "config"):
    context.configure(connection=context.config.attributes["connection"], **ALEMBIC_OPTIONS)
    context.run_migrations()
