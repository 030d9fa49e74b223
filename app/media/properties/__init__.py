"""A file's own title, author, date and language."""
