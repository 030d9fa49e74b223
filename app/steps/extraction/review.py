"""Finds the values that a text does not hold, and joins those that were read from its portions."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date
from typing import Any

from tidemill.steps.extraction.printed_values import Printed
from tidemill.steps.extraction.schemas import items_of, properties_of, variants

_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)?[T ]?(?:(\d\d):(\d\d)(?::(\d\d)(?:\.\d+)?)?(?:Z|[-+]\d\d:\d\d)?)?")
_FIGURE = re.compile(r"-?\d[\d,.]*")
_CURRENCY_SIGNS = {
    "USD": "$",
    "CAD": "$",
    "AUD": "$",
    "NZD": "$",
    "SGD": "$",
    "HKD": "$",
    "MXN": "$",
    "BRL": "R$",
    "EUR": "€",
    "GBP": "£",
    "JPY": "¥",
    "CNY": "¥",
    "INR": "₹",
    "KRW": "₩",
    "MYR": "RM",
}


def unheld(value: Any, node: Any, root: dict[str, Any], text: Printed, path: str = "") -> Iterator[str]:
    """Their paths, such as `items[2].price`. A boolean or an enum's value is a judgement, not a quote."""
    if isinstance(value, dict):
        properties = properties_of(node, root)
        for key, own in value.items():
            yield from unheld(own, properties.get(key), root, text, _within(path, key))
    elif isinstance(value, list):
        for at, own in enumerate(value):
            yield from unheld(own, items_of(node, root), root, text, f"{path}[{at}]")
    elif not (
        value is None or isinstance(value, bool) or _is_choice(value, node, root) or _holds(text, value)
    ):
        yield path


def merged(readings: Sequence[tuple[Any, Sequence[str]]], disputed: list[str], path: str = "") -> Any:
    """One value from each portion's, which come with their unheld paths. It adds to `disputed`.

    Lists are joined. Of other values, the first that its portion holds is taken.
    """
    given = [(value, doubts) for value, doubts in readings if value is not None]
    if not given:
        return None
    if all(isinstance(value, dict) for value, _ in given):
        keys = dict.fromkeys(key for value, _ in given for key in value)
        return {
            key: merged([(value.get(key), doubts) for value, doubts in given], disputed, _within(path, key))
            for key in keys
        }
    if all(isinstance(value, list) for value, _ in given):
        joined: list[Any] = []
        for value, _ in given:
            # Two equal records may be two purchases, but a word that comes again is the same word.
            joined += [one for one in value if isinstance(one, dict) or one not in joined]
        return joined
    held = [value for value, doubts in given if path not in doubts and value != ""] or [given[0][0]]
    if any(value != held[0] for value in held):
        disputed.append(path)
    return held[0]


def _within(path: str, key: str) -> str:
    return f"{path}.{key}" if path else key


def _is_choice(value: Any, node: Any, root: dict[str, Any]) -> bool:
    return any(value in one.get("enum", ()) or value == one.get("const") for one in variants(node, root))


def _holds(text: Printed, value: str | float) -> bool:
    if not isinstance(value, str):
        return text.has_number(value)
    if (moment := _MOMENT.fullmatch(value)) and (moment[1] or moment[2]):
        with suppress(ValueError):
            time = [int(one or 0) for one in moment.groups()[1:]]
            has_day = not moment[1] or text.has_date(date.fromisoformat(moment[1]))
            return has_day and (bool(moment[1] and not any(time)) or text.has_time(*time))
    if _FIGURE.fullmatch(value) and (text.has_figure(value) or value.startswith("-")):
        return text.has_figure(value)
    return text.has_phrase(value) or (value in _CURRENCY_SIGNS and text.has_phrase(_CURRENCY_SIGNS[value]))
