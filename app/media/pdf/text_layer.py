"""Tells when a PDF page's text is not what it shows, for want of a sound Unicode map."""

import re

import numpy as np
import pypdfium2 as pdfium
import pypdfium2.raw as raw

from tidemill.media.pdf.glyphs import Glyphs

_MEANINGLESS = re.compile("[\x00\x01\x03-\x08\x0e-\x1f\x80-\x9f\ue000-\uf8ff\ufffd]")
# Dot leaders, blanks to fill in and the like.
_REPEATS = re.compile(r"([\W_])(?: ?\1)+")
_ODD_SIGNS = re.compile(r"""[!"#&'*;<>?@\[\\\]^`{|}~]""")
_LETTER_OR_NUMBER = re.compile(r"[^\W\d_]|\d\d")
_VOWELS = re.compile("[aeiouy]", re.IGNORECASE)
_NOT_LATIN = re.compile("[^a-zA-Z]+")
_FIGURES = re.compile("[0-9., ]")
_FEW_CHARACTERS, _MANY_CHARACTERS = 40, 600
_BEARABLE_NOISE, _CONTROL_SHARE = 0.25, 0.05
_FEW_VOWELS, _ENOUGH_LETTERS = 0.21, 100
_NO_LANGUAGE = re.compile(r"[À-ÖØ-öø-ÿ]{5,}|([\u0621-\u063a\u0641-\u064a])\1{2,}")
_ASCII = re.compile("[\x00-\x7f]+")
_FEW_ODD_WORDS, _ODD_SHARE = 3, 0.05


def is_garbage(text: str) -> bool:
    signs = "".join(_REPEATS.sub(r"\1", text).split())
    if len(_MEANINGLESS.findall(signs)) > _BEARABLE_NOISE * len(signs):
        return True
    if _ODD_SIGNS.search(signs) and not _LETTER_OR_NUMBER.search(signs):
        return True
    # A wrong map gives letters, but no language writes this many of them with so few vowels.
    latin = len(_NOT_LATIN.sub("", signs))
    if latin > max(_ENOUGH_LETTERS, len(signs) / 2) and len(_VOWELS.findall(signs)) < _FEW_VOWELS * latin:
        return True
    return not signs.isascii() and _has_wrong_letters(text)


def garbled_runs(glyphs: Glyphs) -> set[int]:
    """The handles of those in a font that gives glyph numbers for letters, beside sound ones."""
    fonts = {run.font: at for at, run in enumerate(glyphs.runs)}
    used = np.array([*(fonts[run.font] for run in glyphs.runs), len(glyphs.runs)])[glyphs.owners]
    is_control = (glyphs.codes < 32) & ~np.isin(glyphs.codes, (9, 10, 13))
    counts, controls = np.bincount(used), np.bincount(used, is_control)
    letters = np.bincount(used, (glyphs.codes >= ord("a")) & (glyphs.codes <= ord("z")))
    garbled = (counts >= _FEW_CHARACTERS) & (controls > _CONTROL_SHARE * counts) & (letters < 0.2 * counts)
    # The fonts of formulas have such codes too, in short runs.
    garbled &= (
        counts
        > 8 * np.bincount([fonts[run.font] for run in glyphs.runs], minlength=len(counts))[: len(counts)]
    )
    return {run.handle for run in glyphs.runs if fonts[run.font] < len(garbled) and garbled[fonts[run.font]]}


def _has_wrong_letters(text: str) -> bool:
    """Another script's code page taken for Latin-1, or the strokes that stretch Arabic taken for letters."""
    odd = len(_NO_LANGUAGE.findall(_ASCII.sub(" ", text)))
    return odd >= _FEW_ODD_WORDS and odd > _ODD_SHARE * len(text.split())


def _sample(text: pdfium.PdfTextPage, size: int) -> list[int]:
    count = text.count_chars()
    return [at for at in range(0, count, 1 + count // size) if not raw.FPDFText_IsGenerated(text.raw, at)]


def _unmapped(text: pdfium.PdfTextPage, sample: list[int]) -> list[int]:
    return [at for at in sample if raw.FPDFText_HasUnicodeMapError(text.raw, at) == 1]


def has_noise(text: pdfium.PdfTextPage) -> bool:
    """Whether a good part of it is glyph numbers, from a font with no map."""
    if not _unmapped(text, _sample(text, _FEW_CHARACTERS)):
        return False
    sample = _sample(text, _MANY_CHARACTERS)
    codes = "".join(chr(min(raw.FPDFText_GetUnicode(text.raw, at), 0xFF)) for at in _unmapped(text, sample))
    if len(codes) <= _BEARABLE_NOISE * len(sample):
        return False
    # Fonts without a map often use ASCII codes all the same. Then the text has its vowels, or is figures.
    return (
        len(_VOWELS.findall(codes)) < _FEW_VOWELS * len(codes)
        and len(_FIGURES.findall(codes)) < len(codes) / 2
    )
