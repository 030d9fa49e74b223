"""The example step, and one in plain torch, beside the built-in that runs the same model on the same photos.

    python -m benchmarks.own_step CORPUS [ROUNDS]

Each run is a whole `ingest` into an empty home, with the model already converted. They take turns.
"""

import json
import os
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.measure import TIDEMILL, measure
from tidemill import Step

_EXAMPLE = Path(__file__).parents[1] / "examples" / "tidemill-pets"
_STEPS = {
    "built-in": ["--steps", "label", "--model", "label=timm/resnet18.a1_in1k"],
    "example": ["--steps", "tidemill_pets:FindPets"],
    "plain torch": ["--steps", "benchmarks.own_step:PlainTorch"],
}


class PlainTorch(Step):
    reads = "pixels"
    image_size = (224, 224)
    default_model = "timm/resnet18.a1_in1k"

    def load(self, device: Any) -> Any:
        import timm

        return timm.create_model(f"local-dir:{self.model_folder}", pretrained=True).eval()

    def infer(self, model: Any, batch: Any) -> Any:
        import numpy as np
        import torch

        mean, std = (torch.tensor(model.pretrained_cfg[key]) for key in ("mean", "std"))
        pixels = (torch.from_numpy(np.stack(batch)) / 255 - mean) / std
        with torch.inference_mode():
            return model(pixels.permute(0, 3, 1, 2)).argmax(1).tolist()


def _ingest(source: Path, steps: list[str]) -> tuple[float, int]:
    path = os.pathsep.join(filter(None, (str(_EXAMPLE), os.environ.get("PYTHONPATH"))))
    with tempfile.TemporaryDirectory() as home:
        measured = measure(
            [*TIDEMILL, "ingest", source, *steps, "--json"], {"TIDEMILL_HOME": home, "PYTHONPATH": path}
        )
    return measured.seconds, json.loads(measured.output)["done"]


def main(corpus: str, rounds: str = "5") -> None:
    photos = Path(corpus, "photos", "files")
    for steps in _STEPS.values():
        _ingest(next(photos.iterdir()), steps)
    runs = [{name: _ingest(photos, steps) for name, steps in _STEPS.items()} for _ in range(int(rounds))]
    medians = {name: median(run[name][0] for run in runs) for name in _STEPS}
    for name, seconds in medians.items():
        each = ", ".join(f"{run[name][0]:.2f}" for run in runs)
        print(f"{name}: {runs[0][name][1]:,} photos in {seconds:.2f} s (median of {each})")
    print(
        f"the example takes {medians['example'] / medians['built-in']:.2f} times as long; target 1.10 or less"
    )
    print(f"plain torch takes {medians['plain torch'] / medians['built-in']:.2f} times as long")


if __name__ == "__main__":
    main(*sys.argv[1:])
