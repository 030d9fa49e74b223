"""Alembic's migrations. `tidemill.store.migration` runs them."""
