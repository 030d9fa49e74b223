"""The example package, installed as a user installs it, with its real model."""

import shutil
import subprocess
import sys
from pathlib import Path

from PIL import Image

EXAMPLE = Path(__file__).parents[2] / "examples/tidemill-pets"


def test_the_installed_example_runs_by_its_entry_point_and_agrees_with_torch(embedded, tmp_path):
    # A copy, since building leaves files beside the source.
    source, target = shutil.copytree(EXAMPLE, tmp_path / "source"), tmp_path / "installed"
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--quiet"]
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "--target", target, source], check=True)
    embedded.environment["PYTHONPATH"] += f":{target}"
    Image.effect_mandelbrot((300, 200), (-2, -1, 1, 1), 50).save(embedded.inbox / "a.png")
    embedded.write({"b.png": (EXAMPLE.parent / "files/sailing-boat.png").read_bytes(), "c.txt": "no picture"})

    summary = embedded.ingest(embedded.inbox, steps="pets")
    assert (summary["done"], summary["skipped"]) == (2, 1)
    quick = embedded.rows()
    embedded.set(device="torch-cpu")
    embedded.ingest(embedded.inbox, "--force", steps="pets")
    exact = embedded.rows()

    for name in ("a.png", "b.png"):
        for pet in ("dog", "cat"):
            assert 0 < exact[name]["pets"][pet] < 0.5
            assert 0.7 < quick[name]["pets"][pet] / exact[name]["pets"][pet] < 1.4
