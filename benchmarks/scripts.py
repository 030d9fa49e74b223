"""Scores OCR on scans of other scripts and languages, beside Tesseract when it is told the language.

    python -m benchmarks.scripts CORPUS [--pages 4] [--languages ru el]

The text is XQuAD's, from `CORPUS/retrieval`, or else Django's translated messages. It needs Debian's
fonts-noto-core, fonts-dejavu-core and fonts-nanum, and Tesseract with these languages. Even pages were used
for tuning, and odd ones held out.
"""

import argparse
import json
import os
import random
import re
import subprocess
import tempfile
import unicodedata
from collections import Counter
from importlib.metadata import distribution
from pathlib import Path
from statistics import mean

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

_FONTS = Path("/usr/share/fonts/truetype")
_EUROPEAN = ["NotoSerif-Regular", "DejaVuSans", "NotoSans-Regular", "DejaVuSerif"]
# Tesseract's name for each, and fonts that have its letters.
_LANGUAGES = {
    "ru": ("rus", _EUROPEAN),
    "el": ("ell", _EUROPEAN),
    "vi": ("vie", _EUROPEAN),
    "ar": ("ara", ["NotoNaskhArabic-Regular", "DejaVuSans", "NotoSansArabic-Regular"]),
    "hi": ("hin", ["NotoSansDevanagari-Regular", "NotoSerifDevanagari-Regular"]),
    "th": ("tha", ["NotoLoopedThai-Regular", "NotoSerifThai-Regular"]),
    "ko": ("kor", ["NanumGothic", "NanumMyeongjo"]),
    "he": ("heb", ["NotoSerifHebrew-Regular", "DejaVuSans", "NotoSansHebrew-Regular"]),
    "uk": ("ukr", _EUROPEAN),
    "tr": ("tur", _EUROPEAN),
    "cs": ("ces", _EUROPEAN),
    "is": ("isl", _EUROPEAN),
    "ro": ("ron", _EUROPEAN),
}
_WIDTH, _MARGIN = 1650, 140


def passages(corpus: Path, language: str) -> list[str]:
    if (xquad := corpus / "retrieval" / f"xquad-{language}.json").exists():
        found = [text for text in json.loads(xquad.read_bytes())["passages"].values() if len(text) < 1200]
        return random.Random(0).sample(found, len(found))
    catalogues = Path(str(distribution("django").locate_file("django"))).rglob(f"{language}/*/django.po")
    messages = (
        "".join(re.findall(r'"(.*)"', entry))
        for path in sorted(catalogues)
        for entry in re.findall(r'^msgstr ((?:".*"\n)+)', path.read_text("utf-8"), re.MULTILINE)
    )
    prose = sorted({text for text in messages if len(text) > 15 and not re.search(r"[%<{\\_]", text)})
    random.Random(0).shuffle(prose)
    return [" ".join(prose[at : at + 12]) for at in range(0, len(prose), 12)]


def scan(text: str, language: str, number: int, path: Path) -> str:
    """Write the text as a 200 dpi scan of 10 to 12 point type, and return as much as the font could show."""
    from fontTools.ttLib import TTFont

    chance, names = random.Random(number), _LANGUAGES.get(language, ("", _EUROPEAN))[1]
    file = next(_FONTS.rglob(f"{names[number // 2 % len(names)]}.ttf"))
    shown = TTFont(file).getBestCmap()
    text = " ".join("".join(one if ord(one) in shown else " " for one in text).split())
    font, lines = ImageFont.truetype(file, chance.choice([28, 31, 33])), [""]
    for word in re.findall(r"\S{1,30}(?![\u0e30-\u0e3a\u0e47-\u0e4e]) ?", text):
        if font.getlength(lines[-1] + word) > _WIDTH - 2 * _MARGIN:
            lines.append("")
        lines[-1] += word
    pitch, is_backwards = round((1.25, 1.55)[number // 2 % 2] * font.size), language in ("ar", "he")
    page = Image.new("L", (_WIDTH, 2 * _MARGIN + pitch * len(lines)), 245)
    for at, line in enumerate(lines):
        ImageDraw.Draw(page).text(
            (_WIDTH - _MARGIN if is_backwards else _MARGIN, _MARGIN + at * pitch),
            line.strip(),
            20,
            font,
            anchor="ra" if is_backwards else "la",
            direction="rtl" if is_backwards else "ltr",
        )
    page = page.rotate(chance.uniform(-1, 1), Image.BICUBIC, fillcolor=245)
    grain = np.random.default_rng(number).normal(0, 4, page.size[::-1])
    pixels = np.asarray(page.filter(ImageFilter.GaussianBlur(0.6))) + grain
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, quality=80)
    return "\n".join(lines)


def f1(expected: str, found: str) -> float:
    """Word F1, with vowel signs as part of their words. Thai has no spaces, so its letters are paired."""

    def words(text: str) -> Counter[str]:
        text = unicodedata.normalize("NFKC", text).lower()
        kept = "".join(one if unicodedata.category(one)[0] in "LMN" else " " for one in text)
        thai = re.findall("(?=([\u0e00-\u0e7f]{2}))", kept)
        return Counter(thai + re.sub("[\u0e00-\u0e7f]", " ", kept).split())

    wanted, got = words(expected), words(found)
    return 2 * (wanted & got).total() / (wanted.total() + got.total())


def by_tesseract(path: Path, language: str) -> str:
    command = ["tesseract", str(path), "-", "-l", _LANGUAGES[language][0]]
    one_thread = os.environ | {"OMP_THREAD_LIMIT": "1"}
    return subprocess.run(command, env=one_thread, capture_output=True, text=True, check=True).stdout


def main() -> None:
    from tidemill.testing import run_steps

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--pages", type=int, default=4, help="in each half")
    parser.add_argument("--languages", nargs="+", default=list(_LANGUAGES), choices=_LANGUAGES)
    arguments = parser.parse_args()
    print(
        "| language | tuning | Tesseract alone | held out | Tesseract alone | done |\n" + "| --- " * 6 + "|"
    )
    for language in arguments.languages:
        with tempfile.TemporaryDirectory() as folder:
            chosen = passages(arguments.corpus, language)[: 2 * arguments.pages]
            paths = [Path(folder, f"{number}.jpg") for number in range(len(chosen))]
            texts = [scan(text, language, number, paths[number]) for number, text in enumerate(chosen)]
            trials = run_steps(paths, ["ocr"])
            ours = [f1(text, trial.text) for text, trial in zip(texts, trials, strict=True)]
            alone = [f1(text, by_tesseract(path, language)) for text, path in zip(texts, paths, strict=True)]
        scores = " | ".join(f"{mean(one[half::2]):.3f}" for half in (0, 1) for one in (ours, alone))
        done = sum(trial.outcome.status == "done" for trial in trials)
        print(f"| {language} | {scores} | {done} of {len(trials)} |", flush=True)


if __name__ == "__main__":
    main()
