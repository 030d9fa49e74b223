"""Spells out the characters that a docx holds as markup. The reader would make 10-15 1015, and 5 μg 5 g."""

import re
from html import escape, unescape

# What the font Symbol shows for the codes from 0x20 and from 0xA0.
_SYMBOL = dict(
    enumerate(
        " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼",
        0x20,
    )
) | dict(enumerate("€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑", 0xA0))
_BOXES_AND_ARROWS = dict(zip(b"\x6f\xa8\x78\xfd\xfe\xfb\xfc\xdf\xe0", "☐☐☒☒☑✗✓←→", strict=True))
# Word gives the characters of such fonts either their own codes, or those with this added.
_PRIVATE = 0xF000
_FONTS = {
    name: table | {_PRIVATE + code: shown for code, shown in table.items()}
    for name, table in (("Symbol", _SYMBOL), ("Wingdings", _BOXES_AND_ARROWS))
}

_MARKUP = re.compile(rb'<w:(?:noBreakHyphen|sym |ruby>|checkBox>|ddList>)|w:ascii="(?:Symbol|Wingdings)"')
_RUN_IN_FONT = re.compile(
    r'(w:ascii="(Symbol|Wingdings)"(?:(?!</w:(?:r|pPr)>).){0,2000}?<w:t(?: [^<>]*)?>)([^<]+)', re.DOTALL
)
_CHARACTER = re.compile(r'<w:sym (?=(?:[^<>]*font="([^"]*)")?)[^<>]*char="([\dA-Fa-f]{2,4})"[^<>]*/>')
_FORM_FIELD = re.compile(r"<w:fldChar [^<>]*>\s*<w:ffData>.*?(?:</w:ffData>|\Z)", re.DOTALL)
_SETTING = re.compile(r'<w:(default|checked|result)(?: w:val="(\w+)")?\s*/>')
_ENTRY = re.compile(r'<w:listEntry w:val="([^"]*)"')
# A reading aid is left out, and the words beneath it become runs of their own.
_RUBY_START = re.compile(r"<w:ruby>.*?(?:<w:rubyBase>|\Z)", re.DOTALL)
_RUBY_END = re.compile(r"</w:rubyBase>\s*</w:ruby>")
_TEXT = '<w:t xml:space="preserve">'


def spelled_out(part: bytes) -> bytes:
    if not _MARKUP.search(part):
        return part
    xml = part.decode(errors="surrogateescape").replace("<w:t>", _TEXT)
    xml = _RUN_IN_FONT.sub(lambda run: run[1] + escape(unescape(run[3]).translate(_FONTS[run[2]])), xml)
    xml = re.sub(r"<w:noBreakHyphen\s*/>", _text("-"), xml)
    xml = _CHARACTER.sub(_character, xml)
    xml = _FORM_FIELD.sub(lambda field: _answer(field[0]) + field[0], xml)
    xml = _RUBY_END.sub("<w:r>", _RUBY_START.sub("</w:r>", xml))
    # In one piece, a run's text is raised or lowered as a whole.
    return xml.replace(f"</w:t>{_TEXT}", "").encode(errors="surrogateescape")


def _character(symbol: re.Match[str]) -> str:
    character = chr(int(symbol[2], 16)).translate(_FONTS.get(symbol[1], {}))
    return _text(character if character.isprintable() else " ")


def _answer(field: str) -> str:
    """What a check box or a drop-down list shows."""
    settings = dict(_SETTING.findall(field))
    if "<w:checkBox>" in field:
        is_off = settings.get("checked", settings.get("default", "0")) in ("0", "false", "off")
        return _text("☐" if is_off else "☒")
    entries = {str(at): entry for at, entry in enumerate(_ENTRY.findall(field))}
    chosen = entries.get(settings.get("result", settings.get("default", "0")))
    return _text(unescape(chosen)) if chosen else ""


def _text(characters: str) -> str:
    return f"{_TEXT}{escape(characters)}</w:t>"
