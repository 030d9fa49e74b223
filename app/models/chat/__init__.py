"""Local models that write text."""
