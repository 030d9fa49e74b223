"""Spreadsheets, streamed row by row."""
