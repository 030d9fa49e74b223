"""Makes up for what anydoc passes over in RTF."""

import re

from tidemill.media.base import READ_TO_THE_CUT
from tidemill.media.office.content import Content
from tidemill.media.office.source import Source
from tidemill.media.text import script_marks

_ESCAPE = re.compile(rb"\\[\\{}]")
# It would drop headers, footers and comments, and keep tracked deletions as if they stood.
_MARGIN = re.compile(rb"(?<!\\)\{\\(?:head|foot)er[lrf]?(?![a-z]) ?")
_COMMENT = re.compile(rb"(?<!\\)\{\\\*\\annotation(?![a-z]) ?")
_DELETED = re.compile(rb"(?<!\\)\\deleted(?![a-z])")
_WORD_ART = re.compile(rb"\{\\sn gtextUNICODE\}\s*\{\\sv ((?:[^\\{}]|\\.)*)\}\s*\}")
# Other scripts' numerals. For a list that is not defined, it takes the label that was saved.
_OTHER_NUMERALS = re.compile(rb"\\levelnfc(?!(?:[0-4]|23|255)\b)\d")
_SAVED_LABEL = re.compile(rb"\{\\listtext(?![^{}]*\\(?:'b7|u61|u-3|u8226))[^{}]*\}[^{}]*?\\ls(?=\d)")
_HIDDEN = re.compile(rb"\\v(?![a-z])(?!0)")
_TOKEN = re.compile(rb"\\(?P<word>[a-z]+)(?P<number>-?\d+)? ?|\\'\w\w|\\.|[{}]|[^\\{}]+", re.DOTALL)
_CHARACTERS = (
    b"u",
    b"tab",
    b"bullet",
    b"emdash",
    b"endash",
    b"lquote",
    b"rquote",
    b"ldblquote",
    b"rdblquote",
)


def load(data: bytes, content: Content) -> Source:
    if b"\\bin" not in data:
        braces = _ESCAPE.sub(b"", data)
        content.lacks(READ_TO_THE_CUT if braces.count(b"{") > braces.count(b"}") else None)
        data = _without_hidden(data) if _HIDDEN.search(data) else data
        data = _SAVED_LABEL.sub(rb"\g<0>9999", data) if _OTHER_NUMERALS.search(data) else data
        data = _DELETED.sub(rb"\\strike", _MARGIN.sub(b"{", script_marks.in_rtf(data)))
        data = _COMMENT.sub(rb"{\\footnote ", _WORD_ART.sub(rb"\g<0>{\\shptxt \1\\par}", data))
    return Source(data[data.index(b"{") :], has_more=b"\\pict" in data or b"\\cellx" in data)


def _without_hidden(data: bytes) -> bytes:
    """Text is hidden from \\v to the end of its group, to \\v0 or to \\plain."""
    groups = [False]

    def kept(token: re.Match[bytes]) -> bytes:
        word = token["word"]
        if token[0] in (b"{", b"}"):
            groups[-1:] = groups[-1:] * (2 if token[0] == b"{" else len(groups) == 1)
        elif word in (b"v", b"plain"):
            groups[-1] = word == b"v" and token["number"] != b"0"
        elif groups[-1] and token[0] != b"\\*" and (not word or word in _CHARACTERS):
            return b"{}"
        return token[0]

    return _TOKEN.sub(kept, data)
