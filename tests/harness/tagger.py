"""Stands in for the tagging model: it knows a few names."""

import re

from tidemill.models.text.tagger import Tagged

_KNOWN = {
    "PER": "Marie Curie|Mar1e Curie|Curie|Albert Einstein",
    "ORG": "Siemens AG|Siemens|Bayer",
    "LOC": "Z[üu]rich|Paris|Washington",
}


class KnownNames:
    def __init__(self):
        self.read = []

    def __call__(self, texts):
        self.read += texts
        return [
            sorted(
                Tagged(*found.span(), f"B-{tag}", 0.9)
                for tag, names in _KNOWN.items()
                for found in re.finditer(names, text)
            )
            for text in texts
        ]
