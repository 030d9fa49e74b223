import random
import tracemalloc

import numpy as np
import pytest
import soundfile

from fixtures.sound import CODECS, RATE, clip, noise, write_sound
from tidemill.errors import InputError
from tidemill.media.audio import formats as sound_formats
from tidemill.media.audio.reader import read_sound
from tidemill.media.sniff import sniff

SPEECH = np.concatenate([clip("miller"), clip("kitchen")])
SECONDS = len(SPEECH) / RATE


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    options = {".m4a": {"movflags": "faststart"}}
    return {
        suffix: write_sound(folder / f"a{suffix}", SPEECH, rate=48_000, options=options.get(suffix))
        for suffix in CODECS
    }


@pytest.fixture(params=CODECS)
def recording(request, recordings):
    return recordings[request.param]


def read(path, *times):
    return read_sound(path, sniff(path, path.name), *times)


def refusal(path):
    with pytest.raises(InputError) as raised:
        read(path)
    return raised.value.problem


def best_match(piece, whole):
    """Where in `whole` the piece fits best, in seconds, and how well."""
    fit = np.fft.irfft(np.fft.rfft(whole, 2**18) * np.fft.rfft(piece, 2**18).conj())
    at = int(fit.argmax())
    return at / RATE, np.corrcoef(piece, whole[at : at + len(piece)])[0, 1]


def test_each_format_is_known_by_its_bytes_and_read_whole(recording):
    shape = sniff(recording, "misnamed.pdf")
    assert shape.kind == "audio"
    assert shape.seconds == pytest.approx(SECONDS, abs=0.15)
    channels, unread = read_sound(recording, shape)
    assert unread is None
    assert channels.shape[1] / RATE == pytest.approx(SECONDS, abs=0.15)


def test_a_stretch_holds_the_sound_of_its_time(recording):
    channels, unread = read(recording, 7, 9)
    at, likeness = best_match(channels[0], SPEECH)
    assert (channels.shape, unread) == ((1, 2 * RATE), None)
    assert at == pytest.approx(7, abs=0.06)
    assert likeness > 0.85


def test_a_truncated_file_says_so_and_keeps_what_is_there(recording, tmp_path):
    cut = tmp_path / recording.name
    cut.write_bytes(recording.read_bytes()[: recording.stat().st_size * 3 // 5 + 1])
    channels, unread = read(cut)
    assert "truncated" in unread
    assert 4 < channels.shape[1] / RATE < 9


def test_damage_always_ends_in_an_outcome(recording, tmp_path):
    chance, whole, path = random.Random(recording.suffix), recording.read_bytes(), tmp_path / recording.name
    for trial in range(10):
        data = bytearray(whole[: chance.choice([40, 400, 4000, 30_000]) + trial])
        for _ in range(chance.choice([0, 3, 40])):
            data[chance.randrange(min(len(data), chance.choice([120, 10**6])))] = chance.randrange(256)
        path.write_bytes(data)
        try:
            shape = sniff(path, path.name)
            channels, _ = read_sound(path, shape, 0, None if shape.seconds < 60 else 60)
        except InputError as error:
            assert error.problem.code in ("corrupt", "unsupported", "too_large")
        else:
            assert np.isfinite(channels).all()


@pytest.mark.parametrize("suffix", [".flac", ".m4a", ".mp3", ".opus", ".webm"])
def test_damage_in_the_middle_is_named_and_the_rest_is_read(recordings, suffix, tmp_path):
    data = bytearray(recordings[suffix].read_bytes())
    at = len(data) * 2 // 5
    data[at : at + 3000] = random.Random(1).randbytes(3000)
    (tmp_path / "a").write_bytes(data)
    channels, unread = read(tmp_path / "a")
    assert "damaged or missing" in unread
    assert best_match(SPEECH[-2 * RATE :], np.pad(channels[0], (0, RATE)))[1] > 0.8


@pytest.mark.parametrize("suffix", [".flac", ".m4a", ".mp3"])
def test_cover_art_does_not_make_a_video(suffix, tmp_path):
    path = write_sound(tmp_path / f"song{suffix}", clip("coat"), cover=True)
    assert b"\xff\xd8\xff" in path.read_bytes()
    assert sniff(path, path.name).kind == "audio"


def test_a_browser_recording_that_states_no_length_is_measured(tmp_path):
    path = write_sound(tmp_path / "a.webm", SPEECH, options={"live": "1"})
    assert sniff(path, path.name).seconds == pytest.approx(SECONDS, abs=0.1)
    assert read(path).unread is None


def test_a_wav_written_to_a_pipe_is_not_called_truncated(recordings, tmp_path):
    data = bytearray(recordings[".wav"].read_bytes())
    for at in (4, data.index(b"data") + 4):
        data[at : at + 4] = b"\xff" * 4
    (tmp_path / "a.wav").write_bytes(data)
    channels, unread = read(tmp_path / "a.wav")
    assert (channels.shape[1], unread) == (pytest.approx(len(SPEECH), abs=50), None)


@pytest.mark.parametrize("suffix", [".mp3", ".opus"])
def test_files_joined_end_to_end_are_read_to_the_last(recordings, suffix, tmp_path):
    second = write_sound(tmp_path / f"b{suffix}", clip("coat"), rate=48_000)
    (tmp_path / "joined").write_bytes(recordings[suffix].read_bytes() + second.read_bytes())
    channels, unread = read(tmp_path / "joined")
    assert channels.shape[1] == pytest.approx(len(SPEECH) + len(clip("coat")), abs=RATE / 4)
    assert unread is None


def test_an_mp3_with_no_length_header_is_read_whole(tmp_path):
    path = write_sound(tmp_path / "a.mp3", SPEECH, options={"write_xing": "0", "id3v2_version": "0"})
    channels, unread = read(path)
    assert (channels.shape[1], unread) == (pytest.approx(len(SPEECH), abs=RATE / 4), None)


def test_six_channels_and_values_that_are_no_numbers_are_read(tmp_path):
    samples = np.tile(noise(1)[:, None], 6)
    samples[100] = np.nan
    soundfile.write(tmp_path / "a.wav", samples, RATE, "FLOAT")
    assert np.allclose(read(tmp_path / "a.wav").channels[:, 200:], samples[200:, 0], atol=1e-6)
    assert np.isfinite(read(tmp_path / "a.wav").channels).all()


def test_four_channels_that_cancel_are_not_heard_as_silence(tmp_path):
    samples = noise(1)[:, None] * np.array([1, -1, 0, 0])
    soundfile.write(tmp_path / "a.wav", samples, RATE, "FLOAT")
    assert np.allclose(read(tmp_path / "a.wav").channels, samples[:, 0], atol=1e-6)


def sparse_wav(path, hours, rate):
    """Silence that takes no room on disk."""
    size = round(hours * 3600 * rate)
    soundfile.write(path, np.zeros(0), rate, "PCM_U8")
    head = path.read_bytes()
    with path.open("wb") as file:
        file.write(head[:4] + (size + 36).to_bytes(4, "little") + head[8:40] + size.to_bytes(4, "little"))
        file.truncate(44 + size)
    return path


def test_the_end_of_ten_hours_is_read_in_the_memory_of_a_stretch(tmp_path):
    path = sparse_wav(tmp_path / "a.wav", 10, 8000)
    tracemalloc.start()
    channels, unread = read(path, 35_980, 35_990)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (channels.shape, unread) == ((1, 10 * RATE), None)
    assert peak < 20e6


def test_a_recording_past_the_limit_is_refused(tmp_path):
    problem = refusal(sparse_wav(tmp_path / "a.wav", 101, 4000))
    assert problem.code == "too_large"
    assert "100 hours" in problem.message


@pytest.mark.parametrize(
    "data",
    [b"<html>Not found</html>", "Text in UTF-16".encode("utf-16"), b"#EXTM3U\n#EXTINF:1,\nother.wav\n"],
)
def test_text_is_never_taken_for_sound(data, tmp_path):
    (tmp_path / "a").write_bytes(data)
    assert sound_formats.sniff(tmp_path / "a", data, ".mp3") is None
