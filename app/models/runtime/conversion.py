"""Converts a model for a runtime once, in a process of its own, so that no worker keeps torch in memory."""

import hashlib
import os
import pkgutil
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from tidemill.datatypes.model_ref import ModelRef
from tidemill.errors import SetupError
from tidemill.models.cache import cache_folder
from tidemill.models.hub import fetch
from tidemill.system import activity, lifeline
from tidemill.system.files import file_mode, flush_to_disk, make_folder, mend

# The cache goes by the name that a converter first had, so that moving one converts no model again.
_FIRST_NAMES = {
    "tidemill.models.chat.graph": "tidemill.models.chat_graph",
    "tidemill.models.vision.modules": "tidemill.models.image_modules",
    "tidemill.models.text.tagger_modules": "tidemill.models.tagging_modules",
    "tidemill.models.text.embedder_conversion": "tidemill.models.text_modules",
    "tidemill.models.whisper.conversion": "tidemill.models.whisper_conversion",
}


def converted(model: ModelRef, converter: str, version: int = 1) -> Path:
    """The folder that `converter` filled for `model`.

    `converter` is the `module:function` of a function that takes the model's folder and an empty one.
    Raise `version` when it would write something else.
    """
    module, _, function = converter.partition(":")
    named = f"{_FIRST_NAMES.get(module, module)}:{function}"
    key = hashlib.sha256(f"{model.revision} {named} {version}".encode()).hexdigest()[:16]
    target = cache_folder() / "models" / f"{Path(model.name).name}-{key}"
    if target.is_dir():
        return target
    source = fetch(model)
    return filled_once(target, model.name, lambda folder: _run(model, converter, source, folder))


def filled_once(target: Path, what: str, fill: Callable[[Path], None]) -> Path:
    """`target` appears only when it is whole. Other processes that want it wait meanwhile."""
    make_folder(target.parent)
    # One lock for all models, since two conversions at once would double the peak of memory.
    lock = FileLock(target.parent / "converting.lock", mode=file_mode(target.parent))
    with activity.loading(f"Converting {what}, once"), lock:
        if not target.is_dir():
            unfinished = target.parent / "unfinished"
            shutil.rmtree(unfinished, ignore_errors=True)
            make_folder(unfinished)
            fill(unfinished)
            mend(unfinished, ".*")
            for path in unfinished.rglob("*"):
                flush_to_disk(path)
            unfinished.rename(target)
    return target


def _run(model: ModelRef, converter: str, source: Path, target: Path) -> None:
    ours, theirs = os.pipe()[::-1]
    try:
        ended = subprocess.run(
            [sys.executable, "-P", "-m", __name__, converter, source, target],
            stdin=theirs,
            capture_output=True,
            env=os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"},
        )
    finally:
        os.close(ours)
        os.close(theirs)
    if ended.returncode:
        lines = ended.stderr.decode(errors="replace").strip().splitlines()
        cause = lines[-1] if lines else f"exit status {ended.returncode}"
        raise SetupError(f"The model {model.name} cannot be converted: {cause}. Choose another with --model.")


if __name__ == "__main__":
    lifeline.exit_when_closed(sys.stdin.fileno())
    pkgutil.resolve_name(sys.argv[1])(Path(sys.argv[2]), Path(sys.argv[3]))
