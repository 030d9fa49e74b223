"""How soon a spoken word is shown, with whisper-tiny, and the server's memory over hours of sound.

    python -m benchmarks.live [--busy] [--hours N]

The speech is synthetic, so it needs the `speech` extra, and is sent as fast as it is spoken. With --busy, a
bulk job of recordings runs meanwhile.
"""

import argparse
import io
import os
import tempfile
import threading
import time
import wave
from itertools import pairwise
from pathlib import Path
from statistics import median

import numpy as np
import psutil

from benchmarks.interfaces import serving
from tidemill import Remote
from tidemill.datatypes.live_messages import LiveEvent
from tidemill.models.speaking import speak

_TINY = "openai/whisper-tiny"
_JOB = {"steps": ["transcribe"], "models": {"transcribe": _TINY}}
_RATE, _BYTES_A_SECOND, _CHUNK_BYTES = 22_050, 44_100, 4410
_AUDIBLE = 600
# Each with the pause that follows it. The last word of each is looked for.
_SPEECH = (
    ("Good morning, and thank you all for coming.", 0.8),
    ("The first thing to settle is the date of the open house.", 0),
    ("We had planned it for the spring, but the roof will not be ready before the summer.", 0),
    ("That gives us more time to find the money.", 0),
    ("The council has promised half of it, and we must raise the rest from the public.", 1.5),
    ("Are there any questions?", 2),
    ("Then let us turn to the water.", 0),
    ("The pond has to be cleared before the winter.", 2),
)


def _samples(text: str) -> bytes:
    with wave.open(io.BytesIO(speak(text))) as file:
        return file.readframes(file.getnframes())


def _delays(remote: Remote, sound: bytes, ends: list[float]) -> None:
    seen: list[tuple[float, LiveEvent]] = []
    with remote.live(rate=_RATE, **_JOB) as live:
        next(event for event in live if event.type == "listening")
        began = time.monotonic()
        watcher = threading.Thread(
            target=lambda: seen.extend((time.monotonic() - began, one) for one in live)
        )
        watcher.start()
        for at in range(0, len(sound), _CHUNK_BYTES):
            time.sleep(max(0, began + (at + _CHUNK_BYTES) / _BYTES_A_SECOND - time.monotonic()))
            live.send(sound[at : at + _CHUNK_BYTES])
    watcher.join()
    texts = [(when, event) for when, event in seen if event.text]
    waits = []
    for (sentence, _), end in zip(_SPEECH, ends, strict=True):
        word = sentence.split()[-1].strip(".?")
        shown = [when for when, one in texts if word in one.text.lower() and one.end > end - 1]
        waits += [shown[0] - end] if shown else []
    print(
        f"a sentence's last word is shown {median(waits):.2f} s after it is said, and {max(waits):.2f} s at "
        f"worst; target 2 s ({len(waits)} of {len(ends)} were heard right)"
    )
    # The sound that has waited longest is what came just after the text before.
    oldest = [
        when - earlier.end for (_, earlier), (when, one) in pairwise(texts) if earlier.type == "partial"
    ]
    print(f"within speech, any sound is in a text after {max(oldest):.2f} s at worst; target 2 s")


def _memory(remote: Remote, sound: bytes, hours: float) -> None:
    [server] = [one for one in psutil.Process().children() if "serve" in one.cmdline()]
    rounds, sizes = round(hours * 3600 * _BYTES_A_SECOND / len(sound)), []
    with remote.live(rate=_RATE, **_JOB) as live:
        for _ in range(rounds):
            live.send(sound)
            time.sleep(0.05)
            sizes.append(server.memory_info().rss >> 20)
    live.job.cancel()
    quarters = ", ".join(str(sizes[len(sizes) * n // 4 - 1]) for n in range(1, 5))
    print(f"the server's memory after each quarter of {hours:g} h of sound, sent at speed: {quarters} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--busy", action="store_true")
    parser.add_argument("--hours", type=float, default=2)
    asked = parser.parse_args()
    sound, ends = b"", []
    for sentence, pause in _SPEECH:
        sound += _samples(sentence)
        ends.append(np.flatnonzero(np.abs(np.frombuffer(sound, "<i2")) > _AUDIBLE)[-1] / _RATE)
        sound += bytes(2 * round(pause * _RATE))
    os.environ["TIDEMILL_ALLOWED_MODELS"] = _TINY
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        serving(Path(folder, "home")) as remote,
    ):
        bulk = None
        if asked.busy:
            with wave.open(str(long := Path(folder, "long.wav")), "wb") as file:
                file.setparams((1, 2, _RATE, 0, "NONE", ""))
                for number in range(400):
                    file.writeframes(sound + bytes(2 * number))
            bulk = remote.ingest(long, **_JOB)
        _delays(remote, sound, ends)
        if bulk:
            print(f"the bulk job was {'still running' if bulk.cancel() else 'over'} at the end")
        if asked.hours:
            _memory(remote, sound, asked.hours)


if __name__ == "__main__":
    main()
