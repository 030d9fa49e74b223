"""Word-processor files, spreadsheets, slides and e-books."""
