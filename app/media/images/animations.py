"""Picks the frames of an animation that count as its pages."""

from PIL.ImageFile import ImageFile

from tidemill.errors import InputError

MAX_PIXELS = 2_000_000_000
_FORMATS = ("AVIF", "GIF", "PNG", "WEBP")
_SLIDE_MILLISECONDS, _MOST_SLIDES = 500, 50


def frames_of(image: ImageFile) -> list[int]:
    """Every frame of a slide show. Of moving pictures, the first, the middle and the last."""
    if image.format not in _FORMATS or not getattr(image, "is_animated", False):
        return [0]
    count: int = image.n_frames  # type: ignore[attr-defined]
    # A frame is drawn over those before it, so reaching the last decodes them all.
    if count * image.width * image.height > MAX_PIXELS:
        limit = f"{MAX_PIXELS // 10**6:,} megapixels in all its frames"
        raise InputError("too_large", f"This animation is past the limit of {limit}. Save it as a video.")
    if "duration" not in image.info:
        image.load()
    if image.info.get("duration", 0) >= _SLIDE_MILLISECONDS and count <= _MOST_SLIDES:
        return list(range(count))
    return sorted({0, count // 2, count - 1})
