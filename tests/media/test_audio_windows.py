from itertools import pairwise

import numpy as np
import pytest

from fixtures.sound import RATE, clip, music, noise, stereo, write_sound
from tidemill.media.audio.channels import tracks
from tidemill.media.audio.windows import FRAME, read_part, windows
from tidemill.media.sniff import sniff
from tidemill.steps.stretches import stretches

HER, HIM = clip("miller"), clip("kitchen")
HERS_FIRST, HIS_SECOND = np.r_[HER, 0 * HIM], np.r_[0 * HER, HIM]
TALK = np.tile(np.r_[HER, HIM, clip("coat")], 4)


def in_a_room(samples, seed):
    echoes = np.random.default_rng(seed).normal(size=RATE // 4) * np.exp(-np.arange(RATE // 4) / 800)
    return np.fft.irfft(np.fft.rfft(samples, 2**17) * np.fft.rfft(echoes, 2**17)).astype(np.float32) / 30


def test_a_constant_offset_is_taken_from_faint_speech():
    (track,) = tracks(stereo(HER / 100 + 0.05, 0.05 - HER / 100))
    assert np.allclose(track, HER / 100, atol=1e-4)


def test_channels_that_cancel_are_mixed_so_that_they_add():
    (track,) = tracks(stereo(HER, -HER))
    assert np.allclose(track, HER)


@pytest.mark.parametrize(
    "channels",
    [
        stereo(HER, HER),
        stereo(HER, 0 * HER),
        stereo(HERS_FIRST + HIS_SECOND / 10, HIS_SECOND + HERS_FIRST / 10),
        stereo(in_a_room(HER, 1), in_a_room(HER, 2)),
        stereo(HER + music(7)[: len(HER)] / 4, HER + music(7)[-len(HER) :] / 4),
    ],
    ids=["twins", "one side", "leaking microphones", "spaced microphones", "wide music"],
)
def test_a_voice_in_both_channels_is_heard_once(channels):
    assert len(tracks(channels)) == 1


@pytest.mark.parametrize(
    "channels", [stereo(HER, HIM), stereo(HERS_FIRST, HIS_SECOND)], ids=["at once", "in turn"]
)
def test_the_two_sides_of_a_call_are_kept_apart(channels):
    assert np.array_equal(tracks(channels), channels)


def test_windows_hold_every_sample_once_and_meet_in_pauses():
    found = windows(TALK, np.ones(-(-len(TALK) // FRAME), np.float32), 0)
    assert len(found) > 2
    assert max(window.seconds for window in found) <= 30
    assert np.allclose(np.concatenate([window.samples for window in found]) / 2**15, TALK, atol=1e-4)
    for earlier, later in pairwise(found):
        assert later.start == pytest.approx(earlier.start + earlier.seconds)
        assert np.abs(np.r_[earlier.samples[-1000:], later.samples[:1000]]).max() < 300


def test_long_gaps_are_left_out_and_short_ones_kept():
    voice = np.repeat(np.float32([0, 1, 0, 1, 0, 0.3, 0, 1]), [250, 50, 50, 50, 200, 10, 290, 50])
    found = windows(noise(len(voice) * FRAME / RATE), voice, 1)
    assert [(window.start, window.seconds) for window in found] == [
        pytest.approx((8.2, 6.4)),
        pytest.approx((29, 2.4)),
    ]


@pytest.mark.parametrize("suffix", [".flac", ".mp3", ".m4a", ".webm"])
def test_parts_meet_at_the_same_pause(suffix, tmp_path):
    path = write_sound(tmp_path / f"a{suffix}", TALK[: 45 * RATE])
    shape = sniff(path, path.name)
    reached = 0.0
    for part, _ in stretches(shape, 15):
        offset, (channels, unread) = read_part(path, shape, part)
        assert (part.start + offset, unread) == (pytest.approx(reached, abs=1e-6), None)
        assert np.abs(channels[:, :1000]).max() < 0.01
        reached += channels.shape[1] / RATE
    assert reached == pytest.approx(45, abs=0.1)
