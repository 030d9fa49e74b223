"""Makes up for what anydoc passes over in RTF."""

import re
from typing import NamedTuple

from tidemill.media.base import READ_TO_THE_CUT
from tidemill.media.office.content import Content
from tidemill.media.office.source import Source
from tidemill.media.office.symbols import box, characters_of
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
_FONT = re.compile(rb"\{\\f(\d+)(?:\\\w+ ?|\{[^{}]*\})*+([A-Z][a-z]+(?: \d)?)[;{]")
_CHECK_BOX = re.compile(
    rb"\{\\field(?:(?!\\field).){0,600}?FORMCHECKBOX(?:(?!\\field|\\fldrslt).){0,2000}", re.DOTALL
)
# A character by its number is followed by one for older readers.
_TOKEN = re.compile(
    rb"\\u(?P<code>-?\d{1,5}) ?(?:\\'\w\w|\?)?"
    rb"|\\(?P<word>[a-z]+)(?P<number>-?\d{1,9})? ?|\\'(?P<byte>[\dA-Fa-f]{2})|\\.|[{}]|[^\\{}]+",
    re.DOTALL,
)
_NOT_TEXT = (b"fonttbl", b"stylesheet", b"listtable", b"listtext", b"fldinst", b"pict", b"objdata", b"pntext")
_CHARACTERS = (
    b"tab",
    b"bullet",
    b"emdash",
    b"endash",
    b"lquote",
    b"rquote",
    b"ldblquote",
    b"rdblquote",
)


class _State(NamedTuple):
    is_text: bool = True
    is_hidden: bool = False
    font: bytes = b""


def load(data: bytes, content: Content) -> Source:
    if b"\\bin" not in data:
        braces = _ESCAPE.sub(b"", data)
        content.lacks(READ_TO_THE_CUT if braces.count(b"{") > braces.count(b"}") else None)
        data = _CHECK_BOX.sub(_with_box, data) if b"FORMCHECKBOX" in data else data
        fonts = {key: table for key, name in _FONT.findall(data) if (table := characters_of(name.decode()))}
        # Most files list Symbol, and use it only for bullets.
        body = data[max(data.rfind(b"\\listoverridetable"), data.find(b"\\pard"), 0) :]
        is_used = any(re.search(rb"\\f%s(?!\d)" % key, body) for key in fonts)
        data = _as_shown(data, fonts) if is_used or _HIDDEN.search(data) else data
        data = _SAVED_LABEL.sub(rb"\g<0>9999", data) if _OTHER_NUMERALS.search(data) else data
        data = _DELETED.sub(rb"\\strike", _MARGIN.sub(b"{", script_marks.in_rtf(data)))
        data = _COMMENT.sub(rb"{\\footnote ", _WORD_ART.sub(rb"\g<0>{\\shptxt \1\\par}", data))
    return Source(data[data.index(b"{") :], has_more=b"\\pict" in data or b"\\cellx" in data)


def _as_shown(data: bytes, fonts: dict[bytes, dict[int, str]]) -> bytes:
    """Without hidden text, and with symbols spelled out. A setting lasts to the end of its group."""
    groups = [_State()]

    def shown(token: re.Match[bytes]) -> bytes:
        word, number, state = token["word"], token["number"], groups[-1]
        if token[0] in (b"{", b"}"):
            groups[-1:] = [state] * (2 if token[0] == b"{" else len(groups) == 1)
        elif word in _NOT_TEXT:
            groups[-1] = _State(is_text=False)
        elif not state.is_text or token[0] == b"\\*":
            pass
        elif word == b"plain":
            groups[-1] = _State()
        elif word in (b"v", b"f"):
            groups[-1] = (
                state._replace(font=number) if word == b"f" else state._replace(is_hidden=number != b"0")
            )
        elif state.is_hidden and (not word or word in _CHARACTERS):
            return b"{}"
        elif (table := fonts.get(state.font)) and not word:
            codes = (
                [int(token["code"]) % 0x10000]
                if token["code"]
                else [int(token["byte"], 16)]
                if token["byte"]
                else token[0]
            )
            if any(code in table for code in codes):
                return _written("".join(table.get(code, chr(code)) for code in codes))
        return token[0]

    return _TOKEN.sub(shown, data)


def _with_box(field: re.Match[bytes]) -> bytes:
    """The result 25 means the default."""
    settings = dict(re.findall(rb"\\ff(res|defres)(\d+)", field[0]))
    result = settings.get(b"res", b"25")
    is_ticked = (settings.get(b"defres") if result == b"25" else result) == b"1"
    return _written(box(is_ticked)) + field[0] if settings else field[0]


def _written(text: str) -> bytes:
    units = memoryview(text.encode("utf-16-le", "replace")).cast("h")
    return b"{\\uc0%s }" % b"".join(b"\\u%d" % unit for unit in units)
