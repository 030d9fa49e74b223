"""Text to IPA, by eSpeak NG. It is GPL, and so comes only with the `speech` extra."""

import ctypes
import functools
import os
import re
import threading
import unicodedata

from tidemill.errors import SetupError, UsageError

# From speak_lib.h.
_OUTPUT_SYNCHRONOUS, _DONT_EXIT, _UTF8, _IPA = 2, 0x8000, 1, 2
# eSpeak drops the punctuation, from which a voice takes its pauses and its tune.
_CLAUSE = re.compile(r"(.+?)(?:([,;:!?.])[\"'”’)]*$|([,;:]) |$)")
_LANGUAGE_SWITCH = re.compile(r"\([^)]*\)")
# eSpeak names every emoji, and reads a price in the order written: "pound fifteen".
_EMOJI = re.compile("[\u2600-\u27bf\u2b50\ufe0f\U0001f000-\U0001faff]")
_PRICE = re.compile(r"([$£€¥]) ?(\d(?:[\d.,]*\d)?(?: (?:thousand|[mb]illion))?)(?!\w|[.,]\d)")
# It reads 10^-3 and 10⁻³ as "ten three".
_POWER = re.compile(r"(?<=\d)(?:\^([-−]?\d+)|(⁻?[⁰¹²³⁴-⁹]+))")

# The library keeps its state in globals.
_lock = threading.Lock()


@functools.cache
def espeak() -> ctypes.CDLL:
    try:
        import espeakng_loader
    except ImportError as error:
        raise SetupError(
            "Speech output needs eSpeak NG, which is GPL and so is not installed by default. "
            "Run `pip install 'tidemill[speech]'`."
        ) from error
    library = ctypes.CDLL(espeakng_loader.get_library_path())
    library.espeak_TextToPhonemes.restype = ctypes.c_char_p
    data = espeakng_loader.get_data_path()
    with _lock:
        if library.espeak_Initialize(_OUTPUT_SYNCHRONOUS, 0, os.fsencode(data), _DONT_EXIT) <= 0:
            raise SetupError(f"eSpeak NG cannot read its data in {data}. Install it under a shorter path.")
    return library


def phonemes(sentence: str, language: str) -> str:
    """One character for each symbol of a Piper voice, with the punctuation between clauses."""
    library, sentence = espeak(), _PRICE.sub(r"\2 \1", _EMOJI.sub(" ", sentence)).strip()
    if language.startswith("en"):
        sentence = _POWER.sub(_power_in_words, sentence)
    with _lock:
        if library.espeak_SetVoiceByName(language.encode()):
            raise UsageError(f"eSpeak NG has no language {language!r}. Choose another voice.")
        clauses = [_ipa(library, words) + (last or mark) for words, last, mark in _CLAUSE.findall(sentence)]
    spoken = " ".join(clauses)
    return unicodedata.normalize("NFD", spoken if spoken.endswith(tuple(",;:!?.")) else f"{spoken}.")


def _power_in_words(power: re.Match[str]) -> str:
    exponent = unicodedata.normalize("NFKC", power[1] or power[2])
    return f" to the power of {re.sub('[-−]', 'minus ', exponent)}"


def _ipa(library: ctypes.CDLL, words: str) -> str:
    text = ctypes.create_string_buffer(words.encode(errors="ignore"))
    rest, found = ctypes.c_void_p(ctypes.addressof(text)), []
    while rest.value:
        found.append((library.espeak_TextToPhonemes(ctypes.byref(rest), _UTF8, _IPA) or b"").decode())
    return _LANGUAGE_SWITCH.sub("", " ".join(found)).strip()
