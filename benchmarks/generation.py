"""How long a photo takes to prepare, how well calls to a server overlap, and how fast a local model writes.

    PYTHONPATH=tests python -m benchmarks.generation [MODEL...]

A MODEL is as `--model` takes it. The first run of one also converts it.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from harness.chat_server import ChatServer
from tidemill.datatypes.media_info import WHOLE, MediaInfo
from tidemill.generation.image_inputs import fitted, picture_of
from tidemill.generation.messages import Prompt
from tidemill.generation.router import Router
from tidemill.generation.selection import Task
from tidemill.generation.writer import Writer
from tidemill.models.runtime.devices import Device
from tidemill.pipeline.execution.shared_limits import SharedLimiter
from tidemill.settings import Settings
from tidemill.store.store import Store
from tidemill.system.hardware import core_count

_CAMERA = 4032, 3024
_JPEG = MediaInfo("image", "jpeg")


def seconds(action: Callable[[], object], runs: int = 1) -> float:
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def photographed(scene: Image.Image, path: Path) -> Path:
    """With a sensor's noise, which gives it the size of a camera's file."""
    grain = np.random.default_rng(0).normal(0, 4, (*_CAMERA[::-1], 1)).astype(np.int16)
    Image.fromarray((np.asarray(scene) + grain).clip(0, 255).astype(np.uint8)).save(path, quality=92)
    return path


def landscape(size: tuple[int, int]) -> Image.Image:
    colours = np.random.default_rng(0).integers(0, 256, (60, 80, 3), np.uint8)
    return Image.fromarray(colours).resize(size, Image.Resampling.BICUBIC)


def page() -> Image.Image:
    paper = Image.new("RGB", _CAMERA, (228, 224, 212))
    for top in range(100, 2900, 90):
        ImageDraw.Draw(paper).text((150, top), "The mill turns with the tide. " * 6, "black", font_size=48)
    return paper


def with_a_server(home: Path) -> None:
    with ChatServer(seconds=1) as server:
        server.register(home, inputs=["text", "image"])
        store = Store(Settings.load(home=home))
        model = Router(store.settings, limiter=SharedLimiter(store)).writer(Task("benchmark"))
        for what, scene in (("photo", landscape(_CAMERA)), ("photo of a page", page())):
            path = photographed(scene, home / "photo.jpg")
            picture = picture_of(path, _JPEG, WHOLE, model.model)
            took = seconds(lambda path=path: picture_of(path, _JPEG, WHOLE, model.model), 9)
            print(
                f"A 12-megapixel {what} of {path.stat().st_size / 1e6:.1f} MB becomes {picture.width} × "
                f"{picture.height} and {len(picture.data) // 1000} KB in {1000 * took:.0f} ms (target 150)"
            )
        took = seconds(lambda: model.complete_all([Prompt.of(picture, "What is it?")] * 8))
        print(f"8 prepared images against a server that takes 1 s each: {took:.2f} s (target 1.5)")
        store.close()


def locally(model: Writer) -> None:
    def rate(prompts: list[Prompt], counted: str) -> float:
        started = time.perf_counter()
        tokens = sum(getattr(answer.usage, counted) for answer in model.complete_all(prompts))
        return float(tokens / (time.perf_counter() - started))

    loading = seconds(model.warm)
    story = Prompt.of("Tell a long story.", max_tokens=64)
    long = Prompt.of("The mill turns with the tide. " * 70, max_tokens=1)
    reading = rate([long], "input_tokens")
    alone, together = (rate([story] * count, "output_tokens") for count in (1, 8))
    print(
        f"{model.name}: loads in {loading:.1f} s; reads {reading:.0f} tokens/s; writes "
        f"{alone:.1f} alone and {together:.1f} in a batch of 8"
    )
    if model.model.sees:
        for size in ((512, 384), (1024, 768)):
            prompt = Prompt.of(fitted(landscape(size), model.model), "What is it?", max_tokens=1)
            print(
                f"  reads an image of {size[0]} px in {seconds(lambda one=prompt: model.complete(one)):.1f} s"
            )


def main(*names: str) -> None:
    with tempfile.TemporaryDirectory() as home:
        with_a_server(Path(home))
    settings = Settings.load()
    device = Device("cpu" if settings.device == "auto" else settings.device, core_count())
    for name in names:
        locally(Router(settings, device).writer(Task("benchmark"), name))


if __name__ == "__main__":
    main(*sys.argv[1:])
