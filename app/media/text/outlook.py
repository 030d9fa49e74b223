"""Outlook's own forms of e-mail: .msg files, and the winmail.dat that it sends."""

import base64
import email
import logging
from collections.abc import Iterator
from itertools import chain

import compressed_rtf
from olefile import OleFileIO
from oxmsg.properties import Properties
from oxmsg.recipient import Recipient
from oxmsg.storage import Storage
from tnefparse import TNEF
from tnefparse.mapi import decode_mapi

from tidemill.errors import InputError, SkippedInput
from tidemill.media.base import READ_TO_THE_CUT, damaged
from tidemill.media.text import charsets, encoding, mime
from tidemill.media.text.message import Attachment, Body, Message

# MAPI's properties, as in [MS-OXPROPS].
_SUBJECT, _SENT, _HEADERS, _SENDER, _SENDER_ADDRESS, _ON_BEHALF = 0x37, 0x39, 0x7D, 0xC1A, 0xC1F, 0x42
_BODY, _RTF, _HTML, _CODE_PAGE, _SENDER_SMTP = 0x1000, 0x1009, 0x1013, 0x3FDE, 0x5D01
_DATA, _SHORT_NAME, _LONG_NAME, _DISPLAY_NAME = 0x3701, 0x3704, 0x3707, 0x3001
# The bytes before the properties of a message, an attached message and an attachment, as in [MS-OXMSG].
_MESSAGE_HEAD, _INNER_HEAD, _ATTACHMENT_HEAD = 32, 24, 8
_ITEM = "__substg1.0_3701000D"
# Around an attribute's data: its level, id and length, and its checksum.
_FRAME_BYTES = 11
_TNEF_HEAD = 6
# An OLE object in a winmail.dat follows its interface's id.
_ID_BYTES, _OLE = 16, b"\xd0\xcf\x11\xe0"

# tnefparse logs what it cannot read, and that is told in the item's outcome.
logging.getLogger("tnefparse").setLevel(logging.CRITICAL)


def parse_msg(data: bytes) -> Message:
    with OleFileIO(data) as file:
        return _item(Storage.from_ole(file), _MESSAGE_HEAD)


def parse_tnef(data: bytes) -> Message:
    tnef = TNEF(data)
    codec = charsets.codec_of(tnef.codepage)
    # The library's own `htmlbody` is decoded as Windows-1252 where it does not know the code page.
    tables = (decode_mapi(one.data, tnef.codepage) for one in tnef.objects if one.name == TNEF.ATTMAPIPROPS)
    values = {one.name: one.data for one in chain(*tables)}
    attributes = {one.name: one.data for one in tnef.msgprops}
    headers = {
        "Subject": values.get(_SUBJECT) or attributes.get(TNEF.ATTSUBJECT),
        "From": values.get(_SENDER) or attributes.get(TNEF.ATTFROM, [""])[0],
        "Date": values.get(_SENT) or attributes.get(TNEF.ATTDATESENT),
    }
    web_codec = charsets.of_code_page(values.get(_CODE_PAGE)) or codec
    plain, rich = _body(tnef.body, codec), _body(values.get(_HTML), web_codec, is_html=True)
    bodies = [body for body in (rich, plain) if body.text][:1]
    files: list[Attachment] = [("body.rtf", tnef.rtfbody)] if not bodies and values.get(_RTF) else []
    broken = {id(one.data) for one in tnef.objects if not one.good_checksum}
    for one in tnef.attachments:
        # The library takes a short name for UTF-8.
        one._name = _text(one._name, codec)
        name, content = one.long_filename() or "attachment", one.data
        if hasattr(one, "embed"):
            # It also strips the zeros that end a value.
            name, content = f"{name}.dat", content + bytes(2)
        elif content.startswith(_OLE, _ID_BYTES):
            content = content[_ID_BYTES:] + bytes(-(len(content) - _ID_BYTES) % 512)
        files.append((name, damaged("attachment") if id(one.data) in broken else content or _link()))
    unread = READ_TO_THE_CUT if _is_cut(tnef, data) else None
    return Message({name: _text(value, codec) for name, value in headers.items()}, bodies, files, unread)


def _is_cut(tnef: TNEF, data: bytes) -> bool:
    """By the last attribute's stated length, since some programs write wrong checksums."""
    start = _TNEF_HEAD + sum(one.length for one in tnef.objects[:-1])
    return start + _FRAME_BYTES + int.from_bytes(data[start + 5 : start + 9], "little") > len(data)


def _item(storage: Storage, head: int) -> Message:
    properties = Properties(storage, head)
    text = properties.str_prop_value
    sent = email.message_from_string(text(_HEADERS) or "")
    address = text(_SENDER_SMTP) or text(_SENDER_ADDRESS)
    name = f'"{text(_SENDER)}" ' if text(_SENDER) else ""
    recipients = map(Recipient, storage.iter_recipient_storages())
    headers = {
        "Subject": text(_SUBJECT),
        "From": mime.header_text(
            sent["From"] or (f"{name}<{address}>" if address else text(_ON_BEHALF) or "")
        ),
        "To": mime.header_text(sent["To"] or "")
        or ", ".join(f"{one.name} <{one.email_address}>" for one in recipients),
        "Cc": mime.header_text(sent["Cc"] or ""),
        "Date": properties.date_prop_value(_SENT),
    }
    codec = charsets.of_code_page(properties.int_prop_value(_CODE_PAGE))
    # The plain body is derived from the rich one, without its tables and its struck text.
    rich = _body(properties.binary_prop_value(_HTML) or text(_HTML), codec, is_html=True)
    bodies = [body for body in (rich, _body(text(_BODY), codec)) if body.text][:1]
    files = list(_attachments(storage))
    if not bodies and (rtf := properties.binary_prop_value(_RTF)):
        files.insert(0, ("body.rtf", compressed_rtf.decompress(rtf)))
    return Message({name: _text(value, codec) for name, value in headers.items()}, bodies, files)


def _attachments(message: Storage) -> Iterator[Attachment]:
    for storage in message.iter_attachment_storages():
        properties = Properties(storage, _ATTACHMENT_HEAD)
        names = map(properties.str_prop_value, (_LONG_NAME, _SHORT_NAME, _DISPLAY_NAME))
        name = next(filter(None, names), "attachment").rstrip("\0")
        inner = next((one for one in storage.storages if one.name == _ITEM), None)
        data = properties.binary_prop_value(_DATA)
        if data is not None and name == "smime.p7m":
            yield "signed.eml", _as_smime(data)
        elif data is not None:
            yield name, data
        elif inner is None:
            yield name, _link()
        elif "__properties_version1.0" in (streams := {one.name: one.bytes_ for one in inner.streams}):
            item = _item(inner, _INNER_HEAD)
            yield f"{name}.eml", _as_mime(item)
            yield from ((f"{name}/{own}", data) for own, data in item.attachments)
        else:
            cause = "This attachment is an OLE object, not a file. Save it and ingest that."
            yield name, streams.get("CONTENTS") or streams.get("Package") or InputError("unsupported", cause)


def _as_smime(data: bytes) -> bytes:
    """Outlook keeps a signed or encrypted message whole, as MIME or as its bare DER."""
    wrapper = b"Content-Type: application/pkcs7-mime\r\nContent-Transfer-Encoding: base64\r\n\r\n"
    return b"MIME-Version: 1.0\r\n" + (wrapper + base64.encodebytes(data) if data.startswith(b"0") else data)


def _as_mime(item: Message) -> bytes:
    """Without its attachments."""
    body = item.bodies[0] if item.bodies else Body("")
    headers = {
        **{name: " ".join(value.split()) for name, value in item.headers.items() if value},
        "MIME-Version": "1.0",
        "Content-Type": f"text/{'html' if body.is_html else 'plain'}; charset=utf-8",
    }
    lines = [*(f"{name}: {value}" for name, value in headers.items()), "", body.text]
    return "\n".join(lines).encode(errors="replace")


def _link() -> InputError:
    return SkippedInput("unsupported", "This attachment is empty, or only a link. Ingest the file itself.")


def _body(value: str | bytes | None, codec: str | None, *, is_html: bool = False) -> Body:
    if not isinstance(value, bytes):
        return Body((value or "").strip("\0 \r\n"), is_html)
    text, unread = encoding.read(value, encoding.declared(value) or codec)
    return Body(text.strip("\0 \r\n"), is_html, unread)


def _text(value: object, codec: str | None) -> str:
    return _body(value if isinstance(value, bytes) else str(value or ""), codec).text
