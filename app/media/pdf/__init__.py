"""PDF files: their text, tables and pictures."""
