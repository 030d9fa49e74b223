"""E-mail, as MIME (.eml) or as Outlook saves it (.msg): its text and its attachments."""

import email
import email.policy
import encodings
import mimetypes
from collections.abc import Iterator, Mapping
from email.errors import CloseBoundaryNotFoundDefect, StartBoundaryNotFoundDefect
from email.message import MIMEPart
from pathlib import Path
from typing import NamedTuple, cast

import webencodings

from tidemill.errors import InputError
from tidemill.media.base import READ_TO_THE_CUT, Page, Reading, cut_short, damaged
from tidemill.media.text import encoding, html

_HEADERS = ("From", "To", "Cc", "Date")
_BODY_TYPES = ("text/plain", "text/html")
_SIGNATURE_TYPES = (
    "application/pkcs7-signature",
    "application/x-pkcs7-signature",
    "application/pgp-signature",
)
_ENCRYPTED_TYPES = ("application/pkcs7-mime", "application/x-pkcs7-mime", "multipart/encrypted")
# Mail programs write and show Windows-1252 under the name of Latin-1, which has no € and no dashes.
_AS_SHOWN = {byte: bytes([byte]).decode("cp1252", "replace") for byte in range(0x80, 0xA0)}
# The MAPI property PidTagRtfCompressed.
_RTF_BODY = 0x1009


class Mail(NamedTuple):
    reading: Reading
    # Each with its bytes, or with why it has none.
    attachments: list[tuple[str, bytes | InputError]]


def load(path: Path, format: str) -> Mail:
    data = path.read_bytes()
    try:
        return _outlook(data) if format == "msg" else _mime(data)
    except (InputError, MemoryError):
        raise
    # Both parsers let errors of many kinds through on damaged input.
    except Exception:
        raise damaged("e-mail") from None


def _mime(data: bytes) -> Mail:
    message = email.message_from_bytes(data.removeprefix(b"\xef\xbb\xbf"), policy=email.policy.default)
    defects = [defect for part in message.walk() for defect in part.defects]
    is_cut = any(
        isinstance(one, CloseBoundaryNotFoundDefect | StartBoundaryNotFoundDefect) for one in defects
    )
    unread = READ_TO_THE_CUT if is_cut else None
    if message.get_content_type() in _ENCRYPTED_TYPES:
        unread = "This e-mail's body is encrypted or wrapped by S/MIME. Save a plain copy and ingest that."
        return Mail(_reading(message, [], unread), [])
    bodies: list[Reading] = []
    attachments: list[tuple[str, bytes | InputError]] = []
    leaves = list(_leaves(message))
    for part in leaves:
        if _is_body(part):
            bodies.append(_body(part))
        elif part.get_content_type() not in _SIGNATURE_TYPES:
            suffix = mimetypes.guess_extension(part.get_content_type()) or ""
            content = cut_short("file") if is_cut and part is leaves[-1] else _payload(part)
            attachments.append((part.get_filename() or f"attachment{suffix}", content))
    return Mail(_reading(message, bodies, unread), attachments)


def _leaves(part: MIMEPart) -> Iterator[MIMEPart]:
    if part.get_content_maintype() != "multipart" or not part.is_multipart():
        yield part
        return
    branches = [list(_leaves(child)) for child in part.iter_parts()]
    if part.get_content_subtype() != "alternative":
        yield from (leaf for branch in branches for leaf in branch)
        return
    # Alternatives say the same, and the richest comes last.
    written = [
        branch for branch in branches if any(_is_body(leaf) and _payload(leaf).strip() for leaf in branch)
    ]
    for branch in branches:
        yield from (leaf for leaf in branch if not _is_body(leaf) or (written and branch is written[-1]))


def _is_body(part: MIMEPart) -> bool:
    return part.get_content_type() in _BODY_TYPES and not part.is_attachment() and not part.get_filename()


def _body(part: MIMEPart) -> Reading:
    body, unread = encoding.read(_payload(part), _charset(part))
    reading = html.read(body) if part.get_content_subtype() == "html" else Reading([Page(body)])
    return reading._replace(unread=reading.unread or unread)


def _charset(part: MIMEPart) -> str | None:
    """What mail programs mean by the name that it gives. ASCII is what they give when they do not know."""
    label = part.get_content_charset("ascii")
    name = known.codec_info.name if (known := webencodings.lookup(label)) else label
    return name if "ascii" not in label and encodings.search_function(name) else None


def _payload(part: MIMEPart) -> bytes:
    if part.is_multipart():
        return b"".join(inner.as_bytes() for inner in cast(list[MIMEPart], part.get_payload()))
    return cast(bytes, part.get_payload(decode=True))


def _outlook(data: bytes) -> Mail:
    from oxmsg import Message

    message = Message.load(data)
    addresses = ", ".join(f"{one.name} <{one.email_address}>" for one in message.recipients)
    sent = {name.title(): value for name, value in message.message_headers.items()}
    headers = {
        "Subject": message.subject,
        "From": _decoded_header(message.sender),
        "To": _decoded_header(sent.get("To")) or addresses,
        "Cc": _decoded_header(sent.get("Cc")),
        "Date": message.sent_date,
    }
    # Outlook derives the plain body from the rich one, so it is never a stub.
    if plain := (message.body or "").strip("\0 \r\n"):
        bodies = [Reading([Page(plain)])]
    else:
        bodies = [html.read(message.html_body or "")]
    unread = None
    if not plain and not message.html_body and message.properties.binary_prop_value(_RTF_BODY):
        unread = "This e-mail's body is only in Outlook's compressed RTF. Save it as .eml and ingest that."
    missing = InputError(
        "unsupported", "This attachment is an Outlook item or a link, not a file. Save it and ingest that."
    )
    attachments: list[tuple[str, bytes | InputError]] = [
        ((one.file_name or "attachment").rstrip("\0"), missing if one.file_bytes is None else one.file_bytes)
        for one in message.attachments
    ]
    return Mail(_reading(headers, bodies, unread), attachments)


def _decoded_header(value: str | None) -> str:
    return str(email.policy.default.header_fetch_parse("Subject", value or ""))


def _reading(headers: Mapping[str, object] | MIMEPart, bodies: list[Reading], unread: str | None) -> Reading:
    subject = headers.get("Subject")
    blocks = [
        f"# {subject}" if subject else "",
        "\n".join(f"- {name}: {value}" for name in _HEADERS if (value := headers.get(name))),
        *(page.markdown.strip() for body in bodies for page in body.pages),
    ]
    unread = unread or next((body.unread for body in bodies if body.unread), None)
    return Reading([Page("\n\n".join(filter(None, blocks)).translate(_AS_SHOWN))], unread=unread)
