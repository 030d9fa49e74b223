import json

import pytest

from harness.chat_server import CUT_OFF, ChatServer, text_of
from harness.dictation import silence
from harness.meeting import INVENTED, SAID, TALK, inventive_notes
from tidemill.exports import VIEWS
from tidemill.steps.registry import installed


@pytest.fixture
def model():
    with ChatServer(inventive_notes) as server:
        yield server


@pytest.fixture
def open_meetings(open_service, monkeypatch, model):
    def opened(site):
        monkeypatch.setitem(installed(), "transcribe", TALK)
        model.register(site.home, context=4096)
        return open_service(site)

    return opened


def take_minutes(service, seconds):
    folder = service.site.write({"meeting.wav": silence(seconds)})
    return service.ingest(folder, steps=["minutes"], models={"minutes": "staged"})["meeting.wav"]


def test_minutes_hold_only_owners_dates_and_times_that_the_transcript_does(embedded, open_meetings):
    row = take_minutes(open_meetings(embedded), 3)

    minutes = row.outputs["minutes"]
    assert [(one["text"], one["start"]) for one in minutes["summary"]] == [(SAID[0], 0)]
    assert [(one["text"], one["start"]) for one in minutes["decisions"]] == [(SAID[0], 0)]
    assert [(one["owner"], one["text"], one["due"], one["start"]) for one in minutes["actions"]] == [
        (None, "", None, 0),
        ("Sarah", "Send the report", "Friday", 60),
        (None, "Fix the <b>printer</b> | scanner", None, 120),
    ]
    markdown = VIEWS["minutes"][1](row)
    assert "| Sarah | Send the report | Friday | 00:01:00 |" in markdown
    assert r"| — | Fix the \<b\>printer\</b\> \| scanner | — | 00:02:00 |" in markdown
    assert "| — | *The model's note was not found in the transcript.* Listen up to 00:02:05. |" in markdown
    stored = b"".join(bytes(output) for (output,) in embedded.sql("SELECT output FROM tidemill_results"))
    assert not [word for word in INVENTED if word.encode() in stored or word in markdown]


def test_a_long_meeting_is_read_whole_in_stretches_that_fit(embedded, open_meetings, model):
    row = take_minutes(open_meetings(embedded), 200)

    asked = "\n".join(map(text_of, model.requests))
    assert len(model.requests) > 2
    assert all(asked.count(segment.text) == 1 for segment in row.segments)
    assert "| Sarah | Send the report | Friday | 03:18:00 |" in row.outputs["minutes"]["markdown"]


def test_status_goes_through_each_phase(site, open_meetings, model):
    service = open_meetings(site)
    job = service.mill.ingest(
        site.write({"a.wav": silence(3)}), steps=["minutes"], models={"minutes": "staged"}
    )
    seen = [job.progress().phase]
    while batches := service.batches():
        service.advance(batches[0])
        service.batches()
        seen.append(service.api.get(f"/jobs/{job.id}")["phase"])

    assert [*dict.fromkeys(seen)] == ["pending", "transcribing", "summarizing", "formatting", "completed"]
    assert job.progress().phases == {"completed": 1}
    [item] = service.api.items({"job": job.id})
    assert service.api.call("GET", f"/items/{item['item']}/views/minutes").data.startswith(b"# Minutes")


def test_an_answer_that_is_cut_off_is_asked_for_again_in_halves(embedded, open_meetings, model):
    model.stage(CUT_OFF)

    row = take_minutes(open_meetings(embedded), 3)

    assert (row.status, len(model.requests)) == ("done", 3)
    assert "Sarah" in [one["owner"] for one in row.outputs["minutes"]["actions"]]


def test_minutes_say_which_stretch_the_model_failed_on(embedded, open_meetings, model):
    model.reply = lambda body: "No idea." if "Berth 5 " in text_of(body) else inventive_notes(body)

    row = take_minutes(open_meetings(embedded), 100)

    assert row.error.code == "partial"
    assert "No notes were taken from 00:00:00 to" in row.outputs["minutes"]["markdown"]
    assert row.outputs["minutes"]["actions"]


def test_a_model_that_fails_throughout_gives_no_minutes(embedded, open_meetings, model):
    model.reply = json.dumps({"summary": 3})

    row = take_minutes(open_meetings(embedded), 3)

    assert (row.status, "minutes" in row.outputs, len(row.segments)) == ("failed", False, 3)


def test_silence_asks_no_model(embedded, open_meetings, model):
    row = take_minutes(open_meetings(embedded), 1)

    assert (row.status, row.outputs["minutes"]["summary"], model.requests) == ("done", [], [])


def test_a_long_meetings_summary_is_picked_from_its_notes(embedded, open_meetings, model):
    def reply(body):
        if "Pick the 12" in text_of(body):
            return json.dumps({"lines": [2, 1, 9999], "note": "Mallory"})
        return json.dumps({"summary": [line.partition(". ")[2] for line in text_of(body).splitlines()[-4:]]})

    model.reply = reply

    row = take_minutes(open_meetings(embedded), 300)

    first, second = row.outputs["minutes"]["summary"]
    assert first["start"] + 60 == second["start"]
    assert second["text"].startswith(f"Berth {second['start'] / 60 + 3:.0f} ")
