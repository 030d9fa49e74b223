"""The text and the attachments of an e-mail in any format."""

from pathlib import Path

from tidemill.errors import InputError
from tidemill.media.base import Page, Reading, damaged
from tidemill.media.text import html, html_files, mime
from tidemill.media.text.message import HEADERS, Attachment, Body, Message

# Mail programs write and show Windows-1252 under the name of Latin-1, which has no € and no dashes.
_AS_SHOWN = {byte: bytes([byte]).decode("cp1252", "replace") for byte in range(0x80, 0xA0)}


def read(path: Path, format: str) -> Reading:
    headers, bodies, _, unread = load(path, format)
    readings = [_reading(body) for body in bodies]
    blocks = [
        f"# {subject}" if (subject := headers.get("Subject")) else "",
        "\n".join(f"- {name}: {value}" for name in HEADERS if (value := headers.get(name))),
        *(page.markdown.strip() for reading in readings for page in reading.pages),
    ]
    unread = unread or next((reading.unread for reading in readings if reading.unread), None)
    return Reading([Page("\n\n".join(filter(None, blocks)).translate(_AS_SHOWN))], unread=unread)


def attachments(path: Path, format: str) -> list[Attachment]:
    """With the pictures and files that are written into its HTML."""
    message = load(path, format)
    pages = [body.text.encode(errors="replace") for body in message.bodies if body.is_html]
    return [*message.attachments, *(one for page in pages for one in html_files.files(page, pictures=True))]


def load(path: Path, format: str) -> Message:
    data = path.read_bytes()
    try:
        if format == "eml":
            return mime.parse(data)
        from tidemill.media.text import outlook

        return outlook.parse_msg(data) if format == "msg" else outlook.parse_tnef(data)
    except (InputError, MemoryError):
        raise
    # The parsers let errors of many kinds through on damaged input.
    except Exception:
        raise damaged("e-mail") from None


def _reading(body: Body) -> Reading:
    reading = html.read(body.text) if body.is_html else Reading([Page(body.text)])
    return reading._replace(unread=reading.unread or body.unread)
