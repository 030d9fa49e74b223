"""Draws speed.svg from the table of rivals in docs/reference/performance.md: `python -m benchmarks.chart`."""

import re
from pathlib import Path

_DOCS = Path(__file__).parents[1] / "docs/reference"
_ROW = re.compile(r"^\| (\w+) \| ([^|]+) \| [\d.]+ s \| ([\d.]+)×", re.MULTILINE)
_TITLES = {
    "receipts": "OCR of receipts",
    "pages": "OCR of book pages",
    "speech": "Short speech clips",
    "hour": "An hour of speech",
    "pdfs": "PDFs, parsed and embedded",
    "labels": "Photo labels",
    "vectors": "Photo vectors",
}
_HEADING = "Times as fast as the closest rival with the same model, on two cores"
_LEFT, _WIDTH, _STEP = 200, 330, 28


def main() -> None:
    closest: dict[str, tuple[float, str]] = {}
    for work, rival, ratio in _ROW.findall((_DOCS / "performance.md").read_text()):
        # It runs another model.
        if rival == "Tesseract":
            continue
        closest[work] = min(closest.get(work, (float("inf"), "")), (float(ratio), rival))
    scale = _WIDTH / max(ratio for ratio, _ in closest.values())
    bottom = 40 + _STEP * len(closest)
    marks = [f'<text x="12" y="22" font-weight="600">{_HEADING}</text>']
    for at, (work, (ratio, rival)) in enumerate(closest.items()):
        top = 40 + at * _STEP
        marks += [
            f'<text x="{_LEFT - 10}" y="{top + 14}" text-anchor="end">{_TITLES[work]}</text>',
            f'<rect x="{_LEFT}" y="{top}" width="{ratio * scale:.0f}" height="19" rx="2" fill="#16707a"/>',
            f'<text x="{_LEFT + ratio * scale + 8:.0f}" y="{top + 14}">{ratio}× {rival}</text>',
        ]
    even = _LEFT + scale
    marks += [
        f'<path d="M{even:.0f} 36V{bottom}" stroke="#c9821b" stroke-dasharray="3 3"/>',
        f'<text x="{even:.0f}" y="{bottom + 14}" text-anchor="middle">the rival</text>',
    ]
    (_DOCS / "speed.svg").write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="790" height="{bottom + 24}" fill="#1c2b2d" '
        'font-family="system-ui, sans-serif" font-size="13">\n'
        '<rect width="100%" height="100%" fill="#fff"/>\n' + "\n".join(marks) + "\n</svg>\n"
    )


if __name__ == "__main__":
    main()
