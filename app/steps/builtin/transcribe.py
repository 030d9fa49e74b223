"""Turns speech into text with times."""

import hashlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from tidemill.datatypes.media_info import MediaInfo
from tidemill.datatypes.model_ref import ModelRef
from tidemill.errors import InputError, UsageError
from tidemill.models.hub import pin, read_json
from tidemill.models.runtime.devices import Device
from tidemill.steps.base import Earlier, File, Input, Output, Recipe, Segment, Step
from tidemill.steps.stretches import stretches

if TYPE_CHECKING:
    from tidemill.media.audio.source import Samples
    from tidemill.media.audio.windows import Speech, Window
    from tidemill.models.whisper.base import Whisper
    from tidemill.models.whisper.transcription import Transcript

PART_SECONDS = 240
# What any window costs, in seconds of speech.
_WINDOW_OVERHEAD = 3


class TranscribeParams(msgspec.Struct, frozen=True):
    # A code such as "de", or "auto" to detect it.
    language: str = "auto"
    # Off, the model also hears what does not sound like talk, such as song, and may invent text for it.
    speech_only: bool = True


class Transcribe(Step[TranscribeParams, "Speech", "Whisper"]):
    version = "3"
    kinds = frozenset({"audio", "video"})
    default_model = "openai/whisper-base"
    Params = TranscribeParams
    gives_text = True
    # In seconds of sound. Decoding is much cheaper with eight windows to a core than with four.
    batch_work = 2 * (PART_SECONDS + _WINDOW_OVERHEAD)

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        self._language = None if self.params.language == "auto" else self.params.language
        if self._language and self._language not in (known := _languages_of(self.model)):
            raise UsageError(
                f"The model {self.model.name} has no language {self._language!r}. "
                f"Choose from auto, {', '.join(known)}."
            )

    @classmethod
    def pin_model(cls, name: str) -> ModelRef:
        model = pin(name)
        if (
            name != cls.default_model
            and (read_json(model, "config.json") or {}).get("model_type") != "whisper"
        ):
            raise UsageError(
                f"{name} is not a Whisper model in the format of transformers. Try {cls.default_model}."
            )
        return model

    @classmethod
    def prepared_type(cls) -> Any:
        from tidemill.media.audio.windows import Speech

        return Speech

    def inputs(self, shape: MediaInfo, earlier: Earlier) -> Sequence[Input]:
        return [
            Input(part, work=seconds + _WINDOW_OVERHEAD) for part, seconds in stretches(shape, PART_SECONDS)
        ]

    def prepare(self, input: Input, file: File | None) -> "Speech | Output":
        from tidemill.media.audio.tracks import survey
        from tidemill.media.audio.windows import Speech, read_part

        assert file
        count, left_out = survey(file.path, file.shape.format)
        found: list[list[Window]] = []
        heard: set[bytes] = set()
        causes = []
        for track in range(count):
            offset, (channels, unread) = read_part(file.path, file.shape, input.part, track)
            causes.append(unread)
            # Recorders often write one mix to several tracks.
            digest = hashlib.sha256(channels.tobytes()).digest() if count > 1 else b""
            if channels.size and digest not in heard:
                heard.add(digest)
                found += filter(None, [self._windows(channels, offset)])
        if not heard and (unread := causes[0]):
            raise InputError("truncated" if "truncated" in unread else "corrupt", unread)
        causes.append(None if input.part.start else left_out)
        unread = " ".join(dict.fromkeys(filter(None, causes))) or None
        return Speech(found, unread) if found else Output(unread=unread)

    def _windows(self, channels: "Samples", offset: float) -> list["Window"]:
        from tidemill.media.audio.channels import tracks
        from tidemill.media.audio.windows import windows
        from tidemill.models.whisper.voice_activity import voice_probabilities

        found = []
        for track in tracks(channels):
            voice = voice_probabilities(track)
            found += windows(track, voice if self.params.speech_only else voice.clip(0.5), offset)
        return found

    def load(self, device: Device) -> "Whisper":
        from tidemill.models.whisper.loader import load_whisper

        return load_whisper(self.model, device)

    def infer(self, model: "Whisper", batch: Sequence["Speech"]) -> Sequence[Output]:
        from tidemill.models.whisper.merging import merged
        from tidemill.models.whisper.transcription import transcribe

        tracks = [track for speech in batch for track in speech.tracks]
        transcripts = iter(transcribe(model, tracks, self._language))
        return [_output(merged([next(transcripts) for _ in one.tracks]), one.unread) for one in batch]


def _languages_of(model: ModelRef) -> list[str]:
    tokens = (read_json(model, "generation_config.json") or {}).get("lang_to_id") or ["en"]
    return sorted(token.strip("<|>") for token in tokens)


def _output(transcript: "Transcript", unread: str | None) -> Output:
    segments = [
        Segment(text, start=round(start, 2), end=round(end, 2), confidence=round(confidence, 2))
        for start, end, text, confidence in transcript.phrases
    ]
    if transcript.failed:
        places = ", ".join(f"{start:.0f} to {end:.0f} s" for start, end in sorted(transcript.failed))
        looped = (
            f"The model only repeats itself at {places} into this stretch. Try a larger one with --model."
        )
        unread = f"{unread} {looped}" if unread else looped
    data = {"language": transcript.languages.most_common(1)[0][0]} if transcript.languages else {}
    return Output(segments, data=data, unread=unread)
