"""Tells a failed download from a text file that only has the wrong extension."""

import re

from tidemill.errors import InputError

_TITLE = re.compile(rb"<(?:title|h1)\b[^<>]*>([^<]*)", re.IGNORECASE)
_REFUSAL = re.compile(
    rb"\b(?:40[0-9]|410|429|50[0-9]|error|not found|denied|forbidden|unauthori[sz]ed|unavailable|expired"
    rb"|moved|redirect\w*|sign.?in|log.?in|captcha|just a moment|attention required)\b",
    re.IGNORECASE,
)
_STUB = re.compile(rb"\s*(?:version https://git-lfs|\{\s*\"|(?:<\?xml[^>]*>\s*)?<Error>)")
_SHORT_BYTES = 1024
_FEW_WORDS, _FEW_SIGNS = 12, 40


def check(head: bytes, format: str, suffix: str) -> None:
    """For text or a web page under the extension of a binary format."""
    if format == "html":
        titles = _TITLE.findall(head)
        is_short = len(head) < _SHORT_BYTES
        if _REFUSAL.search(b" ".join(titles[:2]) or head * is_short):
            raise _failed_download(suffix, "a web server's error or sign-in page")
    elif _says_little(head) or (len(head) < _SHORT_BYTES and _STUB.match(head)):
        raise _failed_download(suffix, "a short message or a stub")


def _says_little(head: bytes) -> bool:
    """Chinese has no spaces, but many different bytes."""
    return len(set(head.split())) < _FEW_WORDS and len(set(head)) < _FEW_SIGNS


def _failed_download(suffix: str, content: str) -> InputError:
    return InputError(
        "corrupt",
        f"This file is named {suffix}, but holds only {content}. "
        "Replace it with a whole copy, or rename it to .txt to read it as it is.",
    )
