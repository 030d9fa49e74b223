"""Submitting, controlling, following and reindexing jobs."""
