"""Recognises e-mail by its first bytes."""

import re

TNEF = b"\x78\x9f\x3e\x22"
# Apple Mail puts the message's length before it, and a property list after it.
EMLX_LENGTH = re.compile(rb"(\d{1,10}) *\r?\n")

_HEADER_LINES = re.compile(rb"(?:[\w-]+:.*\n(?:[ \t].*\n)*)+")
_MAIL_HEADER = re.compile(
    rb"^(?:message-id: *<|mime-version: *1\.0|received: from |content-type: *multipart/signed)",
    re.IGNORECASE | re.MULTILINE,
)


def is_mime(head: bytes) -> bool:
    if wide := wide_codec(head):
        head = head.decode(wide, "replace").encode()
    length = EMLX_LENGTH.match(head)
    headers = _HEADER_LINES.match(head[length.end() if length else 0 :].removeprefix(b"\xef\xbb\xbf"))
    return bool(headers and _MAIL_HEADER.search(headers[0]))


def wide_codec(data: bytes) -> str | None:
    """UTF-16, as an editor or PowerShell saves mail. A header's name is in ASCII."""
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        return "utf-16"
    return {0: "utf-16-be", 1: "utf-16-le"}.get(data.find(0, 0, 2))
