"""E-mail as it is sent, and as most programs save it: .eml, Apple's .emlx, and web pages as .mht."""

import base64
import binascii
import email
import email.policy
import mimetypes
import re
from collections.abc import Iterator
from email.errors import CloseBoundaryNotFoundDefect, StartBoundaryNotFoundDefect
from email.message import MIMEPart
from itertools import groupby
from typing import cast
from urllib.parse import quote, unquote_to_bytes

from tidemill.errors import InputError, SkippedInput
from tidemill.media.base import READ_TO_THE_CUT, cut_short, damaged
from tidemill.media.text import charsets, encoding
from tidemill.media.text.mail_formats import EMLX_LENGTH, wide_codec
from tidemill.media.text.message import HEADERS, Attachment, Body, Message

_BODY_TYPES = ("text/plain", "text/html")
_SIGNATURE_TYPES = (
    "application/pkcs7-signature",
    "application/x-pkcs7-signature",
    "application/pgp-signature",
)
_SEALED_TYPES = ("application/pkcs7-mime", "application/x-pkcs7-mime", "multipart/encrypted")
# What a saved page is set with.
_STYLING = re.compile(r"text/css|font/.*|.*/(?:x-)?(?:javascript|font-.*)")
_ENCRYPTED = "This e-mail is encrypted. Save a decrypted copy and ingest that."
_PGP = re.compile(r"^-----BEGIN PGP MESSAGE-----\s.*?^-----END PGP MESSAGE-----", re.MULTILINE | re.DOTALL)
_UUENCODED = re.compile(r"^begin [0-7]{3,4} (.+?)\r?\n((?:[ -`]*\r?\n)+?)end\r?$", re.MULTILINE)
_WORD = re.compile(r"=\?([^?*\s]+)(?:\*[^?\s]*)?\?([bq])\?([^?]*)\?=", re.IGNORECASE)
_WORDS = re.compile(rf"{_WORD.pattern}(?:\s*{_WORD.pattern})*", re.IGNORECASE)
_NAME_PARAMETER = re.compile(r"(name\*=)([\w-]+)'[\w-]*'([^;\s]+)", re.IGNORECASE)
_SHOWN_HEADERS = ("Subject", *HEADERS, "Content-Type", "Content-Disposition")


def parse(data: bytes) -> Message:
    is_cut = False
    if length := EMLX_LENGTH.match(data):
        data = data[length.end() :][: int(length[1])]
        is_cut = len(data) < int(length[1])
    if wide := wide_codec(data):
        data = data.decode(wide, "replace").encode()
    message = _parsed(data.removeprefix(b"\xef\xbb\xbf"))
    is_cut |= any(
        isinstance(defect, CloseBoundaryNotFoundDefect | StartBoundaryNotFoundDefect)
        for part in message.walk()
        for defect in part.defects
    )
    bodies: list[Body] = []
    attachments: list[Attachment] = []
    leaves = list(_leaves(message))
    charset = next(filter(None, map(_charset, leaves)), None)
    for part in (message, *leaves):
        _recode_headers(part, charset)
    # A browser saves a page's style sheets as parts of their own.
    sheets = (part for part in leaves if part.get_content_type() == "text/css" and _is_styling(part))
    styles = "".join(f"<style>{_payload(part).decode(errors='replace')}</style>" for part in sheets)
    for part in leaves:
        if part.get_content_type() in _SEALED_TYPES and part is message:
            bodies.append(Body("", unread=_ENCRYPTED))
        elif _is_body(part):
            body, files = _without_armour(_body(part, was_recoded=bool(wide)))
            bodies.append(body._replace(text=body.text + styles * body.is_html))
            attachments += files
        elif part.get_content_type() not in _SIGNATURE_TYPES and not _is_styling(part):
            suffix = mimetypes.guess_extension(part.get_content_type()) or ""
            content = cut_short("file") if is_cut and part is leaves[-1] else _content(part)
            attachments.append((part.get_filename() or f"attachment{suffix}", content))
    headers = {name: str(message.get(name, "")) for name in ("Subject", *HEADERS)}
    return Message(headers, bodies, attachments, READ_TO_THE_CUT if is_cut else None)


def header_text(value: str) -> str:
    """With its encoded words decoded."""
    return str(email.policy.default.header_fetch_parse("Subject", _WORDS.sub(_in_utf8, value)))


def _parsed(data: bytes) -> MIMEPart:
    return email.message_from_bytes(data, policy=email.policy.default)


def _leaves(part: MIMEPart) -> Iterator[MIMEPart]:
    if part.get_content_type() in _SEALED_TYPES:
        signed = _signed_content(part)
        yield from _leaves(_parsed(signed)) if signed else [part]
        return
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


def _signed_content(part: MIMEPart) -> bytes | None:
    """The message inside an S/MIME signature. The signature is not checked."""
    from asn1crypto.cms import ContentInfo

    try:
        sealed = ContentInfo.load(_payload(part))
        content = sealed["content"]["encap_content_info"]["content"].native
    except (KeyError, TypeError, ValueError):
        return None
    return content if isinstance(content, bytes) and re.match(rb"[\w-]+:|\r?\n", content) else None


def _is_body(part: MIMEPart) -> bool:
    return part.get_content_type() in _BODY_TYPES and not part.is_attachment() and not part.get_filename()


def _is_styling(part: MIMEPart) -> bool:
    return bool(_STYLING.fullmatch(part.get_content_type())) and not part.get_filename()


def _body(part: MIMEPart, *, was_recoded: bool) -> Body:
    data, is_html = _payload(part), part.get_content_subtype() == "html"
    charset = _charset(part) or (encoding.declared(data) if is_html else None)
    # A part in base64 or the like kept its own charset when the file around it was saved anew.
    if was_recoded and str(part.get("Content-Transfer-Encoding")).lower() not in (
        "base64",
        "quoted-printable",
    ):
        charset = "utf-8"
    text, unread = encoding.read(data, charset)
    # In flowed text with this parameter, a line may break in the middle of a word.
    if str(part.get_param("delsp")).lower() == "yes":
        text = re.sub(r"(?<!^--) \r?\n(?!>)", "", text, flags=re.MULTILINE)
    return Body(text, is_html, unread)


def _without_armour(body: Body) -> tuple[Body, list[Attachment]]:
    """Before MIME, files and ciphers were written into the text, and some programs still do so."""
    files = [(name, _uudecoded(lines)) for name, lines in _UUENCODED.findall(body.text)]
    text, ciphers = _PGP.subn("", _UUENCODED.sub("", body.text))
    return Body(text, body.is_html, _ENCRYPTED if ciphers else body.unread), files


def _uudecoded(lines: str) -> bytes | InputError:
    try:
        return b"".join(binascii.a2b_uu(line) for line in lines.splitlines() if line)
    except binascii.Error:
        return damaged("attachment")


def _charset(part: MIMEPart) -> str | None:
    return charsets.codec_of(part.get_content_charset())


def _content(part: MIMEPart) -> bytes | InputError:
    if part.get_content_type() == "multipart/encrypted" or part.get_param("smime-type") == "enveloped-data":
        return InputError("locked", _ENCRYPTED)
    data = _payload(part)
    if part.get_content_type() == "message/external-body" or (not data and "X-Apple-Content-Length" in part):
        return SkippedInput(
            "unsupported", "This attachment is kept outside its e-mail. Ingest it from there."
        )
    return data


def _payload(part: MIMEPart) -> bytes:
    if part.is_multipart():
        return b"".join(inner.as_bytes() for inner in cast(list[MIMEPart], part.get_payload()))
    return cast(bytes, part.get_payload(decode=True))


def _recode_headers(part: MIMEPart, charset: str | None) -> None:
    """To UTF-8, since the email package takes a charset's name more narrowly than mail programs do."""
    for name, value in list(part.raw_items()):
        if name.title() not in _SHOWN_HEADERS:
            continue
        recoded = value
        if not value.isascii() or "\x1b" in value:
            raw = value.encode("utf-8", "surrogateescape")
            readings = (encoding.read(raw, codec) for codec in ("utf-8", charset))
            recoded = next((text for text, unread in readings if not unread), None) or encoding.decode(raw)
        recoded = _NAME_PARAMETER.sub(_name_in_utf8, _WORDS.sub(_in_utf8, recoded))
        if recoded != value:
            del part[name]
            part.set_raw(name, recoded)


def _in_utf8(words: re.Match[str]) -> str:
    """A character may be cut in two between words."""
    try:
        text = "".join(
            encoding.read(b"".join(_word_bytes(*word[1:]) for word in run), charsets.codec_of(label))[0]
            for label, run in groupby(_WORD.findall(words[0]), lambda word: word[0].lower())
        )
    except ValueError:
        return words[0]
    return f"=?utf-8?b?{base64.b64encode(text.encode(errors='replace')).decode()}?="


def _word_bytes(method: str, text: str) -> bytes:
    return binascii.a2b_base64(text + "==") if method in "bB" else binascii.a2b_qp(text, header=True)


def _name_in_utf8(parameter: re.Match[str]) -> str:
    name = encoding.read(unquote_to_bytes(parameter[3]), charsets.codec_of(parameter[2]))[0]
    return f"{parameter[1]}utf-8''{quote(name, safe='')}"
