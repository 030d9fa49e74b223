"""A meeting that stands in for transcription, and a model that takes notes on it and invents."""

import json
import re

from harness.chat_server import text_of
from tidemill.steps.base import Output, Segment, Step

TALK = "harness.meeting:Talk"
SAID = (
    "We decided to move the launch to March.",
    "Sarah will send the report by Friday.",
    "Someone should fix the <b>printer</b> | scanner.",
)
INVENTED = "Mallory", "Tuesday", "2031", "legal", "99:99"


class Talk(Step):
    """Each second of a recording stands for a minute, in which one sentence is said. The last are `SAID`."""

    kinds = frozenset({"audio"})
    gives_text = True

    def prepare(self, input, file):
        count = round(file.shape.seconds)
        talk = [f"Berth {at} was looked over and found to be in good order." for at in range(count)]
        lines = [*talk, *SAID][-count:] if count >= len(SAID) else []
        return Output([Segment(text, start=60 * at, end=60 * at + 5) for at, text in enumerate(lines)])


def inventive_notes(body):
    if not re.search(r"\d+\. Sarah", text_of(body)):
        return json.dumps({"summary": [{"line": 1, "text": "Mallory looked over the berth"}]})
    notes = {
        "summary": [
            {"line": 1, "text": "Mallory moves the launch on Tuesday, at 99:99."},
            {"line": 1, "text": "The budget doubles in 2031."},
        ],
        "decisions": [{"line": 77, "text": "Move the launch to March", "start": 5999}],
        "actions": [
            {"line": 1, "text": "Send the report", "owner": "Sarah", "due": "2031-01-03"},
            {"line": 2, "text": "legal will fix the printer by Tuesday", "owner": "Sarah", "due": "Friday"},
            {"line": 99, "text": "Mallory renews insurance", "owner": "Mallory", "due": "Tuesday"},
        ],
    }
    return f"```json\n{json.dumps(notes)}\n```"
