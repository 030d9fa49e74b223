"""Which numbers, dates and phrases a text holds, however they are printed."""

import calendar
import functools
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from decimal import Decimal
from typing import Literal

from tidemill.media.text.script_tags import as_words

DateOrder = Literal["auto", "day-first", "month-first"]

_MONTHS = (
    "january janvier januar enero gennaio janeiro januari",
    "february fevrier februar febrero febbraio fevereiro februari",
    "march mars marz marzo marco maart maret mac mrz",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juin juni junio giugno junho",
    "july juillet juli julio luglio julho julai",
    "august aout agosto augustus agustus ogos",
    "september septembre septiembre settembre setembro",
    "october octobre oktober octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december decembre dezember diciembre dicembre dezembro desember disember",
)
_SMALL_NUMBERS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen twenty"
)
_SCALES = {
    "thousand": 3,
    "k": 3,
    "million": 6,
    "mn": 6,
    "m": 6,
    "billion": 9,
    "bn": 9,
    "trillion": 12,
    "万": 4,
    "亿": 8,
}
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = re.compile(rf"\d+(?:[.,]\d+)*|[{_UNSPACED}]|[^\W\d_{_UNSPACED}]+|[^\w\s\x00-\x7f\u2000-\u206f]|[$%]")
_ACCENTS = re.compile("[\u0300-\u036f]")

# A general date parser also finds dates in a receipt's codes and amounts, which would vouch for wrong ones.
_NUMERIC_DATE = re.compile(
    r"(?<!\d)(?=(\d{1,2}) ?([-/.]) ?(\d{1,2}) ?\2 ?(\d{4}|\d{2}(?!\d)|\d{2}(?=\d\d?:)))"
)
_YEAR_FIRST = re.compile(
    r"(?<!\d)(\d{4}) ?[-/.年년] ?(\d{1,2}) ?[-/.月월] ?(\d{1,2})|\b((?:19|20)\d\d)(\d\d)(\d\d)\b"
)
_DAY, _YEAR = r"(?P<day>\d{1,2})(?:st|nd|rd|th|er|o)?", r"'?(?P<year>\d{4}|\d{2}(?![\d:]))"
_MONTH, _GAP = r"(?P<month>[a-z]{3,10})", r"[-/., ]{0,3}(?:(?:day of|of|del|de) )?"
_WORDED_DATES = [
    re.compile(rf"(?<!\d)(?={_DAY}{_GAP}{_MONTH}{_GAP}{_YEAR})"),
    re.compile(rf"(?<![a-z])(?={_MONTH}{_GAP}{_DAY}[-/., ]{{1,3}}{_YEAR})"),
    re.compile(rf"(?<!\d)(?=(?P<year>\d{{4}}){_GAP}{_MONTH}{_GAP}{_DAY}(?!\d))"),
]
# The digits of a date or a time are no amounts.
_NO_AMOUNT = re.compile(r"\d{1,4}([-/])\d{1,2}\1\d{2,4}|\d{1,2}:\d\d(?::\d\d)?")
_NUMBERS = [
    re.compile(r"(?:\d+|(?<![\w.,])(?=\.\d))(?:[.,'’]\d+)*"),
    re.compile(r"(?<![\d.,])\d{1,3}(?: \d{3})+(?:[.,]\d+)?(?!\d)"),
    # OCR puts a space after the point.
    re.compile(r"(?<![\d.,])\d+(?: [.,] ?|[.,] )\d\d(?![\d.,])"),
]
CENTS = re.compile(r"\d ?[.,] ?\d\d(?![.,]?\d)")
_RATE = re.compile(r"\d[\d.,]{0,6} ?%")
_GROUPED = r"[1-9]\d{{0,2}}(?:(?:{0}\d\d)*{0}\d{{3}}|(?:{0}\d{{3}})+)"
_MINUS_BEFORE = re.compile(r"(?:(?<!\d)[-−–]|\() ?(?:[a-z]{1,3}|[^\w\s])? ?$")
_MINUS_AFTER = re.compile(r" ?(?:-(?!\d)|cr\b)")
_SCALE = re.compile(rf" ?({'|'.join(_SCALES)})(?![a-z])")
_TIME = re.compile(r"(?<!\d)(\d{1,2})(?:[:.h](\d\d)(?::(\d\d))? ?(?:([ap])\.?m\b)?| ?([ap])\.?m\b)")


class Printed:
    def __init__(self, text: str, order: DateOrder = "auto") -> None:
        self._text, self._order = folded(text), order

    def has_phrase(self, phrase: str) -> bool:
        """Whatever the case, the accents, the punctuation and the spaces, but only as whole words."""
        letters, edges = self._letters
        words = _WORD.findall(folded(phrase))
        if not words:
            return folded(phrase) in self._text
        wanted = "".join(words)
        at = letters.find(wanted)
        while at >= 0 and not (at in edges and at + len(wanted) in edges):
            at = letters.find(wanted, at + 1)
        return at >= 0

    def has_number(self, number: float) -> bool:
        return Decimal(str(number)) in self._numbers

    def amounts(self) -> list[Decimal]:
        """The figures that have cents or, if there are none, all of them. Rates are left out."""
        text = _RATE.sub(" ; ", _NO_AMOUNT.sub(" ; ", self._text))
        figures = [found[0] for pattern in _NUMBERS for found in pattern.finditer(text) if found[0]]
        return [one for figure in [*filter(CENTS.search, figures)] or figures for one in _readings(figure)]

    def has_figure(self, figure: str) -> bool:
        """For a number that comes as a string, itself printed in some way."""
        sign = -1 if figure.startswith("-") else 1
        return any(sign * one in self._numbers for one in _readings(figure.lstrip("-")))

    def has_date(self, day: date) -> bool:
        return not self._dates.isdisjoint({(year, day.month, day.day) for year in (day.year, day.year % 100)})

    def dates(self) -> list[date]:
        """Those from 1990 to 2099, in each order of day and month that may be meant."""
        found = set()
        for year, month, day in self._dates:
            with suppress(ValueError):
                found.add(date(year if year > 99 else year + (2000 if year < 90 else 1900), month, day))
        return sorted(day for day in found if 1990 <= day.year < 2100)

    def has_time(self, hour: int, minute: int, second: int) -> bool:
        for found in _TIME.finditer(self._text):
            half = found[4] or found[5]
            own = int(found[1]) % 12 + 12 * (half == "p") if half else int(found[1])
            if (own, int(found[2] or 0)) == (hour, minute) and second in (0, int(found[3] or 0)):
                return True
        return False

    @functools.cached_property
    def _letters(self) -> tuple[str, set[int]]:
        words = _WORD.findall(self._text)
        edges, at = {0}, 0
        for word in words:
            edges.add(at := at + len(word))
        return "".join(words), edges

    @functools.cached_property
    def _numbers(self) -> set[Decimal]:
        text = _NO_AMOUNT.sub(" ; ", self._text)
        words = set(re.findall("[a-z]+", text))
        found = {Decimal(at) for at, word in enumerate(_SMALL_NUMBERS.split()) if word in words}
        for match in (match for pattern in _NUMBERS for match in pattern.finditer(text) if match[0]):
            start, end = match.span()
            values = list(_readings(match[0]))
            if scale := _SCALE.match(text, end):
                values += [value.scaleb(_SCALES[scale[1]]) for value in values]
            if text[end : end + 2].lstrip().startswith("%"):
                values += [value / 100 for value in values]
            # A discount that is printed with a minus is rightly given without one too.
            if _MINUS_BEFORE.search(text, max(start - 6, 0), start) or _MINUS_AFTER.match(text, end):
                values += [-value for value in values]
            found.update(values)
        return found

    @functools.cached_property
    def _dates(self) -> set[tuple[int, int, int]]:
        """A year has two digits where it is printed so."""
        found = set()
        for match in _YEAR_FIRST.finditer(self._text):
            year, month, day = (int(one) for one in match.groups() if one)
            found.add((year, month, day))
        for match in (match for pattern in _WORDED_DATES for match in pattern.finditer(self._text)):
            found |= {(int(match["year"]), month, int(match["day"])) for month in months_of(match["month"])}
        numeric = [(int(one[1]), int(one[3]), int(one[4])) for one in _NUMERIC_DATE.finditer(self._text)]
        day_first = {(year, second, first) for first, second, year in numeric}
        month_first = {(year, first, second) for first, second, year in numeric}
        order = self._order
        if order == "auto":
            # One date that can be read in only one way settles the others.
            by_day, by_month = (sum(map(_exists, dates)) for dates in (day_first, month_first))
            order = "day-first" if by_day > by_month else "month-first" if by_month > by_day else order
        return (
            found
            | (day_first if order != "month-first" else set())
            | (month_first if order != "day-first" else set())
        )


def folded(text: str) -> str:
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", as_words(text))).casefold()
    # Line ends stay, since a number does not run over one.
    return re.sub(r"[^\S\n]+", " ", unicodedata.normalize("NFC", bare)).strip()


def _readings(figure: str) -> Iterator[Decimal]:
    """With a point or a comma before the fraction. 1,234 may be either."""
    if len(figure) > 60:
        return
    figure = re.sub(r" ?([.,]) ?", r"\1", figure)
    has_reading = False
    for point, grouping in ((r"\.", "[,'’ ]"), (",", "[.'’ ]")):
        if found := re.fullmatch(rf"(\d*|{_GROUPED.format(grouping)})(?:{point}(\d+))?", figure):
            has_reading = True
            with suppress(ArithmeticError):
                yield Decimal(re.sub(r"\D", "", found[1]) + "." + (found[2] or ""))
    if not has_reading and "," in figure:
        # A row of values.
        yield from (one for own in figure.split(",") for one in _readings(own))


def months_of(word: str) -> set[int]:
    return {at for at, names in enumerate(_MONTHS, 1) if any(one.startswith(word) for one in names.split())}


def _exists(day: tuple[int, int, int]) -> bool:
    return 1 <= day[1] <= 12 and 1 <= day[2] <= calendar.monthrange(2000, day[1])[1]
