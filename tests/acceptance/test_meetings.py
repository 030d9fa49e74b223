"""Minutes and live sound through `kill -9`, with the real Whisper."""

import io
import json
import threading
import wave
from pathlib import Path

import pytest
import soundfile
import soxr

from harness.chat_server import ChatServer, text_of
from harness.service import serve
from tidemill import Remote
from tidemill.errors import Outage

NOTICE = Path(__file__).parents[2] / "examples" / "files" / "harbour-notice.opus"
TINY = "openai/whisper-tiny"


def test_minutes_resume_at_the_phase_that_was_reached(embedded):
    killed = threading.Event()

    def reply(body):
        killed.wait(120)
        return json.dumps({"summary": [text_of(body).rpartition("\n")[2].partition(". ")[2]]})

    command = "ingest", NOTICE, "--steps=minutes", f"--model=transcribe={TINY}", "--model=minutes=staged"
    with ChatServer(reply) as model:
        model.register(embedded.home)
        embedded.start(*command)
        embedded.until(lambda: model.requests, 300)
        assert embedded.json("status", 1)["phase"] == "summarizing"
        embedded.kill_everything()
        killed.set()

        assert embedded.json(*command)["done"] == 1

    status = embedded.json("status", 1)
    inferred = {one["step"]: one["batches"] for one in status["timings"] if one["stage"] == "infer"}
    assert (status["phase"], inferred["transcribe"], len(model.requests)) == ("completed", 1, 2)
    assert b"## Summary\n\n- **00:00:" in embedded.run("show", NOTICE).stdout


def test_live_sound_outlives_its_server_and_is_transcribed_as_a_file_is(embedded):
    sound, rate = soundfile.read(NOTICE, dtype="int16")
    samples = soxr.resample(sound, rate, 16_000).tobytes()
    embedded.set(allowed_models=TINY)
    _, api = serve(embedded)
    live = Remote(api.url).live("notice", steps=["transcribe"], models={"transcribe": TINY})
    live.send(samples)
    events, words, saved = iter(live), "", 0
    while not words or saved < len(samples) / 32_000:
        event = next(events)
        assert not event.error
        words, saved = words + (event.text or ""), event.end if event.type == "saved" else saved
    embedded.kill_everything()
    with pytest.raises(Outage, match="is kept"):
        live.stop()

    serve(embedded)
    embedded.until_finished(1)

    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, 16_000, 0, "NONE", ""))
        writer.writeframes(samples)
    folder = embedded.write({"same.wav": file.getvalue()})
    embedded.ingest(folder, "--force", "--model", f"transcribe={TINY}", steps="transcribe")
    [recorded], ingested = embedded.rows(1).values(), embedded.rows(2)["same.wav"]
    assert (recorded["sha256"], recorded["segments"]) == (ingested["sha256"], ingested["segments"])
    assert set(words.split()) & set(recorded["text"].split())
