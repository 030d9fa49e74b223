"""Every table. `core` has those of jobs, sources and results."""
