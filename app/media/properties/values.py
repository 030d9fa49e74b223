"""Tells the values that somebody meant from those that a program, a template or an unset clock left."""

import re
from collections.abc import Iterable
from datetime import date, timedelta

from tidemill.datatypes.properties import Properties
from tidemill.media.text.encoding import clean

_LONGEST = 500
_UNSET = r"untitled|unknown|unspecified|anonymous|none|null|n/?a|default|unbekannt|inconnu|desconocido|未知"
_NO_TITLE = re.compile(
    rf"""(?:{_UNSET}|(?:no\ |document\ |page\ )?title|ohne\ titel|unbenannt|sans\ (?:titre|nom)|sin\ t[ií]tulo
        |senza\ titolo|sem\ t[ií]tulo|без\ (?:названия|имени)|無題|无标题|未命名|제목\ 없음
        |(?:(?:untitled|new|blank|word|pdf|scanned|microsoft\ word)\ )?
         (?:do[ck]u?(?:mento?)?|presentation|spreadsheet|image|page)
        |(?:work)?book|mappe|classeur|sheet|slide|folie|diapositiv[ae]|幻灯片|layout|print|scan|index|track
        |audio\ track|picture|photo|camscanner|adobe\ scan\ \w{{3}}|no\ slide\ title
      )[\W\d_]*
    | .*\bpowerpoint[-\ ](?:pr[eéä]sentation|演示文稿) | (?:pr[eé]senta\w+|презентация)\ (?:\w+\ )?powerpoint
    | adobe\ (?:photoshop|illustrator|indesign|acrobat)(?:\ pdf)?
    | microsoft\ (?:office\ )?(?:word|powerpoint|excel|visio|outlook)\ -\ .*
    # A file's name, a path or an address.
    | .*\.(?:do[ct][xm]?|pp[st]x?|xls[xm]?|od[pstg]|pdf|rtf|txt|html?|tex|dvi|e?ps|indd|qx[dp]|pmd|p65
        |cdr|pub|wpd|dwg|vsdx?|jpe?g|png|gif|bmp|tiff?|psd|mp[34]|wav|tmp)\b[\W\d]*
    | (?:[a-z]:\\|\\\\|/\w+/|\w+://|about:).*
    # A serial number or a name in code.
    | [\w.-]*_[\w.-]* | [a-z]{{0,5}}\d{{4}}[\w.-]* | [\da-f-]{{16,}}
    # What cameras, scanners and encoders say of themselves.
    | .*\bdigital\ (?:still\ )?camera\b[\W\d]*(?:\w+[\W\d]*)?(?-i:(?<![a-z])) | (?:\w+\ )?(?:dsc|dcim).*
    | (?:created|processed|scanned|generated)\ (?:with|by|from|using)\ .*""",
    re.VERBOSE | re.IGNORECASE,
)
_NO_AUTHOR = re.compile(
    rf"""(?:{_UNSET}|(?:unknown\ )?(?:aut(?:h?o|eu)r|artist)|admin(?:istra[td](?:o|eu)r)?|owner|root|guest|pc
        |(?:(?:microsoft\ |ms\ )?(?:office|windows)[-\ ]|(?:default|authorized|valued|preferred)\ .*)?
         (?:user|customer|benutzer|anwender|用户)
        |(?:usu[aá]rio|utilisateur|utente|пользователь)(?:\ .*(?:windows|office))?|microsoft\ account|un-named
        |[a-z]{1, 3}\d{3}|hp|dell|lenovo|acer|asus|toshiba|writer|calc|impress
      )[\W\d_]*
    | (?:python-(?:docx|pptx)|openpyxl|xlsxwriter|apache\ poi|php(?:word|excel|spreadsheet)|pptxgenjs|sheetjs
        |reportlab|camscanner|imagemagick|https?://|picasa).*""",
    re.VERBOSE | re.IGNORECASE,
)
_DAY = re.compile(r"\s*(?:D:)?(\d{4})([-:/]?)(\d\d)\2(\d\d)(?:[T ]?(\d\d):?(\d\d))?")
# Where clocks start, in any time zone.
_EPOCHS = {
    date(year, 1, 1) - timedelta(days) for year in (1601, 1900, 1904, 1970, 1980, 2000) for days in (0, 1)
}
# When the blank files of python-docx, python-pptx, Excel and PowerPoint were made.
_TEMPLATES = {
    "2013-12-23 23:15",
    "2013-01-27 09:14",
    "1996-10-14 23:33",
    "1996-12-17 01:32",
    "2006-08-16 00:00",
    "2006-09-16 00:00",
    "2015-06-05 18:17",
    "2015-06-05 18:19",
}
_LANGUAGE_TAG = re.compile(r"\s*([a-z]{2})(?:[-_]\w+)*\s*", re.IGNORECASE)

Values = Iterable[object]


def stated(titles: Values, authors: Values, dates: Values, languages: Values = ()) -> Properties:
    """Of each, the first that is a fact."""
    tags = (_LANGUAGE_TAG.fullmatch(str(one or "")) for one in languages)
    return Properties(
        next((tag[1].lower() for tag in tags if tag), None),
        date=next(filter(None, map(day_of, dates)), None),
        title=next(filter(None, map(title_of, titles)), None),
        author=next(filter(None, map(author_of, authors)), None),
    )


def tidy(value: object) -> str | None:
    """As one line. None if it has no words, or was wrongly decoded."""
    text = " ".join(clean(value.partition("\0")[0]).split()) if isinstance(value, str) else ""
    is_text = any(map(str.isalpha, text)) and "\ufffd" not in text
    return text[:_LONGEST] if is_text else None


def title_of(value: object) -> str | None:
    text = tidy(value)
    return None if text is None or _NO_TITLE.fullmatch(text.strip("()[]<>'\" ")) else text


def author_of(value: object) -> str | None:
    text = tidy(value)
    return None if text is None or _NO_AUTHOR.fullmatch(text.strip("()[]<>'\" ")) else text


def day_of(value: object) -> str | None:
    """Of a time as ISO 8601, PDF or EXIF writes it, in its own time zone. A bare year is no date."""
    if not (found := _DAY.match(str(value))):
        return None
    year, _, month, day, hour, minute = found.groups()
    own = possible_day(int(year), int(month), int(day))
    return None if own is None or own in _EPOCHS or f"{own} {hour}:{minute}" in _TEMPLATES else str(own)


def possible_day(year: int, month: int, day: int) -> date | None:
    try:
        return date(year, month, day) if 1450 <= year <= date.today().year + 1 else None
    except ValueError:
        return None
