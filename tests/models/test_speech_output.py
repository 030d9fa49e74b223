from contextlib import closing

from rapidfuzz import fuzz, utils

from harness.inline import Inline
from tidemill.models.speaking import speak, speak_sentences


def test_what_is_spoken_is_heard_back_without_its_marks(tmp_path):
    (tmp_path / "whole.wav").write_bytes(
        speak(
            "# Good morning\n\nThe **bridge** will be closed on Monday [1]. "
            "Please take the other road [2, p. 7]."
        )
    )
    [_, (sentence, sound)] = speak_sentences(["Thank you. We will", " open again *next week*."])
    (tmp_path / "part.wav").write_bytes(sound)

    with closing(Inline(tmp_path / "home")) as inline:
        options = {"steps": ["transcribe"], "models": {"transcribe": "openai/whisper-tiny"}}
        rows = inline.ingest(tmp_path / "whole.wav", tmp_path / "part.wav", **options)

    assert sentence == "We will open again next week."
    said = "Good morning. The bridge will be closed on Monday. Please take the other road."
    for name, text in ("whole.wav", said), ("part.wav", sentence):
        assert fuzz.ratio(rows[name].text, text, processor=utils.default_process) > 88, rows[name].text
