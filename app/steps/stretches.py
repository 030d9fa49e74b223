"""Divides a recording by time, so that its work spreads over batches and workers."""

from tidemill.datatypes.media_info import WHOLE, MediaInfo, Part


def stretches(shape: MediaInfo, length: float) -> list[tuple[Part, float]]:
    """Parts of about `length` seconds, each with its length. The last is open, so it reads to the end."""
    seconds = shape.seconds or 0
    count = round(seconds / length)
    if count <= 1:
        return [(WHOLE, seconds)]
    last = float((count - 1) * length)
    parts = [(Part(start=float(n * length), end=float((n + 1) * length)), length) for n in range(count - 1)]
    return [*parts, (Part(start=last), seconds - last)]
