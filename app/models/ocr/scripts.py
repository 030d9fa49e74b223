"""Writing systems and languages that PP-OCR cannot spell, and Tesseract's models for them."""

import re
import unicodedata
from collections.abc import Collection
from typing import NamedTuple


class Script(NamedTuple):
    # Unicode's name for it, which is also that of Tesseract's model for all of its languages.
    name: str
    # Tesseract's models for single languages.
    languages: str
    # How sure Tesseract must be of a few lines. Its Thai is fairly sure of any print at all.
    least_confidence: float = 0.76

    def models(self, installed: Collection[str]) -> list[str]:
        return [name for name in (self.name, *self.languages.split()) if name in installed]

    def letters_in(self, text: str) -> int:
        return sum(unicodedata.name(letter, "").startswith(self.name.upper()) for letter in text)


# In the order in which they are tried.
SCRIPTS = (
    Script("Cyrillic", "rus ukr bul srp bel mkd kaz kir mon tat tgk uzb_cyrl aze_cyrl"),
    Script("Arabic", "ara fas urd pus snd uig"),
    Script("Devanagari", "hin mar nep san"),
    Script("Hangul", "kor"),
    Script("Hebrew", "heb yid"),
    Script("Greek", "ell grc"),
    Script("Thai", "tha", 0.85),
    Script("Bengali", "ben asm"),
    Script("Tamil", "tam"),
    Script("Telugu", "tel"),
    Script("Gujarati", "guj"),
    Script("Kannada", "kan"),
    Script("Malayalam", "mal"),
    Script("Gurmukhi", "pan"),
    Script("Oriya", "ori"),
    Script("Sinhala", "sin"),
    Script("Myanmar", "mya"),
    Script("Khmer", "khm"),
    Script("Lao", "lao", 0.85),
    Script("Ethiopic", "amh tir"),
    Script("Armenian", "hye"),
    Script("Georgian", "kat"),
    Script("Tibetan", "bod dzo"),
    Script("Syriac", "syr"),
    Script("Thaana", "div"),
)


# These models are sure of their neighbours' languages too, whose letters they lack.
# For each: letters that its own language is never long without, and the package that reads the others.
_HALLMARKS = {"rus": ("[ыэ]", "script-cyrl"), "ara": ("[ةى]", "script-arab")}


def package_for_neighbour(text: str, model: str) -> str | None:
    """What to install, if the model has read a text that is not in its language."""
    if model not in _HALLMARKS:
        return None
    hallmark, package = _HALLMARKS[model]
    words = set(re.findall(r"[^\W\d]{3,}", text.lower()))
    marked = sum(1 for word in words if re.search(hallmark, word))
    return package if len(words) >= 40 and marked < len(words) / 50 else None


class Language(NamedTuple):
    """One of whose letters PP-OCR drops or mistakes some, without hesitating."""

    name: str
    # What gives it away all the same.
    sign: str
    # Tesseract's. The best comes first.
    models: tuple[str, ...]
    # A PP-OCR model that has this letter was made for such languages.
    letter: str = "ế"


_LANGUAGES = (
    Language("Greek", "[α-ω]{3}", ("Greek", "ell", "grc"), "ά"),
    Language("Vietnamese", "^đ|[ươồ]", ("vie", "Vietnamese")),
    Language("Turkish", "[ğı]", ("tur", "aze", "Latin")),
    Language("Czech", "[ěřů]", ("ces", "Latin")),
    Language("Slovak", "[ľĺŕť]", ("slk", "ces", "Latin")),
    Language("Icelandic", "[ðþ]", ("isl", "fao", "Latin")),
    Language("Romanian", "[ășțţ]", ("ron", "Latin")),
)


def misspelt_language(text: str, alphabet: Collection[str]) -> Language | None:
    """The language of a page as PP-OCR read it, if it is one of those. A few names do not make it so."""
    if text.isascii():
        return None
    words = set(text.lower().split())
    for language in _LANGUAGES:
        signs = sum(1 for word in words if re.search(language.sign, word))
        if signs > max(1, len(words) / 25) and language.letter not in alphabet:
            return language
    return None
