"""Whisper's way on a GPU, with the processor in its place."""

import numpy as np
import pytest

from fixtures.sound import SAID, clip, words
from harness.capture import capture_strictly
from tidemill.models.hub import pin
from tidemill.models.runtime.devices import Device
from tidemill.models.whisper.gpu import TorchWhisper


def test_clips_that_end_apart_are_each_decoded_as_if_alone(monkeypatch, caplog):
    captured = capture_strictly(monkeypatch)
    model = TorchWhisper(pin("openai/whisper-tiny"), Device("torch-cpu"))
    scripts = [["coat"], ["miller", "coat"], ["miller"]]
    sounds = [(np.concatenate(list(map(clip, names))) * 2**14).astype(np.int16) for names in scripts]
    encoded = model.encode(sounds, exact=True)
    together = model.decode(encoded, ["en"] * 3, no_repeat=0)
    for names, decoded in zip(scripts, together, strict=True):
        assert words(model.vocabulary.text(decoded.tokens)) == words(" ".join(map(SAID.get, names)))
    [alone] = model.decode(encoded[1:2], ["en"], no_repeat=0)
    assert alone.tokens == together[1].tokens
    assert alone[1:] == pytest.approx(together[1][1:], abs=1e-4)
    [unrepeated] = model.decode(encoded[:1], ["en"], no_repeat=1)
    assert len(set(unrepeated.tokens)) == len(unrepeated.tokens) > 10
    assert captured == {"_step", "_choose"}
    assert "without CUDA graphs" not in caplog.text
