"""The language, title and date that the text of a result plainly shows."""

import re

from tidemill.datatypes import codec
from tidemill.datatypes.passages import TEXT_STEPS
from tidemill.datatypes.properties import UNKNOWN, Properties
from tidemill.datatypes.results import Output
from tidemill.media.properties.language import language_of
from tidemill.media.properties.values import author_of, title_of
from tidemill.media.text.headings import Outline
from tidemill.steps.extraction.document_date import document_date

# About a page, of a text that has no pages.
_PAGE_CHARACTERS = 4000
_FRONT_MATTER = re.compile(r"---\n((?:[\w -].*\n)+?)---\n")
_FIELD = re.compile(r"""^(title|author): +["']?([^\n\[{|>].*?)["']? *$""", re.MULTILINE)
# What heads a part of a document.
_SECTION = re.compile(
    r"""(?:\d{1,2}(?:\.\d+)*\.?|[IVX]+\.|[A-Z]\.)\s.*
    | (?i:(?:chapter|part|section|appendix|annex|table|figure|fig\.|slide|step|activity|exercise|lesson)
         \ (?:\d+|[IVX]+|[A-Z])\b.*
        |(?:table\ of\ )?contents|abstract|introduction|(?:executive\ )?summary|overview|background
        |preface|foreword|references|bibliography|acknowledge?ments|conclusions?|results|discussion|methods
        |notes)\W*
    # The end of a sentence from the page before.
    | [a-z].*\.""",
    re.VERBOSE,
)


def properties_column(step: str, output: Output | None) -> bytes | None:
    """Only of the steps that read the file's own words. A caption or a translation tells nothing of it."""
    found = text_properties(output) if output and step in TEXT_STEPS else UNKNOWN
    return codec.encode(found) if found.language or found.date or found.title or found.author else None


def text_properties(output: Output) -> Properties:
    segments = output.segments
    text = "\n\n".join([one.text for one in segments]) if output.text is None else output.text
    if not segments or segments[0].start is not None:
        return Properties(output.data.get("language"), len(text))
    language = language_of(text)
    if (segments[0].page or 1) > 1:
        return Properties(language, len(text))
    page = (output.text or segments[0].text)[:_PAGE_CHARACTERS]
    day = document_date(page, language)
    fields = dict(_FIELD.findall(front[1])) if (front := _FRONT_MATTER.match(page)) else {}
    title = fields.get("title") or _top_heading(page[front.end() if front else 0 :].lstrip())
    author = fields.get("author")
    return Properties(
        language,
        len(text),
        str(day) if day else None,
        title and title_of(title),
        author and author_of(author),
    )


def _top_heading(page: str) -> str | None:
    """If the page opens with it, and it has no peer there."""
    if not page.startswith("# "):
        return None
    tops = [path[0].text for path in Outline(page).paths if len(path) == 1]
    return tops[0] if len(tops) == 1 and not _SECTION.fullmatch(tops[0]) else None
