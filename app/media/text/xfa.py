"""The text of an XFA form, whose PDF has only a page that asks for another reader."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from xml.etree.ElementTree import Element, ParseError, fromstring

from tidemill.errors import InputError
from tidemill.media.base import damaged

Values = dict[str, deque[str]]


def text_of(packets: Iterable[bytes]) -> bytes | InputError:
    """Its wording in order, each field with its value, and then the values that no field took."""
    roots = []
    for packet in packets:
        # The first and the last hold only a tag.
        with suppress(ParseError):
            roots.append(fromstring(packet.strip()))
    parts = [part for root in roots for part in (root, *root)]
    entered = [one for part in parts if _name(part) == "datasets" for one in part.iterfind("{*}data//*")]
    leaves = [one for one in entered if not len(one) or _name(one[0]) == "body"]
    values: Values = defaultdict(deque)
    for leaf in leaves:
        values[_name(leaf)].append(_text(leaf))
    try:
        lines = [line for part in parts if _name(part) == "template" for line in _lines(part, values)]
    except RecursionError:
        return damaged("form")
    # Such as the later rows of a table that grows.
    for leaf in leaves:
        if (rest := values[_name(leaf)]) and rest[0] == _text(leaf) and rest.popleft():
            lines.append(f"{_name(leaf)}: {_text(leaf)}")
    return "\n\n".join(filter(None, lines)).encode() or damaged("form")


def _lines(element: Element, values: Values, chosen: str | None = None) -> Iterator[str]:
    kind, default = _name(element), _text(element.find("{*}value/{*}text"))
    if kind == "draw":
        yield default or _text(element.find("{*}value/{*}exData"))
    elif kind == "field" and element.find("{*}ui/{*}button") is None:
        label = _text(element.find("{*}caption")) or element.get("name", "")
        value = _value(element, values, default) if chosen is None else chosen
        if element.find("{*}ui/{*}checkButton") is None:
            yield f"{label.rstrip(':')}: {value}"
        else:
            yield f"{'☒' if value == (_text(element.find('{*}items/*')) or '1') else '☐'} {label}"
    elif kind != "field":
        chosen = _value(element, values, "") if kind == "exclGroup" else None
        for child in element:
            yield from _lines(child, values, chosen)


def _value(field: Element, values: Values, default: str) -> str:
    binding = field.find("{*}bind")
    path = (binding is not None and binding.get("ref")) or field.get("name", "")
    waiting = values[path.rpartition(".")[2].partition("[")[0]]
    return waiting.popleft() if waiting else default


def _text(element: Element | None) -> str:
    return "" if element is None else " ".join(" ".join(element.itertext()).split())


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[2]
