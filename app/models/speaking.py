"""Text to speech, with a Piper voice."""

import functools
import io
import re
import wave
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
import numpy as np

from tidemill.errors import InputError, UsageError
from tidemill.media.text.speech import sentences, sentences_as_written
from tidemill.models.hub import fetch_file, pin
from tidemill.models.phonemes import espeak, phonemes
from tidemill.models.runtime.compiled import Network
from tidemill.models.runtime.devices import Device
from tidemill.models.runtime.openvino import openvino

# Trained from scratch on recordings in the public domain. Many others are for non-commercial use only.
DEFAULT_VOICE = "en_US-ljspeech-medium"

_REPOSITORY = "rhasspy/piper-voices"
_NAME = re.compile(r"(([a-z]{2,3})_[A-Z]{2})-(\w{1,60})-(x_low|low|medium|high)")
_PAUSE_SECONDS = 0.25
_LAST_LATIN = "\u024f"
_PEAK = 0.9 * 2**15


def speak(text: str, voice: str = DEFAULT_VOICE) -> bytes:
    """A WAV file of `text`, which may be Markdown. `voice` is a Piper voice's name or its .onnx file."""
    if not (said := sentences(text)):
        raise InputError("empty", "There are no words to read aloud, and code is not read. Ask for prose.")
    letters = [*filter(str.isalpha, "".join(said))]
    # It would say "Chinese letter" for each.
    if voice.startswith("en_") and 2 * sum(one > _LAST_LATIN for one in letters) > len(letters):
        raise InputError(
            "unsupported", f"The voice {voice} cannot read this script. Name a voice of the text's language."
        )
    return _speaker(voice).wav(said)


def speak_sentences(pieces: Iterable[str], voice: str = DEFAULT_VOICE) -> Iterator[tuple[str, bytes]]:
    """For a text that is still being written: each sentence with its WAV file."""
    speaker = _speaker(voice)
    for sentence in sentences_as_written(pieces):
        yield sentence, speaker.wav([sentence])


def is_voice_name(voice: str) -> bool:
    return bool(_NAME.fullmatch(voice))


def require_speech(voice: str = DEFAULT_VOICE) -> None:
    """Raises what `speak` would for a missing extra or a mistyped voice. It downloads nothing."""
    espeak()
    if not (is_voice_name(voice) or all(path.is_file() for path in _own_files(voice))):
        raise UsageError(
            f"{voice} is not a Piper voice. Give a name such as {DEFAULT_VOICE}, "
            "or an .onnx file with its .onnx.json beside it."
        )


class _Audio(msgspec.Struct):
    sample_rate: int


class _Espeak(msgspec.Struct):
    voice: str


class _Inference(msgspec.Struct):
    noise_scale: float = 0.667
    length_scale: float = 1
    noise_w: float = 0.8


class _Config(msgspec.Struct):
    audio: _Audio
    espeak: _Espeak
    phoneme_id_map: dict[str, list[int]]
    inference: _Inference = msgspec.field(default_factory=_Inference)
    num_speakers: int = 1
    phoneme_type: str = "espeak"


class _Speaker:
    def __init__(self, network: Path, config: _Config) -> None:
        self._config = config
        frontend = openvino().frontend.FrontEndManager().load_by_framework("onnx")
        model = frontend.convert(frontend.load(str(network)))
        self._network = Network(model, Device(), INFERENCE_PRECISION_HINT="f32")

    def wav(self, said: Iterable[str]) -> bytes:
        rate, file = self._config.audio.sample_rate, io.BytesIO()
        pause = bytes(2 * round(rate * _PAUSE_SECONDS))
        with wave.open(file, "wb") as writer:
            writer.setparams((1, 2, rate, 0, "NONE", ""))
            for sentence in said:
                writer.writeframes(self._samples(sentence) + pause)
        return file.getvalue()

    def _samples(self, sentence: str) -> bytes:
        config, known = self._config, self._config.phoneme_id_map
        symbols = [symbol for symbol in phonemes(sentence, config.espeak.voice) if symbol in known]
        ids = [id for symbol in ("^", *symbols) for id in known[symbol] + known["_"]] + known["$"]
        scales = np.array(msgspec.structs.astuple(config.inference), np.float32)
        first_speaker = [np.array([0])] if config.num_speakers > 1 else []
        sound = self._network(np.array([ids]), np.array([len(ids)]), scales, *first_speaker)[0].ravel()
        return bytes((sound * (_PEAK / max(np.abs(sound).max(), 0.1))).astype("<i2").tobytes())


@functools.lru_cache(2)
def _speaker(voice: str) -> _Speaker:
    require_speech(voice)
    network, described = _downloaded(voice) if is_voice_name(voice) else _own_files(voice)
    try:
        config = msgspec.json.decode(described.read_text("utf-8-sig"), type=_Config)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise UsageError(f"{described} does not describe a Piper voice: {error}.") from error
    if config.phoneme_type != "espeak":
        raise UsageError(f"The voice {voice} does not read eSpeak's phonemes. Choose another.")
    return _Speaker(network, config)


def _own_files(voice: str) -> tuple[Path, Path]:
    return Path(voice).expanduser(), Path(f"{voice}.json").expanduser()


def _downloaded(voice: str) -> tuple[Path, Path]:
    name, voices = _NAME.sub(r"\2/\1/\3/\4/\g<0>.onnx", voice), pin(_REPOSITORY)
    return fetch_file(voices, name), fetch_file(voices, f"{name}.json")
