"""The date that a page plainly gives as its own. Where a reader would have to guess, there is none."""

import re
from collections.abc import Iterator
from datetime import date
from typing import NamedTuple

from tidemill.media.properties.values import possible_day
from tidemill.steps.extraction.printed_values import CENTS, folded, months_of

# Few pages get further than this test.
_HINT = re.compile(r"\d[-/.年년] ?\w{1,9}[-/.月월] ?\d|\b(?:1[5-9]|20)\d\d\b|\d ?[A-Za-z]{3} ?\d\d\b")
_DAY, _MONTH = r"(?P<day>\d{1,2})(?:st|nd|rd|th|er|o)?", r"(?P<month>[a-z]{3,10})"
_GAP = r"[-/., ]{0,2}(?:(?:day of|of|del|de) )?"
# Two digits may also be the start of an amount, or of a year that OCR has misread.
_YEAR = r"(?P<year>\d{4}|\d\d(?![a-z]|[.,]\d))"
# OCR may run a time into the year.
_END = r"(?:(?=\d\d:\d\d)|(?![\d:]|[-/.]\d))"
_START = r"(?<!\d)(?<!\d[-/.])"
_FORMS = [
    re.compile(pattern)
    for pattern in (
        rf"{_START}(?P<year>\d{{4}}) ?[-/.年년] ?(?P<month>\d\d?) ?[-/.月월] ?(?P<day>\d\d?){_END}[日일]?",
        rf"{_START}(?P<day>\d\d?)(?P<mark>[-/.]) ?(?P<month>\d\d?)(?P=mark) ?{_YEAR}{_END}",
        rf"{_START}{_DAY}{_GAP}{_MONTH}{_GAP}{_YEAR}{_END}",
        rf"(?<![a-z]){_MONTH}\.? ?{_DAY}(?:, ?| )(?P<year>\d{{4}}){_END}",
    )
]
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]*)?"
_OF_A_DOCUMENT = (
    "invoice|inv|receipt|bill|billing|statement|order|report|document|doc|issue|transaction|trans|sales?|"
    "purchase|publication|letter|meeting"
)
_OWN_LABEL = re.compile(
    rf"""(?:\b(?:(?:{_OF_A_DOCUMENT})\.?\ ?date|date\ (?:of\ )?(?:{_OF_A_DOCUMENT})d?
        |(?:issued|published)(?:\ on)?|(?:rechnungs|beleg|ausstellungs)datum
        |date\ de\ (?:la\ )?facture|fecha\ de\ (?:emision|(?:la\ )?factura))
      |(?:^|[^a-z\ ])\ ?(?:dated?(?:\ ?[/&]\ ?time)?|datum|fecha|data|tarikh|дата)
      |(?:^|开票|[^\w])(?:日期|日付)|発行日
    )[\s:.|*_-]*{_WEEKDAY}$""",
    re.VERBOSE,
)
_OTHER_LABEL = re.compile(
    r"\b(?:due|exp\w*|valid\w*|until|till|before|by|birth|born|dob|deliver\w*|ship\w*|return\w*|from|to|since|"
    r"effective|\w*fallig\w*|echeance|vencimiento)\b[^\d|]{0,16}\|?[^\w|]*$"
)
# A letter's: at most a place goes before it.
_DATELINE = re.compile(rf"[#*_ ]*(?:[a-z][a-z .-]{{1,30}}, (?:den |le |a )?)?{_WEEKDAY}")
_DATELINE_LINES = 12
# The most characters beside a receipt's date.
_ASIDE = 50
_TOTAL = re.compile(r"\b(?:sub ?)?(?:total[e]?|summe|gesamt\w*|jumlah|totaal|amount due)\b|合计|合計")
_TIME = re.compile(r"[ ,|-]*(?:time[ :]*)?\d\d?:\d\d")
_DAY_FIRST_MARKS = re.compile(
    r"[€£₹₽]|r\$|(?<![a-z])(?:eur|gbp|chf|myr|sgd|inr|aud|nzd|brl|idr|vat|mwst|tva|iva|gmbh|pty|pte|sdn\W*bhd)\b"
    r"|\brm ?\d+\.\d\d|\(rm\)"
)
_DAY_FIRST_LANGUAGES = "cs da de el fi id it ms nl no pl pt ro ru tr uk vi"
_STATES = (
    "A[KLRZ]|C[AOT]|D[CE]|FL|GA|HI|I[ADLN]|K[SY]|LA|M[ADEINOST]|N[CDEHJMVY]|O[HKR]|PA|RI|S[CD]|T[NX]|UT|"
    "V[AT]|W[AIVY]"
)
_US_ADDRESS = re.compile(rf"[A-Za-z], ?(?:{_STATES}) \d{{5}}\b")


class _Printed(NamedTuple):
    line: int
    before: str
    after: str
    # One of them is None unless the day and the month could be either way round.
    day_first: date | None
    month_first: date | None
    # What stands between its numbers, if they are in no fixed order.
    mark: str | None


def document_date(page: str, language: str | None) -> date | None:
    """It is labelled as the date, stands alone at the top, or is a receipt's only one."""
    if not _HINT.search(page):
        return None
    text = folded(page)
    printed = [one for at, line in enumerate(filter(str.strip, text.split("\n"))) for one in _in(line, at)]
    own = [one for one in printed if not _OTHER_LABEL.search(one.before)]
    candidates = [one for one in own if _OWN_LABEL.search(one.before)]
    if not candidates and _TOTAL.search(text) and CENTS.search(text):
        candidates = [one for one in own if _TIME.match(one.after)]
        # Not one within a sentence.
        candidates = candidates or (own if all(len(one.before + one.after) < _ASIDE for one in own) else [])
    if not candidates:
        candidates = [one for one in own if _is_dateline(one)]
    if not candidates:
        return None
    is_day_first = _is_day_first(printed, page, text, language)
    days = {_read(one, is_day_first) for one in candidates}
    return days.pop() if len(days) == 1 else None


def _in(line: str, number: int) -> Iterator[_Printed]:
    for found in (found for form in _FORMS for found in form.finditer(line)):
        mark, day, year = found.groupdict().get("mark"), int(found["day"]), int(found["year"])
        months = {int(found["month"])} if found["month"].isdigit() else months_of(found["month"])
        # 1.2.10 is likelier the number of a release.
        if len(months) != 1 or (mark == "." and len(found[0]) < len("01.02.10")):
            continue
        [month] = months
        if year < 100:
            year += 2000 if possible_day(2000 + year, 1, 1) else 1900
        # Nobody puts the month first between points.
        turned = possible_day(year, day, month) if mark in ("/", "-") else None
        if (straight := possible_day(year, month, day)) or turned:
            before, after = line[max(0, found.start() - 60) : found.start()], line[found.end() :][:60]
            yield _Printed(number, before, after, straight, turned, mark)


def _is_dateline(one: _Printed) -> bool:
    is_alone = _DATELINE.fullmatch(one.before) and (_TIME.match(one.after) or not one.after.strip("*_. "))
    return bool(is_alone and one.line < _DATELINE_LINES)


def _is_day_first(printed: list[_Printed], page: str, text: str, language: str | None) -> bool | None:
    """By a date that can be read in only one way, or else by the country that the page shows."""
    signs = {
        bool(one.day_first)
        for one in printed
        if one.mark in ("/", "-") and not (one.day_first and one.month_first)
    }
    if not signs:
        has_marks = language in _DAY_FIRST_LANGUAGES.split() or _DAY_FIRST_MARKS.search(text)
        signs = {True} if has_marks else set()
        signs |= {False} if _US_ADDRESS.search(page) else set()
    return signs.pop() if len(signs) == 1 else None


def _read(one: _Printed, is_day_first: bool | None) -> date | None:
    if one.day_first and one.month_first and one.day_first != one.month_first:
        return None if is_day_first is None else one.day_first if is_day_first else one.month_first
    return one.day_first or one.month_first
