"""How quickly `tidemill serve` answers questions, alone and while a bulk job fills the queue.

    PYTHONPATH=tests python -m benchmarks.ask [ROUNDS]

Each figure is the median and the worst of ROUNDS questions over HTTP. Unless it is cached, every question
is new and comes with a file that is new. A model's own time is its first token for the same prompt, called
directly in this process on the idle machine. The bulk job embeds texts, which keeps every core busy.
"""

import io
import itertools
import json
import os
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import urllib3
from PIL import Image, ImageFilter

from harness.chat_server import ChatServer, images_of
from harness.service import serve
from harness.site import Site
from tidemill import Remote
from tidemill.generation.messages import Message, Picture, Prompt
from tidemill.generation.router import Router
from tidemill.generation.selection import Task
from tidemill.models.runtime.devices import Device
from tidemill.settings import Settings
from tidemill.system.hardware import core_count

_TEXT_MODEL, _VISION_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct", "smolvlm-256m"
_BULK_FILES = 2000
_SERVER_SECONDS = 0.1
_numbers = itertools.count(1000)

File = tuple[str, bytes]


class Timed(NamedTuple):
    """In milliseconds."""

    first_event: float
    first_token: float
    done: float
    reply: dict[str, Any]


def _note() -> File:
    return (
        "note.txt",
        f"Harbour dues for berth {next(_numbers)} are forty pounds, paid in March. ".encode() * 4,
    )


def _photo(size: tuple[int, int] = (512, 384)) -> File:
    small = Image.frombytes("RGB", (size[0] // 8, size[1] // 8), os.urandom(3 * size[0] * size[1] // 64))
    small.filter(ImageFilter.BLUR).resize(size).save(saved := io.BytesIO(), "JPEG", quality=90)
    return f"{next(_numbers)}.jpg", saved.getvalue()


def _question() -> str:
    return f"What does this say about berth {next(_numbers)}?"


def _ask(url: str, files: Sequence[File], **asked: Any) -> Timed:
    asked = {"question": _question(), "max_tokens": 8} | asked
    body, kind = urllib3.encode_multipart_formdata(
        [("ask", json.dumps(asked)), *(("files", one) for one in files)]
    )
    started, times, received = time.perf_counter(), {}, b""
    response = urllib3.request(
        "POST",
        f"{url}/api/v1/ask",
        body=body,
        headers={"Content-Type": kind},
        preload_content=False,
        timeout=300,
    )
    for chunk in response.stream():
        received += chunk
        for name in (b"status", b"delta", b"done"):
            if b"event: " + name in received:
                times.setdefault(name, 1000 * (time.perf_counter() - started))
    if len(times) < 3 or (reply := json.loads(received.rpartition(b"data: ")[2]))["left_out"]:
        sys.exit(f"A question failed: {received.decode()}")
    return Timed(*times.values(), reply)


def _prompt_of(body: dict[str, Any]) -> Prompt:
    """What the staged server was sent."""
    pictures = [Picture(data, "image/jpeg", *Image.open(io.BytesIO(data)).size) for data in images_of(body)]
    messages = [
        Message(one["role"], (one["content"],))
        if isinstance(one["content"], str)
        else Message(one["role"], tuple(part.get("text") or pictures.pop(0) for part in one["content"]))
        for one in body["messages"]
    ]
    return Prompt(tuple(messages), body["max_tokens"])


def _own_time(router: Router, model: str, prompts: Sequence[Prompt]) -> float:
    writer, taken = router.writer(Task("ask"), model), []
    for prompt in prompts:
        started, stream = time.perf_counter(), writer.stream(prompt)
        next(stream)
        taken.append(1000 * (time.perf_counter() - started))
        list(stream)
    return statistics.median(taken[1:])


def _report(what: str, values: Sequence[float], target: float) -> None:
    print(f"  {what:<58} {statistics.median(values):6.0f} ms, worst {max(values):5.0f}  (target {target:g})")


def _workers_seconds(pid: int) -> float:
    """Of the processor, by all that the server has started but its helpers."""
    family = psutil.Process(pid).children(recursive=True)
    return sum(sum(one.cpu_times()[:2]) for one in family if "child_process" not in str(one.cmdline()))


def _first_tokens(
    url: str, pid: int, cases: dict[str, Callable[[], File]], own: dict[str, float], rounds: int
) -> None:
    for model, make in cases.items():
        used, started = _workers_seconds(pid), time.perf_counter()
        timed = [_ask(url, [make()], model=model) for _ in range(rounds)]
        cores = (_workers_seconds(pid) - used) / (time.perf_counter() - started)
        name = model.rpartition("/")[2]
        _report(f"{name}: first event", [one.first_event for one in timed], 100)
        _report(
            f"{name}: first token, past its own {own[model]:.0f} ms",
            [one.first_token - own[model] for one in timed],
            150,
        )
        print(f"  {name}: the workers had {cores:.2f} cores meanwhile")
    files = [_note(), _photo()]
    _, *again = [_ask(url, files, question="What is this?", model="staged") for _ in range(4 * rounds)]
    assert all(one.reply["cached"] for one in again)
    _report("a cached answer, whole, with its two files sent again", [one.done for one in again], 20)


def _eight_images(url: str, server: ChatServer) -> None:
    for what, fusion, seconds in (
        ("1 s for each call, fusion as chosen", "auto", lambda _: 1),
        ("1 s for each image, late fusion", "late", lambda body: len(images_of(body))),
        ("1 s for each call, late fusion, whose merge is a 9th", "late", lambda _: 1),
    ):
        server.seconds, server.reply = 0, lambda body, seconds=seconds: time.sleep(seconds(body)) or "Fine."
        photos = [[_photo((1600, 1200)) for _ in range(8)] for _ in range(2)]
        timed = [_ask(url, files, model="staged", fusion=fusion) for files in photos]
        _report(what, [one.done for one in timed], 1500)
    server.seconds, server.reply = _SERVER_SECONDS, "Fine."


def _measure(site: Site, server: ChatServer, rounds: int) -> None:
    server.register(site.home, inputs=["text", "image"], context=32768)
    site.set(rate_limit=1e6, allowed_models=f"{_TEXT_MODEL},{_VISION_MODEL}")
    process, api = serve(site)
    url = api.url
    cases: dict[str, Callable[[], File]] = {"staged": _note, _TEXT_MODEL: _note, _VISION_MODEL: _photo}
    router, own = Router(Settings.load(home=str(site.home)), Device(threads=core_count())), {}
    for model, make in cases.items():
        _ask(url, [make()], model=model)
        for _ in range(rounds + 1):
            _ask(url, [make()], model="staged")
        own[model] = _own_time(router, model, list(map(_prompt_of, server.requests[-rounds - 1 :])))
    print(f"Alone, at a load average of {os.getloadavg()[0]:.1f}:")
    _first_tokens(url, process.pid, cases, own, rounds)
    print("8 images of 2 megapixels, against a server that takes:")
    _eight_images(url, server)

    texts = [" ".join(f"Sack {at} of lot {lot} came in." for at in range(200)) for lot in range(_BULK_FILES)]
    with Remote(url) as remote:
        job = remote.ingest(site.write(texts), steps=["parse", "embed-text"])
        site.until(lambda: job.progress().done)
        print("While a bulk job fills the queue:")
        _first_tokens(url, process.pid, cases, own, rounds)
        after = job.progress()
        print(f"  the job still had {after.total - after.ended:,} of its {after.total:,} items to do")
        job.cancel()


def main(rounds: str = "7") -> None:
    # So that a run that is ended still ends its server.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as folder, ChatServer("Fine.", _SERVER_SECONDS) as server:
        site = Site(Path(folder))
        try:
            _measure(site, server, int(rounds))
        finally:
            site.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
