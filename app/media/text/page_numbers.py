"""Page numbers, alone or within a running head."""

import re

_COUNT = r"(?:\d{1,4}|[ivx]{1,6})"
_PAGE, _OF = r"(?:page|p\.|pg\.?|seite|página|pagina|стр\.|第)", "(?:of|von|de|sur|di|из|/|共)"
_NAMED = rf"{_PAGE}\s*{_COUNT}\s*页?(?:\s*{_OF}\s*\d+\s*页?)?"
_ALONE = re.compile(rf"[-–—－\[( ]*(?:{_NAMED}|{_COUNT}(?:\s*(?:/|of)\s*\d+)?)[-–—－\]) ]*", re.IGNORECASE)
# A longer number, or one straight after a word such as "Invoice", may be what tells two pages apart.
_WITHIN = re.compile(rf"\b{_NAMED}|^\d{{1,3}}\b(?![.,]\d)|(?<=[|·•–—-] )\d{{1,3}}$", re.IGNORECASE)


def is_page_number(text: str) -> bool:
    return len(text) < 24 and bool(_ALONE.fullmatch(text))


def without_page_number(text: str) -> str:
    return "" if is_page_number(text) else _WITHIN.sub("", text).strip()
