"""Plain text, HTML, mail and delimited tables, and helpers for Markdown."""
