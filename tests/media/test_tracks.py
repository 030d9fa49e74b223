import numpy as np

from fixtures.containers import unpacked
from fixtures.sound import SAID, clip, silence, stereo, words, write_tracks
from tidemill.media.containers import holds_members
from tidemill.media.sniff import sniff
from tidemill.testing import run_steps


def heard(path):
    return run_steps([path], ["transcribe"])[0]


def test_every_sound_track_is_heard_and_a_mix_adds_nothing(tmp_path):
    desk, microphone = stereo(clip("coat"), np.concatenate([silence(7), clip("kitchen")]))
    for name, sounds in [
        ("apart", [desk, microphone]),
        ("mixed", [desk + microphone, desk, microphone, desk]),
    ]:
        trial = heard(write_tracks(tmp_path / f"{name}.mka", sounds))
        assert trial.outcome.status == "done"
        assert words(trial.text) == words(f"{SAID['coat']} {SAID['kitchen']}")


def test_subtitles_and_attached_files_are_members(tmp_path):
    cues = [(1, r"{\i1}Turn the valve{\i0}\Nslowly"), (3, "to the left."), (65, "Öffnen.")]
    path = write_tracks(tmp_path / "a.mka", [silence(1)], cues, **{"notes.txt": b"ebb", "face.ttf": b"-"})
    assert holds_members(sniff(path, "a"))
    assert unpacked(path) == {
        "notes.txt": b"ebb",
        "subtitles.eng.txt": "[0:00:01] Turn the valve slowly to the left.\n\n[0:01:05] Öffnen.".encode(),
    }
    assert not holds_members(sniff(write_tracks(path, [silence(1)]), "a"))


def test_tracks_that_cannot_be_read_are_named(tmp_path):
    path = write_tracks(tmp_path / "a.mka", [silence(1), clip("coat")], [(1, "Turn")])
    path.write_bytes(path.read_bytes().replace(b"A_FLAC", b"A_NONE", 1).replace(b"S_TEXT/ASS", b"S_HDMV/PGS"))
    trial = heard(path)
    problem = trial.outcome.problem
    assert problem.code == "partial" and words(trial.text) == words(SAID["coat"])
    assert "sound in track 1 is unknown" in problem.message
    assert "subtitles in track 3 are pictures" in problem.message
