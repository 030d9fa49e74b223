"""Judges a PDF page's text layer, and checks the Markdown made from it against PDFium's plain reading."""

import re
import unicodedata
from collections import Counter
from contextlib import closing
from math import degrees
from statistics import mode
from typing import NamedTuple

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from tidemill.media.pdf.repairs import Raised, raised_numbers

_WORD = re.compile(r"[^\W_]+")
_NOT_LETTERS = re.compile(r"[\W_]+")
_MEANINGLESS = re.compile("[\x00\x01\x03-\x08\x0e-\x1f\x80-\x9f\ue000-\uf8ff\ufffd]")
# Dot leaders, blanks to fill in and the like.
_REPEATS = re.compile(r"([\W_])(?: ?\1)+")
_ODD_SIGNS = re.compile(r"""[!"#&'*;<>?@\[\\\]^`{|}~]""")
_LETTER_OR_NUMBER = re.compile(r"[^\W\d_]|\d\d")
_VOWELS = re.compile("[aeiouy]", re.IGNORECASE)
_NOT_LATIN = re.compile("[^a-zA-Z]+")
_FIGURES = re.compile("[0-9., ]")
# PDFium's mark for a hyphen that ends a line.
_SOFT_HYPHEN = re.compile("[\x02\ufffe]")
_FEW_CHARACTERS, _MANY_CHARACTERS = 40, 600
_BEARABLE_NOISE = 0.25
_FEW_VOWELS, _ENOUGH_LETTERS = 0.21, 100
_NO_LANGUAGE = re.compile(r"[À-ÖØ-öø-ÿ]{5,}|([\u0621-\u063a\u0641-\u064a])\1{2,}")
_ASCII = re.compile("[\x00-\x7f]+")
_FEW_ODD_WORDS, _ODD_SHARE = 3, 0.05
_BEARABLE_LOSS = 0.02


class Layer(NamedTuple):
    plain: str
    # Whether a good part of it is glyph numbers, from a font with no Unicode map.
    has_noise: bool
    # The clockwise degrees by which most of it is turned, as the page is shown.
    turn: int
    raised: list[Raised]


def layer_of(page: pdfium.PdfPage) -> Layer:
    with closing(page.get_textpage()) as text:
        sample = _sample(text, _FEW_CHARACTERS)
        angles = [round(degrees(raw.FPDFText_GetCharAngle(text.raw, at)) / 90) * 90 % 360 for at in sample]
        turn = (mode(angles) + page.get_rotation()) % 360 if angles else 0
        has_noise = bool(_unmapped(text, sample)) and _has_noise(text)
        plain = _SOFT_HYPHEN.sub("", text.get_text_bounded(errors="replace"))
        return Layer(plain, has_noise, turn, list(raised_numbers(text)))


def is_garbage(markdown: str, layer: Layer) -> bool:
    """Whether the text is not what the page shows, for want of a sound Unicode map."""
    signs = "".join(_REPEATS.sub(r"\1", markdown).split())
    if len(_MEANINGLESS.findall(signs)) > _BEARABLE_NOISE * len(signs):
        return True
    if _ODD_SIGNS.search(signs) and not _LETTER_OR_NUMBER.search(signs):
        return True
    # A wrong map gives letters, but no language writes this many of them with so few vowels.
    latin = len(_NOT_LATIN.sub("", signs))
    if latin > max(_ENOUGH_LETTERS, len(signs) / 2) and len(_VOWELS.findall(signs)) < _FEW_VOWELS * latin:
        return True
    if not signs.isascii() and _has_wrong_letters(markdown):
        return True
    if not layer.has_noise:
        return False
    # liteparse can find the characters in the font itself, and then has many words that PDFium has not.
    words, known = _WORD.findall(markdown), _letters(layer.plain)
    return sum(_letters(word) not in known for word in words) <= _BEARABLE_NOISE / 2 * len(words)


def checked(markdown: str, plain: str) -> str:
    """The Markdown, with split words joined and a few lost ones added. If it lost many, the plain text."""
    words = _WORD.findall(plain)
    missing = set(words).difference(_WORD.findall(markdown))
    if not missing:
        return markdown
    letters = _letters(markdown)
    split = {word for word in missing if _letters(word) in letters}
    # Words that were only parted and moved, as formulas are, leave none of their letters lacking.
    lacking = Counter(_letters(plain)) - Counter(letters) if missing - split else Counter()
    absent = {word for word in missing - split if Counter(_letters(word)) <= lacking}
    lost = [word for word in words if word in absent]
    if sum(map(len, lost)) > _BEARABLE_LOSS * sum(map(len, words)):
        return plain
    return f"{_rejoined(markdown, split, set(words))}\n\n{' '.join(lost)}".rstrip()


def _has_wrong_letters(text: str) -> bool:
    """Another script's code page taken for Latin-1, or the strokes that stretch Arabic taken for letters."""
    odd = len(_NO_LANGUAGE.findall(_ASCII.sub(" ", text)))
    return odd >= _FEW_ODD_WORDS and odd > _ODD_SHARE * len(text.split())


def _sample(text: pdfium.PdfTextPage, size: int) -> list[int]:
    count = text.count_chars()
    return [at for at in range(0, count, 1 + count // size) if not raw.FPDFText_IsGenerated(text.raw, at)]


def _unmapped(text: pdfium.PdfTextPage, sample: list[int]) -> list[int]:
    return [at for at in sample if raw.FPDFText_HasUnicodeMapError(text.raw, at) == 1]


def _has_noise(text: pdfium.PdfTextPage) -> bool:
    sample = _sample(text, _MANY_CHARACTERS)
    codes = "".join(chr(min(raw.FPDFText_GetUnicode(text.raw, at), 0xFF)) for at in _unmapped(text, sample))
    if len(codes) <= _BEARABLE_NOISE * len(sample):
        return False
    # Fonts without a map often use ASCII codes all the same. Then the text has its vowels, or is figures.
    return (
        len(_VOWELS.findall(codes)) < _FEW_VOWELS * len(codes)
        and len(_FIGURES.findall(codes)) < len(codes) / 2
    )


def _letters(text: str) -> str:
    return _NOT_LETTERS.sub("", unicodedata.normalize("NFKC", text))


def _rejoined(markdown: str, split: set[str], known: set[str]) -> str:
    def join(pieces: re.Match[str]) -> str:
        # "x 2" may be a power, and "a part" two words.
        return pieces[0] if known.issuperset(pieces[0].split()) else pieces[0].replace(" ", "")

    words = sorted(
        (word for word in split if len(word) > 2 and word.isalpha()), key=lambda word: (-len(word), word)
    )
    if not words:
        return markdown
    return re.sub(rf"\b(?:{'|'.join(' ?'.join(word) for word in words[:100])})\b", join, markdown)
