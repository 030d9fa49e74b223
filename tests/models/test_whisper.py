import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from rapidfuzz.distance import Levenshtein

from fixtures.sound import RATE, SAID, clip, music, noise, silence, stereo, words, write_sound, write_video
from tidemill.datatypes import codec
from tidemill.errors import UsageError
from tidemill.media.sniff import sniff
from tidemill.models.hub import fetch, pin
from tidemill.models.runtime.devices import Device
from tidemill.models.whisper.features import log_mel
from tidemill.steps.base import File, Input
from tidemill.steps.builtin import transcribe
from tidemill.steps.registry import step_for
from tidemill.steps.route import build_route
from tidemill.testing import run_steps

EXAMPLE = Path(__file__).parents[2] / "examples/files" / "harbour-notice.opus"
HER, HIM = clip("miller"), clip("kitchen")


def hear(*paths, **options):
    return run_steps(paths, ["transcribe"], **options)


def language(trial):
    return trial.outputs["transcribe"][0].output.data["language"]


def test_the_example_is_transcribed_with_times_and_without_torch():
    script = f"""
import sys, pathlib
from tidemill.testing import run_steps
(trial,) = run_steps([pathlib.Path({str(EXAMPLE)!r})], ["transcribe"])
(tide,) = [segment for segment in trial.segments if "high tide" in segment.text.lower()]
assert 2 < tide.start < 4 and 6 < tide.end < 8, tide
assert not {{"torch", "transformers"}} & set(sys.modules)
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr


def test_ordinary_recordings_give_their_words(tmp_path):
    picture = [(Image.new("RGB", (64, 64)), 7)]
    paths = [
        write_sound(tmp_path / "memo.m4a", HER, rate=44_100),
        write_sound(tmp_path / "call.wav", HER, rate=8000, codec="pcm_mulaw"),
        write_sound(tmp_path / "cancelling.mp3", stereo(HER, -HER)),
        write_sound(tmp_path / "faint.wav", HER / 300),
        write_sound(tmp_path / "over-music.ogg", HER + music(7)[: len(HER)] / 3),
        write_video(tmp_path / "film.webm", picture, HER),
    ]
    for path, trial in zip(paths, hear(*paths), strict=True):
        assert trial.outcome.status == "done"
        assert Levenshtein.distance(words(trial.text), words(SAID["miller"])) <= 1, path.name


def test_both_sides_of_a_call_are_heard_when_they_speak_at_once(tmp_path):
    (trial,) = hear(write_sound(tmp_path / "call.flac", stereo(HER, np.r_[silence(2), HIM])))
    assert words(trial.text) == words(f"{SAID['miller']} {SAID['kitchen']}")


def test_silence_noise_and_music_give_no_text(tmp_path):
    hum = np.sin(np.arange(5 * RATE) * 2 * np.pi * 440 / RATE).astype(np.float32) / 2
    sounds = [silence(5), silence(0.01), noise(5), noise(5, 0.0005), hum, music(40)]
    paths = [write_sound(tmp_path / f"{number}.wav", sound) for number, sound in enumerate(sounds)]
    paths.append(write_video(tmp_path / "mute.mp4", [(Image.new("RGB", (64, 64)), 2)]))
    assert [(trial.outcome.status, trial.text) for trial in hear(*paths)] == [("done", "")] * len(paths)


def test_speech_between_music_and_silence_has_its_time(tmp_path):
    (trial,) = hear(write_sound(tmp_path / "a.flac", np.r_[music(40), HIM, silence(40)]))
    assert words(trial.text) == words(SAID["kitchen"])
    assert (trial.segments[0].start, trial.segments[-1].end) == pytest.approx((40, 45.5), abs=1.2)


def test_no_word_is_lost_or_doubled_where_parts_and_windows_meet(tmp_path, monkeypatch):
    monkeypatch.setattr(transcribe, "PART_SECONDS", 32)
    order = ["miller", "kitchen", "coat"] * 4
    (trial,) = hear(write_sound(tmp_path / "long.mp3", np.concatenate([clip(name) for name in order])))
    assert len(trial.outputs["transcribe"]) == 2
    assert words(trial.text) == words(" ".join(SAID[name] for name in order))
    assert trial.segments[-1].end == pytest.approx(sum(len(clip(name)) for name in order) / RATE, abs=1)


def test_a_truncated_recording_keeps_the_words_before_the_cut(tmp_path):
    path = write_sound(tmp_path / "a.flac", np.r_[HER, silence(1), noise(6)])
    path.write_bytes(path.read_bytes()[:-80_000])
    (trial,) = hear(path)
    assert (trial.outcome.problem.code, words(trial.text)) == ("partial", words(SAID["miller"]))
    assert "truncated" in trial.outcome.problem.message


def test_the_language_is_detected_for_each_file_whatever_its_batch_mates(tmp_path):
    paths = [write_sound(tmp_path / f"{name}.wav", clip(name)) for name in ("spanish", "miller", "coat")]
    together = hear(*paths)
    assert [language(trial) for trial in together] == ["es", "en", "en"]
    assert "familia" in words(together[0].text)
    assert [trial.outputs for trial in together] == [hear(path)[0].outputs for path in paths]


def test_a_language_can_be_set(tmp_path):
    (trial,) = hear(write_sound(tmp_path / "a.wav", clip("spanish")), params={"transcribe.language": "pt"})
    assert language(trial) == "pt"


def test_the_model_hears_everything_if_asked(tmp_path):
    step = step_for(build_route(["transcribe"], params={"transcribe.speech_only": "false"})[0].recipe)
    path = write_sound(tmp_path / "a.wav", music(10))
    [[window]] = step.prepare(Input(), File(path, sniff(path, path.name))).tracks
    assert window.seconds == 10


def test_a_wrong_language_or_model_is_refused_at_submission(tmp_path):
    with pytest.raises(UsageError, match="no language 'english'"):
        build_route(["transcribe"], params={"transcribe.language": "english"})
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(UsageError, match="not a Whisper"):
        build_route(["transcribe"], {"transcribe": str(tmp_path)})


def test_the_same_sound_in_two_containers_is_prepared_alike(tmp_path):
    step = step_for(build_route(["transcribe"])[0].recipe)
    paths = [write_sound(tmp_path / f"a{suffix}", HER) for suffix in (".wav", ".flac")]
    first, second = (codec.encode(step.prepare(Input(), File(path, sniff(path, "")))) for path in paths)
    assert first == second


def test_the_gpu_code_agrees_with_the_cpu_code(tmp_path):
    sounds = [np.r_[HER, HIM], clip("spanish")[: 4 * RATE]]
    paths = [write_sound(tmp_path / f"{number}.wav", sound) for number, sound in enumerate(sounds)]
    on_torch, on_cpu = hear(*paths, device=Device("torch-cpu")), hear(*paths)
    assert [language(trial) for trial in on_torch] == ["en", "es"]
    ours, theirs = on_torch[0], on_cpu[0]
    assert words(ours.text) == words(theirs.text)
    assert ours.segments[-1].end == pytest.approx(theirs.segments[-1].end, abs=0.5)
    assert ours.segments[-1].confidence == pytest.approx(theirs.segments[-1].confidence, abs=0.1)


@pytest.mark.parametrize("bands", [80, 128])
def test_the_spectrogram_is_the_one_that_whisper_was_trained_on(bands):
    from transformers import WhisperFeatureExtractor

    samples = (HER * 2**15).astype(np.int16)
    extractor = WhisperFeatureExtractor.from_pretrained(fetch(pin("openai/whisper-base")), feature_size=bands)
    expected = extractor(samples / 2**15, sampling_rate=RATE).input_features[0]
    assert np.allclose(log_mel(samples, bands, 3000), expected, atol=1e-3)
