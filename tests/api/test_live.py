import io
import json
import wave
from contextlib import closing

import numpy as np
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tidemill import Remote
from tidemill.api.routes.live import store_abandoned
from tidemill.datatypes.http_messages import Submission
from tidemill.errors import Outage, SetupError, UsageError
from tidemill.models.whisper.transcription import Phrase, Transcript
from tidemill.sources import live_captions
from tidemill.sources.recordings import Recording
from tidemill.store.blobs.storage import content_key

SOUND = np.arange(16_000, dtype="<i2").tobytes()
START = json.dumps({"type": "start", "steps": ["transcribe"], "name": "talk"})


@pytest.fixture(autouse=True)
def tones_are_words(monkeypatch):
    """Any sound is speech, and its text is its length. Gives the lengths that were read."""
    read = []

    def transcribe(model, recordings, language):
        read.append(sum(window.seconds for window in recordings[0]))
        return [Transcript([Phrase(0, 1, f"{read[-1]:.0f} s", 1)])]

    def voice(track):
        return np.pad(track, (0, -len(track) % 512)).reshape(-1, 512).any(1).astype(np.float32)

    monkeypatch.setattr(live_captions, "warm_whisper", lambda model: None)
    monkeypatch.setattr(live_captions, "transcribe", transcribe)
    monkeypatch.setattr(live_captions, "voice_probabilities", voice)
    return read


def socket_of(service, **options):
    return connect(f"ws{service.url[4:]}/api/v1/live", proxy=None, **options)


def stored_sounds(service):
    sounds = []
    for (sha256,) in service.site.sql("SELECT upload FROM tidemill_items ORDER BY id"):
        with wave.open(io.BytesIO(service.store.storage.read(content_key(bytes(sha256))))) as file:
            sounds.append(file.readframes(file.getnframes()))
    return sounds


def test_sound_gives_text_as_it_goes_and_ends_as_its_tenants_item(site, open_service):
    service = open_service(site)
    ours, theirs = service.caller("ours"), service.caller("theirs")

    with Remote(service.url, ours.key).live("talk", steps=["transcribe"], meta={"room": 4}) as live:
        live.send(SOUND[:101])
        live.send(SOUND[101:])
        assert next(event for event in live if event.text).type == "partial"

    assert [(event.type, event.text) for event in live if event.type != "saved"] == [
        ("final", "1 s"),
        ("stored", None),
    ]
    assert stored_sounds(service) == [SOUND]
    [item] = ours.items({"job": live.job.id})
    assert (item["source"], item["meta"]) == (live.source, {"room": 4})
    assert live.source.endswith("/talk.wav")
    theirs.get(f"/jobs/{live.job.id}", 404)
    assert not [*(site.home / "recordings").iterdir()]


def test_a_client_that_vanishes_leaves_its_sound(embedded, open_service):
    service = open_service(embedded)
    with socket_of(service) as socket:
        socket.send(START)
        socket.send(SOUND + b"\1")
        next(message for message in socket if '"saved"' in message)
        socket.close_socket()

    assert embedded.until(lambda: stored_sounds(service)) == [SOUND]


def test_a_recording_is_taken_over_only_once_nobody_holds_it(embedded, open_service):
    service = open_service(embedded)
    asked = Submission(steps=["transcribe"], models={"transcribe": "no/longer-allowed"})
    with closing(Recording.begin(service.store, "default", "", 16_000, asked)) as recording:
        recording.append(SOUND)
        store_abandoned(service.mill)
        assert not stored_sounds(service)

    embedded.until(lambda: store_abandoned(service.mill) or stored_sounds(service))
    assert stored_sounds(service) == [SOUND]


def test_origins_and_keys_are_checked_and_a_revoked_key_ends_the_recording(embedded, open_service):
    service = open_service(embedded)
    with pytest.raises(InvalidStatus, match="403"):
        socket_of(service, origin="http://elsewhere.example")
    key = service.caller("ours").key
    with pytest.raises(SetupError, match="API key"):
        Remote(service.url, "wrong").live()

    with Remote(service.url, key).live(steps=["transcribe"]) as live:
        live.send(SOUND)
        next(event for event in live if event.text)
        service.mill.revoke_key(service.mill.api_keys()[0].id)
        assert [event.error.code for event in live if event.error] == ["unauthorized"]
    assert stored_sounds(service) == [SOUND]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rate": 10}, "rate"),
        ({"steps": ["parse"]}, "transcribe"),
        ({"steps": ["os:system"]}, "no step"),
        ({"models": {"transcribe": "some/model"}}, "TIDEMILL_ALLOWED_MODELS"),
    ],
)
def test_what_the_job_would_refuse_is_refused_at_the_start(embedded, open_service, options, cause):
    with pytest.raises(UsageError, match=cause):
        Remote(open_service(embedded).url).live(**options)


def test_the_upload_limit_ends_a_recording_and_keeps_it(embedded, open_service):
    service = open_service(embedded, upload_limit_gb=20_044 / 2**30, rate_limit=1)
    live = Remote(service.url).live(steps=["transcribe"])

    live.send(SOUND)

    assert [event.error.code for event in live if event.error] == ["too_large"]
    assert live.stop()
    assert stored_sounds(service) == [SOUND[:20_000]]
    with pytest.raises(Outage, match="Too many"):
        Remote(service.url).live()


def test_no_sound_makes_no_job(embedded, open_service):
    assert Remote(open_service(embedded).url).live(steps=["transcribe"]).stop() is None


@pytest.mark.parametrize("seconds_a_pass", [1, 8, 60])
def test_a_slow_model_reads_a_bounded_stretch_up_to_the_present(embedded, tones_are_words, seconds_a_pass):
    with closing(Recording.begin(embedded.store, "default", "", 16_000, Submission())) as recording:
        captioner, given = live_captions.Captioner(recording, None, "en"), []
        for _ in range(25):
            recording.append(SOUND * seconds_a_pass)
            given += captioner.advance()
            assert recording.seconds - given[-1].end < 13
        given += captioner.advance(is_last=True)

    settled = [one for one in given if one.type != "partial"]
    assert [one.start for one in settled[1:]] == pytest.approx([one.end for one in settled[:-1]])
    assert settled[-1].end == pytest.approx(25 * seconds_a_pass)
    assert any(one.type == "skipped" for one in given) == (seconds_a_pass == 60)
    assert max(tones_are_words) <= 25
