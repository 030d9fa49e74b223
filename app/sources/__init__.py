"""Finding and fetching files, and who may reach what."""
