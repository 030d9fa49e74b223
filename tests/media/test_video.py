import random

import numpy as np
import pytest
from PIL import Image, ImageDraw

from fixtures.sound import RATE, VIDEO_CODECS, clip, write_video
from tidemill.media.audio.reader import read_sound
from tidemill.media.sniff import sniff
from tidemill.media.video.frames import read_frame
from tidemill.testing import run_steps

SIZE = (160, 96)
COLOURS = [(200, 30, 30), (30, 200, 30), (30, 30, 200)]
SCENES = [(Image.new("RGB", SIZE, colour), 3) for colour in COLOURS]


def scene_times(path):
    (trial,) = run_steps([path], ["scenes"])
    assert trial.outcome.status == "done", trial.outcome
    return [part.start for placed in trial.outputs["scenes"] for part in placed.output.parts]


def colour_at(path, seconds):
    return pytest.approx(read_frame(path, seconds).getpixel((80, 48)), abs=12)


@pytest.mark.parametrize("key_every", [10, 250])
@pytest.mark.parametrize("suffix", VIDEO_CODECS)
def test_each_scene_has_one_frame_that_shows_it(suffix, key_every, tmp_path):
    path = write_video(tmp_path / f"a{suffix}", SCENES, clip("coat"), fps=25, key_every=key_every)
    shape = sniff(path, "nameless")
    assert (shape.kind, shape.seconds) == ("video", pytest.approx(9, abs=0.7))
    times = scene_times(path)
    assert times == pytest.approx([0.4, 3.4, 6.4], abs=0.5)
    assert [colour_at(path, time) for time in times] == COLOURS
    channels, unread = read_sound(path, shape)
    assert (channels.shape[1], unread) == (pytest.approx(len(clip("coat")), abs=RATE / 5), None)


def test_a_time_past_the_end_gives_the_last_frame(tmp_path):
    assert colour_at(write_video(tmp_path / "a.mp4", SCENES), 99) == COLOURS[-1]


def test_a_phone_video_is_turned_upright(tmp_path):
    stored = Image.new("RGB", SIZE, "black")
    stored.paste("white", (0, 0, 40, 96))
    frame = read_frame(write_video(tmp_path / "a.mp4", [(stored, 1)], rotation=-90), 0)
    assert frame.size == SIZE[::-1]
    assert min(frame.getpixel((48, 10))) > 200


def test_slides_that_differ_only_in_their_text_are_scenes(tmp_path):
    slides = []
    for text in ("Tides\n- twice a day\n- the moon pulls", "Mills\n- a pond fills up\n- a wheel is turned"):
        slides.append((Image.new("RGB", (640, 360), "white"), 2))
        ImageDraw.Draw(slides[-1][0]).multiline_text((40, 40), text, "black", font_size=28)
    assert len(scene_times(write_video(tmp_path / "a.mp4", slides, fps=2))) == 2


@pytest.mark.parametrize(("seconds", "fewest", "most"), [(0.5, 5, 7), (2, 12, 12)])
def test_frames_are_bounded_for_each_minute(seconds, fewest, most, tmp_path):
    flashes = [(SCENES[number % 3][0], seconds) for number in range(round(60 / seconds))]
    times = scene_times(write_video(tmp_path / "a.mkv", flashes, fps=2))
    assert fewest <= len(times) <= most
    assert np.diff([*times, 60]).max() <= 15


def test_a_long_video_is_read_in_parts(tmp_path):
    path = write_video(tmp_path / "a.mp4", [(picture, 70) for picture, _ in SCENES], fps=1, key_every=50)
    times = scene_times(path)
    assert times == pytest.approx([0, 70, 120, 140], abs=4)
    assert [colour_at(path, time) for time in times] == [COLOURS[0], COLOURS[1], COLOURS[1], COLOURS[2]]


@pytest.mark.parametrize("suffix", [".avi", ".mkv", ".mp4"])
def test_a_truncated_video_says_so_and_keeps_its_first_scenes(suffix, tmp_path):
    path = write_video(tmp_path / f"a{suffix}", SCENES, np.tile(clip("coat"), 2)[: 9 * RATE])
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    (trial,) = run_steps([path], ["scenes"])
    assert trial.outcome.problem.code == "partial"
    assert "truncated" in trial.outcome.problem.message
    assert len(trial.outputs["scenes"][0].output.parts) >= 2


@pytest.mark.parametrize("suffix", VIDEO_CODECS)
def test_damage_always_ends_in_an_outcome(suffix, tmp_path):
    path = write_video(tmp_path / f"a{suffix}", SCENES, clip("coat")[:RATE], fps=25, key_every=25)
    chance, whole = random.Random(suffix), path.read_bytes()
    for _ in range(12):
        data = bytearray(whole[: chance.choice([len(whole), chance.randrange(20, len(whole))])])
        for _ in range(chance.choice([1, 10, 100])):
            data[chance.randrange(len(data))] = chance.randrange(256)
        path.write_bytes(data)
        (trial,) = run_steps([path], ["scenes"])
        assert trial.outcome.status == "done" or trial.outcome.problem.message
        for part in (part for placed in trial.outputs.get("scenes", ()) for part in placed.output.parts):
            assert read_frame(path, part.start).mode == "RGB"
