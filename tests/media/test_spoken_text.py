import sys

import pytest

from tidemill.errors import InputError, SetupError, UsageError
from tidemill.media.text.speech import sentences, sentences_as_written
from tidemill.models import phonemes
from tidemill.models.speaking import require_speech, speak

ANSWER = """## The *tide* mill

Dr. Reed paid **$4.50** [1]. It opens at noon [2, p. 3]. See [the notice](https://example.com/a_b).

- Grinds `flour`
- Sells it at https://example.com/shop?x=1.

```python
print("no")
```

| day | hours |
| --- | --- |
| Monday | none |

Is that all? Yes.
"""
SAID = [
    "The tide mill",
    "Dr. Reed paid $4.50.",
    "It opens at noon.",
    "See the notice.",
    "Grinds flour",
    "Sells it at example.com.",
    "day, hours",
    "Monday, none",
    "Is that all?",
    "Yes.",
]


def test_marks_citations_and_code_are_not_read():
    assert sentences(ANSWER) == SAID


@pytest.mark.parametrize("size", [1, 2, 3, 7, 50])
def test_a_text_in_pieces_gives_the_same_sentences(size):
    assert list(sentences_as_written(ANSWER[at : at + size] for at in range(0, len(ANSWER), size))) == SAID


def test_a_sentence_is_given_before_the_text_ends():
    pieces = iter(["It opens", " at noon.", " Keep", " clear", " of it."])

    assert next(sentences_as_written(pieces)) == "It opens at noon."
    assert list(pieces) == [" clear", " of it."]


def test_an_endless_sentence_is_cut_between_words():
    parts = sentences("and so on " * 200)

    assert max(map(len, parts)) <= 400
    assert " ".join(parts) == ("and so on " * 200).strip()


def test_a_missing_extra_and_a_wrong_voice_are_named(monkeypatch):
    with pytest.raises(UsageError, match="not a Piper voice"):
        require_speech("alto")
    phonemes.espeak.cache_clear()
    monkeypatch.setitem(sys.modules, "espeakng_loader", None)
    with pytest.raises(SetupError, match=r"tidemill\[speech\]"):
        require_speech()


def test_a_price_is_read_before_its_currency_and_an_emoji_not_at_all():
    assert phonemes.phonemes("Only £15.50 🚤", "en-us") == phonemes.phonemes("Only 15.50 £", "en-us")


@pytest.mark.parametrize("written", ["10<sup>-6</sup>", "10^-6", "10⁻⁶"])
def test_a_power_is_read_as_one(written):
    [said] = sentences(written)
    assert phonemes.phonemes(said, "en-us") == phonemes.phonemes("10 to the power of minus 6", "en-us")


@pytest.mark.parametrize(
    ("text", "cause"), [("```\nprint(1)\n```", "no words"), ("港口费 [1]", "this script")]
)
def test_what_a_voice_cannot_read_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        speak(text)
