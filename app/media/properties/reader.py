"""Reads the properties that a file's metadata states. Each reader is imported when it is first needed."""

import logging
from collections.abc import Callable
from pathlib import Path

from tidemill.datatypes.media_info import MediaInfo
from tidemill.datatypes.properties import UNKNOWN, Properties
from tidemill.media.document_formats import MAIL_FORMATS, OFFICE_FORMATS

log = logging.getLogger(__name__)

WITHOUT_METADATA = ("text", "csv")


def read_properties(path: Path, shape: MediaInfo) -> Properties:
    try:
        return _reader(shape)(path, shape.format)
    except MemoryError:
        raise
    # Parsers let errors of many kinds through. Damaged metadata must not fail a file that can be read.
    except Exception:
        log.debug("The metadata of a file in the format %s cannot be read", shape.format, exc_info=True)
        return UNKNOWN


def _reader(shape: MediaInfo) -> Callable[[Path, str], Properties]:
    if shape.kind == "image":
        from tidemill.media.properties.images import read
    elif shape.kind != "document":
        from tidemill.media.properties.recordings import read
    elif shape.format == "pdf":
        from tidemill.media.properties.pdf import read
    elif shape.format == "html":
        from tidemill.media.properties.html import read
    elif shape.format in MAIL_FORMATS:
        from tidemill.media.properties.mail import read
    elif shape.format in OFFICE_FORMATS:
        from tidemill.media.properties.office import read
    else:
        return lambda *_: UNKNOWN
    return read
