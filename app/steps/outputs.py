"""Turns what a step returns into an `Output`, and an `Output` into what the next step reads."""

import typing
from typing import TYPE_CHECKING, Any

import msgspec
import msgspec.inspect as types

from tidemill.datatypes.columns import Column
from tidemill.datatypes.results import Artifact, Label, Output, Segment

if TYPE_CHECKING:
    from tidemill.steps.base import AnyStep


def output_of(given: Any, *, gives_text: bool) -> Output:
    if isinstance(given, Output):
        return given
    if isinstance(given, Artifact):
        return Output(artifact=given)
    if isinstance(given, str) and gives_text:
        return Output([Segment(given)] if given.strip() else [])
    several = given if isinstance(given, list | tuple) else [given]
    if several and all(isinstance(one, Label) for one in several):
        labels = [Label(str(one.name), float(one.score)) for one in several]
        return Output(labels=sorted(labels, key=lambda one: -one.score))
    if several and all(isinstance(one, Segment) for one in several):
        return Output(msgspec.convert(_plain(several), list[Segment]))
    if getattr(given, "ndim", None) == 1 and "float" in str(given.dtype):
        return Output(vectors=_unit_vector(given))
    return Output(value=_plain(given))


def holds_value(output: Output) -> bool:
    return output.value is not None or any(
        (output.labels, output.vectors, output.segments, output.text, output.artifact, output.data)
    )


def value_of(output: Output) -> Any:
    """What the step returned, with a Struct or a dataclass as a dict."""
    if output.value is not None:
        return output.value
    if output.labels:
        return output.labels
    if output.vectors:
        import numpy as np

        numbers = np.frombuffer(output.vectors, "<f4")
        return numbers.reshape(len(output.segments), -1) if output.segments else numbers
    text = output.text or "\n\n".join(segment.text for segment in output.segments)
    return text or output.artifact or output.data


def columns(step: "AnyStep", repeats: bool) -> list[Column]:
    given = _type_given(step)
    if isinstance(given, types.CollectionType) and _fields(given.item_type):
        given, repeats = given.item_type, True
    if getattr(given, "cls", None) in (Output, Label, Segment, Artifact):
        return []
    if fields := _fields(given):
        return [Column(name, _column_type(kind), repeats) for name, kind in fields.items()]
    kind = _column_type(given)
    return [] if kind == "json" or step.gives_text else [Column("value", kind, repeats)]


def _fields(given: types.Type) -> dict[str, types.Type]:
    if isinstance(given, types.StructType | types.DataclassType | types.TypedDictType):
        return {field.encode_name: field.type for field in given.fields}
    of_pydantic = getattr(getattr(given, "cls", None), "model_fields", {})
    return {name: _type_of(field.annotation) for name, field in of_pydantic.items()}


def _type_of(annotation: Any) -> types.Type:
    try:
        return types.type_info(annotation)
    except (NameError, TypeError):
        return types.AnyType()


def _type_given(step: "AnyStep") -> types.Type:
    try:
        hint = typing.get_type_hints(step.infer if step.infers else step.transform).get("return", Any)
        given = types.type_info(hint)
    except (NameError, TypeError):
        return types.AnyType()
    return _unless_none(getattr(given, "item_type", types.AnyType()) if step.infers else given)


def _unless_none(given: types.Type) -> types.Type:
    if isinstance(given, types.Metadata):
        return _unless_none(given.type)
    if isinstance(given, types.UnionType):
        others = [one for one in given.types if not isinstance(one, types.NoneType)]
        return _unless_none(others[0]) if len(others) == 1 else given
    return given


def _column_type(given: types.Type) -> Any:
    match _unless_none(given):
        case types.StrType() | types.DateType() | types.DateTimeType() | types.DecimalType():
            return "text"
        case types.LiteralType(values=values) if all(isinstance(one, str) for one in values):
            return "text"
        case types.EnumType(cls=enum) if all(isinstance(one.value, str) for one in enum):
            return "text"
        case types.IntType():
            return "integer"
        case types.FloatType():
            return "number"
        case types.BoolType():
            return "boolean"
    return "json"


def _plain(given: Any) -> Any:
    return msgspec.to_builtins(given, str_keys=True, enc_hook=_converted)


def _converted(given: Any) -> Any:
    if hasattr(given, "tolist"):
        return given.tolist()
    if hasattr(given, "model_dump"):
        return given.model_dump(mode="json")
    raise TypeError(f"an output cannot hold a value of type {type(given).__name__}; JSON has no form for it")


def _unit_vector(given: Any) -> bytes:
    import numpy as np

    vector = np.asarray(given if isinstance(given, np.ndarray) else given.tolist(), np.float64)
    if not (vector.size and np.isfinite(vector).all()):
        raise ValueError("a vector must hold finite numbers")
    return bytes((vector / (np.linalg.norm(vector) or 1)).astype("<f4").tobytes())
