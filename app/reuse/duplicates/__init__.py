"""Groups a tenant's sources into exact copies, verified copies and similar items."""
