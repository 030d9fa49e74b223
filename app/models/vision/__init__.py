"""Models that embed or classify pictures."""
