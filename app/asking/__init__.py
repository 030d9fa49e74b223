"""Answers questions about any mix of files, or about the store, while someone waits."""
