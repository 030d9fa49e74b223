"""A picture's EXIF and XMP."""

from contextlib import suppress
from pathlib import Path

from PIL import Image
from PIL.ExifTags import IFD, Base

from tidemill.datatypes.properties import Properties
from tidemill.media.images.reader import opened
from tidemill.media.images.signatures import RAW
from tidemill.media.properties.values import stated
from tidemill.media.properties.xmp import read_xmp


def read(path: Path, format: str) -> Properties:
    with opened(path, 1, format == RAW) as image:
        # A PNG's own method would decode the pixels, to look behind them.
        exif, info = Image.Image.getexif(image), image.info
        tags = {**exif, **exif.get_ifd(IFD.Exif)}
    packet = info.get("xmp") or b""
    xmp = read_xmp(packet.encode() if isinstance(packet, str) else packet)
    # In a photo, DateTime tells of the last edit.
    scanned = tags.get(Base.DateTime) if format == "tiff" else None
    titles = xmp.title, tags.get(Base.XPTitle), info.get("Title"), tags.get(Base.ImageDescription)
    authors = xmp.author, tags.get(Base.Artist), tags.get(Base.XPAuthor), info.get("Author")
    # Cameras fill these with their own names.
    camera = {word for tag in (Base.Make, Base.Model) for word in _text(tags.get(tag)).lower().split()}
    return stated(
        (one for one in map(_text, titles) if camera.isdisjoint(one.lower().split())),
        (one for one in map(_text, authors) if camera.isdisjoint(one.lower().split())),
        (tags.get(Base.DateTimeOriginal), xmp.date, tags.get(Base.DateTimeDigitized), scanned),
    )


def _text(value: object) -> str:
    """Windows writes its tags in UTF-16. Pillow takes the others for Latin-1, though most are UTF-8."""
    text = value.decode("utf-16-le", "replace") if isinstance(value, bytes) else str(value or "")
    with suppress(UnicodeError):
        text = text.encode("latin-1").decode()
    return text.partition("\0")[0]
