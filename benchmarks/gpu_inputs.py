"""Generated files for the GPU's benchmark. Each is a function of its number, and no two are alike."""

import functools
import random
import textwrap
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

PDF_PAGES = 10
WORDS = (  # noqa: SIM905
    "the of and to in a is that for it with as was on be by at this from which or an have are not but water "
    "mill harbour tide stone wheel grain river morning market bridge letter window garden winter report "
    "number paper engine village country question measure distance machine evening history service value "
    "turns opens carries follows remains brings holds shows counts builds reaches begins early narrow heavy "
    "quiet simple common second northern careful empty bright several between against under before during"
).split()
_SPEECH = Path(__file__).parent.parent / "tests" / "fixtures" / "speech"
_RATE = 16_000


def photo(folder: Path, number: int) -> None:
    """500 by 375 pixels in about 50 kB, with detail at three scales."""
    chance = np.random.default_rng(number)
    size = (500, 375) if number % 4 else (375, 500)
    broad, finer = (
        Image.fromarray(chance.integers(0, 256, (cells, cells, 3), np.uint8)).resize(size)
        for cells in (5, 40)
    )
    grain = Image.fromarray(chance.integers(0, 256, size[::-1], np.uint8)).convert("RGB")
    Image.blend(Image.blend(broad, finer, 0.3), grain, 0.12).save(folder / f"{number:07}.jpg", quality=80)


def clip(folder: Path, number: int) -> None:
    """Two of the tests' spoken sentences, about 10 s in all, over faint noise."""
    import soundfile

    chance = np.random.default_rng(number)
    speech = np.concatenate([_sentences()[at] for at in chance.permutation(len(_sentences()))[:2]])
    noisy = speech * chance.uniform(0.5, 0.9) + chance.normal(0, 0.002, len(speech))
    soundfile.write(folder / f"{number:07}.wav", noisy, _RATE, "PCM_16")


def pdf(folder: Path, number: int) -> None:
    """Pages of about 2,500 characters."""
    from reportlab.pdfgen.canvas import Canvas

    chance = random.Random(number)
    canvas = Canvas(str(folder / f"{number:07}.pdf"))
    for _ in range(PDF_PAGES):
        text = canvas.beginText(72, 770)
        text.textLines(_lines(chance, 32))
        canvas.drawText(text)
        canvas.showPage()
    canvas.save()


def scan(folder: Path, number: int) -> None:
    """A4 at 150 dots to the inch, with 32 full lines."""
    page = Image.new("L", (1240, 1754), 245)
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(24)
    for row, line in enumerate(_lines(random.Random(number), 32)):
        draw.text((130, 140 + 46 * row), line, 20, font)
    page.save(folder / f"{number:07}.jpg", quality=85)


def _lines(chance: random.Random, count: int) -> list[str]:
    sentences = (
        " ".join(chance.choices(WORDS, k=chance.randint(8, 20))).capitalize() for _ in range(2 * count)
    )
    return textwrap.wrap(". ".join(sentences), 80)[:count]


@functools.cache
def _sentences() -> list[np.ndarray]:
    import soundfile
    import soxr

    sounds = (soundfile.read(_SPEECH / f"{name}.opus") for name in ("coat", "kitchen", "miller"))
    return [soxr.resample(samples, rate, _RATE) for samples, rate in sounds]
