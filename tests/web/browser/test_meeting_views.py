import re

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from harness.chat_server import ChatServer
from harness.dictation import silence
from harness.meeting import TALK, inventive_notes
from tidemill.models.whisper.transcription import Phrase, Transcript
from tidemill.sources import live_captions
from tidemill.steps.registry import installed

_HUMMING_MICROPHONE = """() => { navigator.mediaDevices.getUserMedia = async () => {
  const context = new AudioContext(), tone = context.createOscillator();
  const { stream } = tone.connect(context.createMediaStreamDestination());
  tone.start();
  return stream;
} }"""


def test_minutes_are_shown_as_text(embedded, open_service, open_page, monkeypatch):
    monkeypatch.setitem(installed(), "transcribe", TALK)
    with ChatServer(inventive_notes) as model:
        model.register(embedded.home)
        service = open_service(embedded)
        service.ingest(embedded.write({"a.wav": silence(3)}), steps=["minutes"], models={"minutes": "staged"})

    page = open_page(service, "/items/1")

    expect(page.locator(".minutes td")).to_have_text(
        [
            *("—", "The model's note was not found in the transcript. Listen up to 2:05.", "—", "0:00"),
            *("Sarah", "Send the report", "Friday", "1:00"),
            *("—", "Fix the <b>printer</b> | scanner", "—", "2:00"),
        ]
    )


def test_the_recorder_shows_text_and_stores_the_sound(embedded, open_service, open_page, monkeypatch):
    monkeypatch.setattr(live_captions, "warm_whisper", lambda model: None)
    monkeypatch.setattr(live_captions, "voice_probabilities", lambda track: np.ones(-(-len(track) // 512)))
    monkeypatch.setattr(live_captions, "transcribe", lambda *_: [Transcript([Phrase(0, 1, "<b>Hum</b>", 1)])])
    page = open_page(open_service(embedded), "/record")
    page.evaluate(_HUMMING_MICROPHONE)

    page.get_by_role("button", name="Start").click()
    expect(page.locator(".recorder")).to_contain_text("<b>Hum</b>")
    page.get_by_role("button", name="Stop").click()

    expect(page.get_by_role("link", name=re.compile("Stored as job"))).to_be_visible()
    [stored] = (embedded.home / "storage" / "contents").glob("*/*")
    sound, rate = soundfile.read(stored)
    assert np.abs(np.fft.rfft(sound)).argmax() * rate / len(sound) == pytest.approx(440, abs=5)
