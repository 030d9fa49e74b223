"""The ready schema for receipts and invoices."""

import re
from collections.abc import Collection, Iterator, Mapping
from decimal import Decimal
from typing import Any

from tidemill.steps.extraction.names import (
    ORGANISATION,
    as_scanned,
    is_legal_form,
    key_of,
    without_legal_form,
)
from tidemill.steps.extraction.printed_values import CENTS, DateOrder, Printed, folded

NAMES = ("receipt", "invoice")

# Labels are in lower case and without accents. OCR misreads a letter of "total" often enough.
_FINAL = re.compile(
    r"(?:payable|to pay)(?! (?:to|within|in|by|on)\b)|(?:amount|amt|balance|total) due|grand total"
    r"|zu zahlen|a payer|a pagar|da pagare|te betalen"
)
_TOTAL = re.compile(
    r"\b(?:tota.|tot.l|to.al|t.tal|totaal|totale|summe|gesamt\w*|\w+betrag|jumlah|importe|invoice amount)"
    r"(?![a-z])|合計|合计|总计|總計|합계|итого"
)
_PARTIAL = re.compile(
    r"\b(?:sub|sous|qty|quantity|excl?\b|exclu|before|ht\b|netto|saving|discount|tender|cash|change|point)"
    r"|total (?:items?|tax|vat|gst|tva|iva)\b|\b(?:tax|vat|gst|tva|iva) (?:total|payable)"
    r"|in total|steuerbetrag"
)
_CHANGE = re.compile(r"\W*(?:change|ruckgeld|rendu|cambio|resto|wisselgeld)\b")
_NO_TAX = re.compile(r"\b(?:change|cash|round\w*|saving\w*|discount)\b")
_ISSUED = re.compile(r"\b(?:dated?|datum|fecha|data|issued?)\b|\d:\d\d")
_NOT_ISSUED = re.compile(
    r"\b(?:due|expir\w*|valid|until|payable|deliver\w*|fallig\w*|echeance|vencimiento)\b"
)
_WORD = re.compile(r"[^\W\d_]{4}")
# What heads a receipt, but names nobody.
_HEADING = re.compile(
    r"(?:(?:simplified|tax|cash|sales?|official|customer|copy|original|invoice|receipt|bill|order|total|welcome"
    r"|thank|you|rechnung|quittung|kassenbon|facture|factura|fattura|ticket|co|reg|no|number|date"
    r"|\d+(?: [a-z])?)\b ?)*"
)
# A vendor without a legal form stands within this many lines of the top or the foot.
_TOP_LINES, _FOOT_LINES = 8, 4
_MOST_HINTED = 4
_LONGEST_NAME = 100
# A company's number often follows its name in brackets.
_REGISTRATION = re.compile(r" ?\([^()]*\d{4}[^()]*\)?$")
_BUYER = re.compile(
    r"\b(?:bill|sold|ship|invoice|deliver)\w* to\b|\b(?:to|customer|client) ?:", re.IGNORECASE
)
_NO_NAME = re.compile(r"\d{3}|\d[.,/]\d|[:|]")


def _text(description: str, **rules: Any) -> dict[str, Any]:
    return {"type": ["string", "null"], "description": description, **rules}


def _amount(description: str) -> dict[str, Any]:
    return {"type": ["number", "null"], "description": description}


_PROPERTIES = {
    "vendor": _text(
        "The full name of the business that issued it, without number or address", maxLength=_LONGEST_NAME
    ),
    "date": _text("The day on which it was issued, as YYYY-MM-DD", format="date"),
    "total": _amount("The final amount to pay, with tax; not the cash given or the change"),
    "tax": _amount("The amount of tax"),
    "currency": _text("The currency's sign or code, as printed", maxLength=5),
    "number": _text("The number of the receipt or invoice", maxLength=40),
}
SCHEMA: dict[str, Any] = {
    "title": "A receipt or an invoice",
    "type": "object",
    "properties": _PROPERTIES,
    "required": list(_PROPERTIES),
    "additionalProperties": False,
}


def hints(text: str, order: DateOrder) -> str:
    """For the prompt. Small models can choose among these, but cannot find or rewrite them."""
    candidates: dict[str, Collection[object]] = {
        "Its vendor may be": [f'"{name}"' for name in _vendors(text)],
        "Its dates are": Printed(text, order).dates(),
        "Its total may be": sorted(_totals(text)),
    }
    return " ".join(
        f"{words}: {', '.join(map(str, some))}."
        for words, some in candidates.items()
        if 0 < len(some) <= _MOST_HINTED
    )


def misplaced(values: Mapping[str, Any], text: str, order: DateOrder = "auto") -> Iterator[str]:
    """The fields whose values may be printed, but not as what they are given for."""
    vendor, day, total, tax = map(values.get, ("vendor", "date", "total", "tax"))
    if vendor and not _may_be_vendor(vendor, text):
        yield "vendor"
    if day and not _may_be_issued(day, text, order):
        yield "date"
    if total is not None and not _may_be_total(abs(Decimal(str(total))), text):
        yield "total"
    if tax and all(_NO_TAX.search(line) for line in _lines(text) if Printed(line).has_number(tax)):
        yield "tax"


def _may_be_vendor(name: str, text: str) -> bool:
    own, form = without_legal_form(key_of(name, ORGANISATION))
    if not _is_name(name) or is_legal_form(name):
        return False
    if form:
        return True
    if companies := [one for one in _vendors(text) if without_legal_form(key_of(one, ORGANISATION))[1]]:
        return any(without_legal_form(key_of(one, ORGANISATION))[0] == own for one in companies)
    lines = _lines(text)
    return Printed("\n".join(lines[:_TOP_LINES] + lines[-_FOOT_LINES:])).has_phrase(name)


def _may_be_issued(day: str, text: str, order: DateOrder) -> bool:
    """Of several dates, it is one that has a label or a time of day and is no due date, if there is such."""
    others = [_NOT_ISSUED.split(line)[0] for line in _lines(text)]
    for lines in (filter(_ISSUED.search, others), others):
        if days := Printed("\n".join(lines), order).dates():
            return day in map(str, days)
    return True


def _may_be_total(total: Decimal, text: str) -> bool:
    """Where change was given, the two add up to an amount that is printed too."""
    changes = [one for line in _lines(text) if _CHANGE.match(line) for one in Printed(line).amounts() if one]
    amounts = Printed(text).amounts()
    return total in _totals(text) and (not changes or any(total + one in amounts for one in changes))


def _is_name(words: str) -> bool:
    """Not a heading, nor the letter or two that OCR makes of a logo."""
    key = key_of(words, ORGANISATION)
    return not _HEADING.fullmatch(key) and (sum(map(str.isalpha, key)) > 2 or not key.isascii())


def _vendors(text: str) -> list[str]:
    """The first name at the top, and those there that end in a legal form, as far as the buyer's."""
    lines = _BUYER.split(text, maxsplit=1)[0].splitlines()
    top = [line.strip(" #*") for line in lines if any(map(str.isalnum, line))][:_TOP_LINES]
    names = [
        name for line in top if _is_name(name := _REGISTRATION.sub("", line)) and len(name) <= _LONGEST_NAME
    ]
    companies = [name for name in names if without_legal_form(key_of(name, ORGANISATION))[1]]
    return list(dict.fromkeys([*companies, *(name for name in names[:1] if not _NO_NAME.search(name))]))


def _lines(text: str) -> list[str]:
    return [line for line in folded(text).split("\n") if any(map(str.isalnum, line))]


def _totals(text: str) -> set[Decimal]:
    """Of the amounts labelled as a total: the greatest, the last, and any that is called the one to pay.

    Where no label is known, any amount with cents may be it.
    """
    lines = _lines(text)
    labelled: list[tuple[str, bool]] = []
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        is_final = bool(_FINAL.search(line))
        if (is_final or _TOTAL.search(line)) and not _PARTIAL.search(line):
            is_below = not Printed(line).amounts() and not _WORD.search(following)
            labelled.append((following if is_below else line, is_final))
    # Beside amounts with cents, a whole number counts days or pages.
    labelled = [one for one in labelled if CENTS.search(one[0])] or labelled
    found = [(own, is_final) for line, is_final in labelled if (own := Printed(line).amounts())]
    if not found:
        return {one for line in lines if CENTS.search(line) for one in Printed(line).amounts()}
    # A line with several amounts is a table's last row, as of the taxes.
    last = next((own for own, _ in reversed(found) if len(own) == 1), [])
    greatest = max((own for own, _ in found), key=max)
    return {*last, *greatest, *(one for own, is_final in found if is_final for one in own)}


def invoice_key(values: Mapping[str, Any], doubted: Collection[str]) -> str | None:
    """Equal for two readings of one invoice. Values in doubt give none, since models repeat their guesses."""
    if any(not values.get(name) or name in doubted for name in ("vendor", "date", "total")):
        return None
    name, _ = without_legal_form(key_of(values["vendor"], ORGANISATION))
    vendor = "".join(map(as_scanned, name.split()))
    return f"{values['date']} {values['total']:.3f} {vendor}" if vendor else None
