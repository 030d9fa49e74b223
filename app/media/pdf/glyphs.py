"""A PDF page's characters with their places and type, read from PDFium in bulk."""

import ctypes
import math
import re
from collections.abc import Callable, Container
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import pypdfium2 as pdfium
import pypdfium2.raw as raw
from numpy.typing import NDArray

_BOLD = re.compile(r"bold|black|heavy|demi|-bd|\bbd|cmbx|cmb\d|sfbx|-medi(?!um)|[-,.]b$", re.IGNORECASE)
_MONOSPACED = re.compile(
    r"mono(?!type)|courier|consol|menlo|cmtt|sftt|txtt|nimbusmon|lmtt|ectt|luxim|typewriter|sourcecode",
    re.IGNORECASE,
)
_NAMELESS = re.compile(r"(?:CIDFont\+)?[A-Z_]{1,3}[\dA-Fa-f_]+(?:t00)?|Font\d*")
_SUBSET = re.compile(r"^[A-Z]{6}\+")
_FORCE_BOLD = 1 << 18
# PDFium's marks for a hyphen that ends a line.
_HYPHENS = (0x02, 0xFFFE)


def _plain(function: Any, result: Any, *arguments: Any) -> Callable[..., Any]:
    """With addresses as integers and the interpreter's lock kept, a call costs a third as much."""
    address = ctypes.cast(function, ctypes.c_void_p).value or 0
    return ctypes.PYFUNCTYPE(result, *arguments)(address)


_AT = ctypes.c_void_p, ctypes.c_int
_code = _plain(raw.FPDFText_GetUnicode, ctypes.c_uint, *_AT)
_box = _plain(raw.FPDFText_GetLooseCharBox, ctypes.c_int, *_AT, ctypes.c_void_p)
_owner = _plain(raw.FPDFText_GetTextObject, ctypes.c_size_t, *_AT)
_matrix = _plain(raw.FPDFText_GetMatrix, ctypes.c_int, *_AT, ctypes.c_void_p)
_origin = _plain(raw.FPDFText_GetCharOrigin, ctypes.c_int, *_AT, ctypes.c_void_p, ctypes.c_void_p)
_size = _plain(raw.FPDFText_GetFontSize, ctypes.c_double, *_AT)
_font = _plain(raw.FPDFTextObj_GetFont, ctypes.c_size_t, ctypes.c_void_p)
_mode = _plain(raw.FPDFTextObj_GetTextRenderMode, ctypes.c_int, ctypes.c_void_p)
_colour = _plain(raw.FPDFPageObj_GetFillColor, ctypes.c_int, *[ctypes.c_void_p] * 5)


class Font(NamedTuple):
    family: str
    bold: bool
    monospaced: bool


class Run(NamedTuple):
    """One of the page's text objects: characters in one type on one baseline."""

    handle: int
    font: Font
    size: float
    # Anticlockwise degrees, and where its first character stands, in the page's own space.
    angle: float
    x: float
    y: float
    # Red, green, blue and alpha.
    colour: tuple[int, ...]
    is_painted: bool


class Glyphs(NamedTuple):
    """In the order of the file, with the spaces that PDFium guesses at."""

    codes: NDArray[np.uint32]
    # Left, top, right and bottom, in the page's own space.
    boxes: NDArray[np.float32]
    # Each one's place in `runs`, or -1.
    owners: NDArray[np.intp]
    # Each one's place in PDFium's text.
    places: NDArray[np.intp]
    runs: list[Run]

    @property
    def text(self) -> str:
        return self.codes.astype("<u4").tobytes().decode("utf-32-le", "surrogatepass")

    def only(self, chosen: NDArray[np.bool_]) -> "Glyphs":
        return Glyphs(
            self.codes[chosen], self.boxes[chosen], self.owners[chosen], self.places[chosen], self.runs
        )

    def of_runs(self, handles: Container[int]) -> NDArray[np.bool_]:
        return np.array([*(run.handle in handles for run in self.runs), False])[self.owners]


def address_of(handle: Any) -> int:
    return ctypes.cast(handle, ctypes.c_void_p).value or 0


def glyphs_of(text: pdfium.PdfTextPage) -> Glyphs:
    count = max(text.count_chars(), 0)
    page, places = repeat(address_of(text.raw)), range(count)
    codes = np.fromiter(map(_code, page, places), np.uint32, count)
    codes[np.isin(codes, _HYPHENS)] = ord("-")
    codes[codes > 0x10FFFF] = 0xFFFD
    boxes = np.zeros((count, 4), np.float32)
    sum(map(_box, page, places, _rows(boxes)))
    handles, firsts, owners = np.unique(
        np.fromiter(map(_owner, page, places), np.uint64, count), return_index=True, return_inverse=True
    )
    if count and not handles[0]:
        handles, firsts, owners = handles[1:], firsts[1:], owners - 1
    # A run's first character may be a guessed space, which has no place of its own.
    inked = np.flatnonzero((codes > 32) & (owners >= 0))[::-1]
    firsts[owners[inked]] = inked
    heights = np.abs(boxes[firsts, 1] - boxes[firsts, 3]).tolist()
    runs = _runs(address_of(text.raw), handles.tolist(), firsts.tolist(), heights)
    return Glyphs(codes, np.nan_to_num(boxes), owners, np.arange(count), runs)


def _rows(array: NDArray[Any], column: int = 0) -> range:
    """The address of a column in each row."""
    start = array.ctypes.data + column * array.itemsize
    return range(start, start + array.nbytes, array.shape[1] * array.itemsize)


def _runs(text: int, handles: list[int], firsts: list[int], heights: list[float]) -> list[Run]:
    page, count = repeat(text), len(handles)
    matrices, origins = np.zeros((count, 6), np.float32), np.zeros((count, 2))
    colours = np.zeros((count, 4), np.uint32)
    sum(map(_matrix, page, firsts, _rows(matrices)))
    sum(map(_origin, page, firsts, _rows(origins), _rows(origins, 1)))
    colours[:, 3] = 255
    sum(map(_colour, handles, *(_rows(colours, at) for at in range(4))))
    used = list(map(_font, handles))
    fonts = {handle: _font_of(handle) for handle in set(used)}
    runs = []
    facts = (handles, used, map(_size, page, firsts), map(_mode, handles), heights)
    arrays = (np.nan_to_num(array).tolist() for array in (matrices, origins, colours))
    for handle, own, size, mode, height, (a, b, c, d, _, _), (x, y), colour in zip(
        *facts, *arrays, strict=True
    ):
        font = fonts[own]
        angle = math.degrees(math.atan2(b, a)) + 180 * (size < 0)
        size = abs(size * (a * d - b * c)) / (math.hypot(a, b) or 1)
        # A font that is drawn by the file itself has a scale of its own.
        if height and not font.family and abs(b) < abs(a) and not height / 3 < size < 3 * height:
            size = height
        if mode == raw.FPDF_TEXTRENDERMODE_FILL_STROKE:
            font = font._replace(bold=True)
        is_painted = mode not in (raw.FPDF_TEXTRENDERMODE_INVISIBLE, raw.FPDF_TEXTRENDERMODE_CLIP)
        runs.append(Run(handle, font, max(size, 0.1), angle % 360, x, y, tuple(colour), is_painted))
    return runs


def _font_of(address: int) -> Font:
    handle, name = ctypes.cast(address, raw.FPDF_FONT), ctypes.create_string_buffer(256)
    raw.FPDFFont_GetBaseFontName(handle, name, len(name))
    full, flags = _SUBSET.sub("", name.value.decode("latin-1")), max(raw.FPDFFont_GetFlags(handle), 0)
    bold = bool(
        _BOLD.search(full) or flags & _FORCE_BOLD or (_NAMELESS.fullmatch(full) and _says_bold(handle))
    )
    return Font(full, bold, bool(_MONOSPACED.search(full)))


def _says_bold(font: Any) -> bool:
    """A printer's driver strips fonts of their names, but leaves the style in a TrueType file's header."""
    size = ctypes.c_size_t()
    raw.FPDFFont_GetFontData(font, None, 0, size)
    data = (ctypes.c_uint8 * size.value)()
    raw.FPDFFont_GetFontData(font, data, size.value, size)
    view = memoryview(data).cast("B")
    entry = bytes(view[:512]).find(b"head")
    style = int.from_bytes(view[entry + 8 : entry + 12]) + 44
    return entry > 0 and bool(int.from_bytes(view[style : style + 2]) & 1)
