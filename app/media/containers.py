"""Files that hold other files: archives, mail, and some documents and recordings."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from tidemill.datatypes.media_info import MediaInfo
from tidemill.errors import InputError
from tidemill.media.archives.formats import FLAT_OFFICE, is_archive_format
from tidemill.media.document_formats import MAIL_FORMATS, OFFICE_FORMATS
from tidemill.system import activity


class Member(NamedTuple):
    # Unique in its container: a relative path, with no `..` and no control character.
    name: str
    # To be read before the next member is asked for. `InputError` from here fails this member alone.
    chunks: Iterator[bytes]


def holds_members(shape: MediaInfo) -> bool:
    return is_archive(shape) or shape.format in MAIL_FORMATS | OFFICE_FORMATS or shape.has_members


def is_archive(shape: MediaInfo) -> bool:
    """Whether it has members and no text of its own."""
    return is_archive_format(shape.format)


def members(path: Path, shape: MediaInfo) -> Iterator[Member]:
    """Raises `InputError`, perhaps after some members, if the container is damaged or past a limit."""
    from tidemill.media.archives import nesting
    from tidemill.media.archives import reader as archives

    if is_archive(shape) and shape.format != FLAT_OFFICE:
        found = archives.entries(path, shape.format)
    elif shape.format in OFFICE_FORMATS:
        from tidemill.media.office import embedded

        found = embedded.members(path, shape.format)
    else:
        found = ((name, _chunks(data)) for name, data in _attachments(path, shape))
    taken: Counter[str] = Counter()
    allowance = nesting.Allowance(path.stat().st_size)
    for name, chunks in found:
        activity.tick()
        yield Member(_unique(_relative(name), taken), allowance.weighed(chunks))


def _attachments(path: Path, shape: MediaInfo) -> Iterable[tuple[str, bytes | InputError]]:
    if shape.kind != "document":
        from tidemill.media.audio import tracks

        return tracks.files(path, shape.format)
    if shape.format == "pdf":
        from tidemill.media.pdf import attachments

        return attachments.files(path)
    if shape.format == FLAT_OFFICE:
        from tidemill.media.office import flat

        return flat.files(path)
    if shape.format == "html":
        from tidemill.media.text import html_files

        return html_files.files(path.read_bytes())
    from tidemill.media.text import mail

    return mail.attachments(path, shape.format)


def _chunks(data: bytes | InputError) -> Iterator[bytes]:
    if isinstance(data, InputError):
        raise data
    yield data


def _relative(name: str) -> str:
    from tidemill.media.text.encoding import clean

    folders = clean(name).replace("\n", " ").replace("\t", " ").replace("\\", "/").split("/")
    return "/".join(folder for folder in folders if folder not in ("", ".", "..")) or "unnamed"


def _unique(name: str, taken: Counter[str]) -> str:
    """A name that was used before gets a number ahead of its extension."""
    unique, suffix = name, Path(name).suffix
    while unique in taken:
        taken[name] += 1
        unique = f"{name.removesuffix(suffix)} ({taken[name]}){suffix}"
    taken[unique] = 1
    return unique
