"""Joins the transcripts of a recording's sound tracks, of which one may be a mix of the others."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from tidemill.models.whisper.transcription import Phrase, Transcript

# In Thai, Japanese and Chinese, which have no spaces, each letter counts as a word.
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]|\w+")
_SLACK_SECONDS = 0.5
# Two readings of the same speech have this share of their words in common.
_SAME = 0.75


def merged(transcripts: Sequence[Transcript]) -> Transcript:
    """What an earlier track says at the same time is left out."""
    whole = Transcript()
    for one in transcripts:
        whole.phrases += [phrase for phrase in one.phrases if not _is_said(phrase, whole.phrases)]
        whole.languages += one.languages
        whole.failed += one.failed
    whole.phrases.sort()
    return whole


def _is_said(phrase: Phrase, earlier: Sequence[Phrase]) -> bool:
    start, end = phrase.start - _SLACK_SECONDS, phrase.end + _SLACK_SECONDS
    own, said = _words([phrase]), _words(one for one in earlier if one.start < end and one.end > start)
    return bool(said) and (own & said).total() >= _SAME * own.total()


def _words(phrases: Iterable[Phrase]) -> Counter[str]:
    return Counter(word for phrase in phrases for word in _WORD.findall(phrase.text.lower()))
