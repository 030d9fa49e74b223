"""Models that embed or tag text."""
