"""The ready schema for receipts and invoices."""

from collections.abc import Collection, Mapping
from typing import Any

from tidemill.understanding.names import ORGANISATION, as_scanned, key_of, without_legal_form

NAMES = ("receipt", "invoice")


def _text(description: str, **rules: Any) -> dict[str, Any]:
    return {"type": ["string", "null"], "description": description, **rules}


def _amount(description: str) -> dict[str, Any]:
    return {"type": ["number", "null"], "description": description}


_PROPERTIES = {
    "vendor": _text("The name of the business that issued it, as printed", maxLength=100),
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


def invoice_key(values: Mapping[str, Any], doubted: Collection[str]) -> str | None:
    """Equal for two readings of one invoice. Values in doubt give none, since models repeat their guesses."""
    if any(values.get(name) is None or name in doubted for name in ("vendor", "date", "total")):
        return None
    name, _ = without_legal_form(key_of(values["vendor"], ORGANISATION))
    vendor = "".join(map(as_scanned, name.split()))
    return f"{values['date']} {values['total'] + 0.0:.3f} {vendor}" if vendor else None
