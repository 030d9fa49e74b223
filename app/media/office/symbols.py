"""What the fonts that hold symbols in the places of letters show. In Wingdings, ü is a tick."""

from functools import lru_cache

TICKED, UNTICKED = "☒", "☐"

# What the font Symbol shows for the codes from 0x20 and from 0xA0.
_SYMBOL = dict(
    enumerate(
        " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼",
        0x20,
    )
) | dict(enumerate("€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑", 0xA0))
_PICTURES = {
    "wingdings": (
        b"(*CDJKLlmnopqrux\x9f\xa1\xa7\xa8\xab\xd8\xdf\xe0\xe1\xe2\xe7\xe8\xe9\xea\xfb\xfc\xfd\xfe",
        "☎✉👍👎☺😐☹●○■☐☐☐☐◆☒•○▪☐★➢←→↑↓←→↑↓✗✓☒☒",
    ),
    "wingdings 2": (b"OPQRST*\xa3", "✗✓☒☒☒☒☐☐"),
    "wingdings 3": (b"pqtu", "▲▼◀▶"),
    "webdings": (b"arcg3456", "✓✗☐■◀▶▲▼"),
    "marlett": (b"abr", "✓✓✗"),
}
# Office gives the characters of such fonts either their own codes, or those with this added.
_PRIVATE = 0xF000
_TABLES = {"symbol": _SYMBOL} | {name: dict(zip(*pair, strict=True)) for name, pair in _PICTURES.items()}


@lru_cache(maxsize=64)
def characters_of(font: str | None) -> dict[int, str]:
    """For `str.translate`. Empty for a font of letters."""
    table = _TABLES.get((font or "").strip("' ").lower(), {})
    return table | {_PRIVATE + code: shown for code, shown in table.items()}


def box(is_ticked: bool) -> str:
    return TICKED if is_ticked else UNTICKED
