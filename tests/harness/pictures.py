"""OCR with its model replaced: the text is a hash of the pixels, and its box is the right half."""

import hashlib

from harness.steps import is_set, note
from tidemill.steps.base import Output, Segment
from tidemill.steps.builtin.ocr import Ocr

GLANCE = "harness.pictures:Glance"


class Glance(Ocr):
    default_model = None
    batch_work = 4

    def load(self, device):
        return None

    def infer(self, model, batch):
        if is_set("fail-wide") and any(scan.width >= 400 for scan in batch):
            raise ZeroDivisionError("on request")
        texts = [hashlib.sha256(scan.pixels.tobytes()).hexdigest()[:12] for scan in batch]
        note("inferred", texts)
        return [
            Output(
                [Segment(text, box=(scan.width // 2, 0, scan.width, scan.height))],
                data={"width": scan.width, "height": scan.height},
            )
            for text, scan in zip(texts, batch, strict=True)
        ]
