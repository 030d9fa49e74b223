"""Lines of text with known places to Markdown."""
