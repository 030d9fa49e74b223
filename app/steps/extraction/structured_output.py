"""Has a model give JSON that a schema allows."""

import re
from typing import Any

import msgspec

from tidemill.errors import InputError
from tidemill.generation.messages import Message, Prompt
from tidemill.generation.writer import Writer

_FENCED = re.compile(r"```(?:json)?\s*(\{.*\})\s*```", re.DOTALL)
_MOST_FAULTS = 5


def filled(model: Writer, prompt: Prompt, validator: Any) -> dict[str, Any]:
    """It asks once more after an answer that is wrong. One that is cut off raises `cut_off`."""
    for is_last in (False, True):
        answer = model.complete(prompt)
        if not answer.is_whole:
            raise InputError(
                "cut_off",
                f"The answer was cut off at {prompt.max_tokens:,} tokens. Raise max_tokens, bound the "
                "schema's strings and arrays, or choose another model.",
            )
        values, faults = _checked(answer.text, validator)
        if not faults:
            return values
        complaint = f"That is wrong: {faults}. Give the corrected JSON object, and nothing else."
        turns = Message("assistant", (answer.text,)), Message("user", (complaint,))
        prompt = msgspec.structs.replace(prompt, messages=(*prompt.messages, *turns))
        if is_last or model.room(prompt) < 0:
            break
    raise InputError(
        "invalid_answer",
        f"The answer does not fit the schema: {faults}. Allow null where a value may be missing, "
        "or choose another model.",
    )


def _checked(text: str, validator: Any) -> tuple[dict[str, Any], str]:
    text = text.strip()
    fenced = None if text.startswith("{") else _FENCED.search(text)
    try:
        values = msgspec.json.decode(fenced[1] if fenced else text, type=dict[str, Any])
        # It refuses integers that cannot be stored.
        msgspec.msgpack.encode(values)
    except (msgspec.DecodeError, OverflowError, RecursionError) as error:
        return {}, f"it is no usable JSON object ({error})"
    # Models write null for what is missing, also where the schema would have the key left out.
    for fault in list(validator.iter_errors(values)):
        if fault.instance is None and fault.instance_path:
            *steps, last = fault.instance_path
            holder: Any = values
            for step in steps:
                holder = holder[step]
            if isinstance(holder, dict):
                holder.pop(last, None)
    faults = [
        f"{'.'.join(map(str, fault.instance_path)) or 'the object'}: {fault.message[:200]}"
        for fault in validator.iter_errors(values)
    ]
    return values, "; ".join(faults[:_MOST_FAULTS])
