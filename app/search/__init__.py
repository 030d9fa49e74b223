"""Finds sources by their words, by the meaning of their text and by the looks of their pictures."""
