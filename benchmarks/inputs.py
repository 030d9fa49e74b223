"""Inputs that benchmarks make from the corpus."""

from itertools import cycle
from pathlib import Path
from typing import Any

from benchmarks.scores import truth

_SCAN_DPI = 200


def join_speech(corpus: Path, target: Path, seconds: float | None = None) -> str:
    """Write the speech clips end to end, with no pause added, and return the true text.

    With `seconds`, whole clips are repeated until the recording is at least that long.
    """
    import soundfile

    texts = truth(corpus / "speech")
    clips = corpus / "speech" / "files"
    rate = soundfile.info(clips / next(iter(texts))).samplerate
    said = []
    with soundfile.SoundFile(target, "w", rate, channels=1, subtype="PCM_16") as joined:
        for name in texts if seconds is None else cycle(texts):
            if seconds is not None and joined.frames >= seconds * rate:
                break
            samples, own_rate = soundfile.read(clips / name, dtype="int16")
            if own_rate != rate:
                raise ValueError(f"{name} is sampled at {own_rate} Hz, and the first clip at {rate} Hz.")
            joined.write(samples)
            said.append(texts[name])
    return " ".join(said)


def _worn(page: Any, seed: str) -> Any:
    """Up to a degree askew, a little grey, and with noise."""
    import numpy as np
    from PIL import Image

    chance = np.random.default_rng(list(seed.encode()))
    askew = page.convert("L").rotate(chance.uniform(-1, 1), Image.Resampling.BICUBIC, fillcolor=255)
    noisy = 0.94 * np.asarray(askew) + chance.normal(8, 6, askew.size[::-1])
    return Image.fromarray(noisy.clip(0, 255).astype(np.uint8))


def scan_pdfs(source: Path, target: Path, *, is_worn: bool = False) -> None:
    """Write each PDF of a folder again as a scanner would: a colour JPEG for each page, and no text."""
    import pypdfium2 as pdfium

    target.mkdir()
    for path in source.glob("*.pdf"):
        with pdfium.PdfDocument(path) as document:
            pages = [page.render(_SCAN_DPI / 72).to_pil() for page in document]
        first, *rest = (
            _worn(page, f"{path.name} {at}") if is_worn else page for at, page in enumerate(pages)
        )
        first.save(target / path.name, save_all=True, append_images=rest, resolution=_SCAN_DPI)
