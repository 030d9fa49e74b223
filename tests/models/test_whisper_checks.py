"""What is done about Whisper's mistakes, shown with a model that makes them on cue."""

import numpy as np
import pytest

from fixtures.sound import RATE, noise
from tidemill.media.audio.windows import FRAME, Window
from tidemill.models.whisper.base import Decoded
from tidemill.models.whisper.transcription import transcribe

FIRST_TIMESTAMP = 1000
LOOP = [0, "and so " * 32]


class Letters:
    multilingual = True
    first_timestamp = FIRST_TIMESTAMP

    def text(self, tokens):
        return "".join(chr(token) for token in tokens if token < FIRST_TIMESTAMP)


class Scripted:
    """Gives its answers in turn: each is a list of times and texts."""

    vocabulary = Letters()

    def __init__(self, *answers, guesses=None):
        self.answers, self.guesses, self.asked = list(answers), guesses, []

    def encode(self, clips, *, exact):
        return [(round(len(clip) / RATE), exact) for clip in clips]

    def languages(self, encoded):
        return self.guesses

    def decode(self, encoded, languages, *, no_repeat):
        self.asked += [(*each, no_repeat) for each in encoded]
        self.told = languages
        return [Decoded(tokens_of(self.answers.pop(0)), -0.2, 0.01) for _ in encoded]


def tokens_of(answer):
    pieces = (map(ord, x) if isinstance(x, str) else [FIRST_TIMESTAMP + round(x * 50)] for x in answer)
    return [token for piece in pieces for token in piece]


def window(seconds, *, start=0, voiced=None):
    voice = np.arange(-(-seconds * RATE // FRAME)) < (voiced or seconds) * RATE / FRAME
    return Window(start, (noise(seconds) * 2**15).astype(np.int16), voice.astype(np.float32))


def heard(model, *windows, language="en"):
    (transcript,) = transcribe(model, [windows], language)
    assert not model.answers
    return transcript


def texts(transcript):
    return [phrase.text for phrase in transcript.phrases]


def test_a_loop_is_tried_again_with_the_exact_encoder():
    model = Scripted(LOOP, [0, "Hello.", 4])
    assert texts(heard(model, window(4))) == ["Hello."]
    assert model.asked == [(4, False, 0), (4, True, 0)]


def test_a_loop_that_stays_is_narrowed_down_and_reported():
    model = Scripted(LOOP, LOOP, [0, "The first half."], LOOP, LOOP)
    transcript = heard(model, window(12, start=100))
    assert texts(transcript) == ["The first half."]
    assert transcript.failed == [(pytest.approx(106, abs=2.1), pytest.approx(112))]
    assert model.asked[-1][2] > 0


def test_a_speaker_may_repeat_herself():
    said = "Mind the gap. " * 10
    assert texts(heard(Scripted([0, said, 20]), window(20))) == [said.strip()]


def test_speech_that_the_model_skipped_is_read_again():
    model = Scripted([0, "One.", 2, 6, "Three.", 8], [0, "Two.", 4], [0, "Four.", 2])
    transcript = heard(model, window(10, start=50))
    assert texts(transcript) == ["One.", "Two.", "Three.", "Four."]
    assert [phrase.start for phrase in transcript.phrases] == pytest.approx([50, 52, 56, 58], abs=0.04)


def test_speech_that_the_model_skipped_at_the_start_is_read_again():
    model = Scripted([0, "...", 5, 5, "Two.", 8], [0, "One.", 5])
    assert texts(heard(model, window(8))) == ["One.", "Two."]


def test_text_where_nobody_speaks_is_dropped():
    model = Scripted([0, "Goodbye.", 2, 4, "Thanks for watching.", 6, 7, "You.", 9])
    assert texts(heard(model, window(6, voiced=2))) == ["Goodbye."]


def test_a_short_window_takes_its_recordings_language_and_a_clear_one_keeps_its_own():
    guesses = [{"de": 0.95, "nl": 0.05}, {"de": 0.1, "nl": 0.9}, {"de": 0.05, "fr": 0.95}]
    model = Scripted([0, "Lang."], [0, "Ja."], [0, "Bonjour."], guesses=guesses)
    transcript = heard(model, window(20), window(1, start=30), window(5, start=40), language=None)
    assert model.told == ["de", "de", "fr"]
    assert transcript.languages.most_common(1)[0][0] == "de"
