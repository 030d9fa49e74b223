"""Steps that stand in for a model. A text's first word can ask one to misbehave."""

import hashlib
import os
import signal
import time
from pathlib import Path

import msgspec

from tidemill.errors import SetupError
from tidemill.steps.base import Artifact, Output, Segment, Step
from tidemill.system import activity

ECHO = "harness.steps:Echo"
OTHER = "harness.steps:Other"


def note(ledger, lines):
    """Tests read these files to learn what really ran."""
    with Path(os.environ["TEST_DESK"], ledger).open("a") as file:
        file.write("".join(f"{line}\n" for line in lines))


def read(ledger):
    path = Path(os.environ["TEST_DESK"], ledger)
    return path.read_text().splitlines() if path.exists() else []


def is_set(flag):
    return Path(os.environ["TEST_DESK"], flag).exists()


def echo(text):
    return f"{text.upper()} {hashlib.sha256(text.encode()).hexdigest()[:8]}"


def misbehave(text, stage):
    order = text.partition(" ")[0].removeprefix(f"{stage}:") if not is_set("mended") else ""
    if order == "crash":
        os.kill(os.getpid(), signal.SIGSEGV)
    elif order == "hang":
        time.sleep(3600)
    elif order == "bloat":
        hoard = []
        while True:
            # It shows progress, so that only its size can stop it.
            hoard += [b"x" * (16 << 20)] if len(hoard) < 64 else []
            activity.tick()
            time.sleep(0.001)
    elif order == "raise":
        raise ZeroDivisionError("on request")
    elif order == "oom":
        raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
    elif order == "block":
        block()


def block():
    note("blocked", [os.getpid()])
    while not is_set("go"):
        time.sleep(0.01)


class EchoParams(msgspec.Struct, frozen=True):
    # For each input.
    seconds: float = 0
    # More inputs than this at once run out of memory.
    fits: int = 1000
    artifact: bool = False


class Echo(Step):
    """Reads a text file without its outer white space, and gives `echo` of it."""

    version = os.environ.get("TEST_STEP_VERSION", "1")
    kinds = frozenset({"document"})
    gives_text = True
    batch_work = 25
    Params = EchoParams

    def prepare(self, input, file):
        text = file.path.read_text().strip()
        misbehave(text, "prepare")
        return text

    def load(self, device):
        if is_set("no-model"):
            raise SetupError("The model cannot be downloaded.")
        note("loads", [f"{device.name} {os.environ.get('CUDA_VISIBLE_DEVICES')}"])
        return echo

    def infer(self, model, batch):
        if len(batch) > self.params.fits:
            raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
        for text in batch:
            misbehave(text, "infer")
        if is_set("block-after") and len(read("inferred")) >= int(read("block-after")[0]):
            block()
        time.sleep(self.params.seconds * len(batch))
        note("inferred", batch)
        return [
            Output(
                [Segment(model(text))],
                artifact=Artifact(text.encode(), "txt") if self.params.artifact else None,
            )
            for text in batch
        ]


class Other(Echo):
    pass


class Wide(Echo):
    """In batches as large as a GPU is given."""

    batch_work = 1000


class Plain(Step):
    """Has no model."""

    version = "1"
    kinds = frozenset({"document"})
    gives_text = True

    def prepare(self, input, file):
        misbehave(text := file.path.read_text(), "prepare")
        return Output([Segment(text)])
