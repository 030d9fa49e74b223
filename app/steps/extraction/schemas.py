"""The JSON Schemas that `extract` fills. Only `with_schema_read` opens anything, on the user's own side."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from tidemill.errors import UsageError
from tidemill.steps.extraction import receipts

PARAMETER = "extract.schema"
_LONGEST = 100_000
_DEEPEST = 40
_SHAPING = frozenset({"type", "properties", "patternProperties", "additionalProperties"})
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")


def with_schema_read(params: Mapping[str, Any], locate: Callable[[str], Path] = Path) -> dict[str, Any]:
    """With the schema's text in place of its file's path."""
    given = params.get(PARAMETER)
    is_name = isinstance(given, str) and given not in ("", *receipts.NAMES) and not _is_json(given)
    if not (given and (is_name or isinstance(given, os.PathLike))):
        return with_schema_settled(params)
    path = locate(os.path.expanduser(given))
    try:
        with path.open("rb") as file:
            data = file.read(4 * _LONGEST + 4)
        text = data.decode(json.detect_encoding(data))
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not Unicode text"
        raise UsageError(
            f"The schema {path} cannot be read: {cause}. Name a JSON file, or `receipt`."
        ) from None
    return {**params, PARAMETER: _written(_parsed(text, f"The schema {path}"))}


def with_schema_settled(params: Mapping[str, Any]) -> dict[str, Any]:
    return {**params, PARAMETER: settled(params[PARAMETER])} if PARAMETER in params else dict(params)


def settled(given: Any) -> str:
    """A ready schema's name, or compact JSON. As text it keeps its order, in which a model fills it."""
    if isinstance(given, Mapping):
        return _written(dict(given))
    if given in receipts.NAMES:
        return receipts.NAMES[0]
    if not (isinstance(given, str) and _is_json(given)):
        raise UsageError(
            f"extract needs a schema. Set {PARAMETER} to `receipt`, to a JSON Schema itself or, "
            "except over HTTP, to its file."
        )
    return _written(_parsed(given, "The schema"))


def validator_of(schema: dict[str, Any]) -> Any:
    """Raises `UsageError` unless it is a valid schema that holds all that it refers to."""
    import jsonschema_rs

    for reference in _references(schema):
        if not reference.startswith("#"):
            raise UsageError(
                f"The schema refers to {reference[:200]!r}, which lies outside it. Copy that into its $defs."
            )
    try:
        validator = jsonschema_rs.validator_for(schema, validate_formats=True, offline=True)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        cause = str(error).partition("\n")[0][:300].rstrip(".")
        raise UsageError(f"The schema is no valid JSON Schema: {cause}. Correct it.") from None
    if types_of(schema, schema) - {"object"}:
        raise UsageError('The schema does not describe an object. Put it under a key of "properties".')
    if _SHAPING.isdisjoint(key for one in variants(schema, schema) for key in one):
        raise UsageError(
            'The schema names no fields. Write it as {"properties": {"total": {"type": "number"}}}.'
        )
    return validator


def closed(schema: dict[str, Any]) -> dict[str, Any]:
    """For the model: an object that lists its properties has no others, unless it says so."""
    says_more = {
        "additionalProperties",
        "patternProperties",
        "unevaluatedProperties",
        "anyOf",
        "oneOf",
        "$ref",
    }

    def close(node: dict[str, Any]) -> dict[str, Any]:
        is_listed = "properties" in node and set(node.get("required", ())) <= set(node["properties"])
        return node | {"additionalProperties": False} if is_listed and says_more.isdisjoint(node) else node

    # The parts of an allOf would shut out each other's properties.
    return schema if '"allOf"' in json.dumps(schema) else dict(_rewritten(schema, close))


def for_portion(schema: dict[str, Any]) -> dict[str, Any]:
    """A portion of a text need not hold what the whole must, and a model should not be made to invent it."""
    types = {
        key: one.get("type") for key, one in schema.get("properties", {}).items() if isinstance(one, dict)
    }
    required = [key for key in schema.get("required", ()) if "null" in (types.get(key) or ())]
    return {key: one for key, one in schema.items() if key != "required"} | (
        {"required": required} if required else {}
    )


def _rewritten(node: Any, change: Callable[[dict[str, Any]], dict[str, Any]]) -> Any:
    if not isinstance(node, dict):
        return node
    own = dict(node)
    for key in own.keys() & {"properties", "$defs", "definitions"}:
        own[key] = {name: _rewritten(one, change) for name, one in own[key].items()}
    if "items" in own:
        own["items"] = _rewritten(own["items"], change)
    return change(own)


def variants(node: Any, root: dict[str, Any]) -> list[dict[str, Any]]:
    """A subschema with all that it refers to or combines, each once."""
    found: list[dict[str, Any]] = []
    seen, unexamined = set(), [node]
    for one in unexamined:
        if isinstance(one, dict) and id(one) not in seen:
            seen.add(id(one))
            found.append(one)
            unexamined.append(_target(one.get("$ref"), root))
            for key in ("allOf", "anyOf", "oneOf"):
                unexamined += one[key] if isinstance(one.get(key), list) else []
    return found


def types_of(node: Any, root: dict[str, Any]) -> set[str]:
    """Those that it names, besides null."""
    named = (one.get("type", []) for one in variants(node, root))
    return {name for one in named for name in ([one] if isinstance(one, str) else one)} - {"null"}


def properties_of(node: Any, root: dict[str, Any]) -> dict[str, Any]:
    """A subschema for each key that an object may have."""
    found: dict[str, Any] = {}
    for one in variants(node, root):
        for key, own in one.get("properties", {}).items():
            found[key] = {"anyOf": [found[key], own]} if key in found else own
    return found


def items_of(node: Any, root: dict[str, Any]) -> Any:
    return {"anyOf": [one["items"] for one in variants(node, root) if "items" in one]}


def _target(reference: Any, root: Any) -> Any:
    if not (isinstance(reference, str) and reference.partition("/")[0] == "#"):
        return None
    for step in unquote(reference).split("/")[1:]:
        within = {str(at): one for at, one in enumerate(root)} if isinstance(root, list) else root
        root = within.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(within, dict) else None
    return root


def _references(node: Any, depth: int = 0) -> Iterator[str]:
    if depth > _DEEPEST:
        raise UsageError(f"The schema is nested more than {_DEEPEST} deep. Make it flatter.")
    if isinstance(node, dict):
        yield from (node[key] for key in _REFERENCES if isinstance(node.get(key), str))
    for one in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from _references(one, depth + 1)


def _is_json(text: str) -> bool:
    return text.lstrip("\ufeff \t\r\n").startswith("{")


def _parsed(text: str, what: str) -> dict[str, Any]:
    _check_length(text, 4 * _LONGEST)
    try:
        schema = json.loads(text.lstrip("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{what} is not JSON: {error}. Correct it.") from None
    if not isinstance(schema, dict):
        raise UsageError(f"{what} is not a JSON object. Write a JSON Schema.")
    return schema


def _written(schema: dict[str, Any]) -> str:
    try:
        text = (
            json.dumps(schema, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode().decode()
        )
    except (ValueError, TypeError, RecursionError) as error:
        raise UsageError(f"The schema holds what JSON cannot: {error}. Correct it.") from None
    _check_length(text, _LONGEST)
    return text


def _check_length(text: str, most: int) -> None:
    if len(text) > most:
        raise UsageError(f"The schema is longer than {_LONGEST:,} characters. Shorten it.")
