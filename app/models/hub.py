"""Names a model exactly, and brings its files to this machine."""

import functools
import hashlib
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tidemill.datatypes.model_ref import ModelRef
from tidemill.errors import Outage, SetupError, UsageError
from tidemill.models.cache import cache_folder
from tidemill.system import activity
from tidemill.system.files import write_atomically
from tidemill.system.tracebacks import first_line

# Fixed here so that a default job needs no network to start, and means the same on every machine.
_DEFAULT_REVISIONS = {
    "HuggingFaceTB/SmolLM2-1.7B-Instruct": "31b70e2e869a7173562077fd711b654946d38674",
    "HuggingFaceTB/SmolLM2-360M-Instruct": "a10cc1512eabd3dde888204e902eca88bddb4951",
    "HuggingFaceTB/SmolVLM-256M-Instruct": "d039ab0d4b9311b617e8ffec1d06c8464364aeb3",
    "HuggingFaceTB/SmolVLM-500M-Instruct": "753c1752602b5e739af7a7fa6947a635051897a3",
    "dslim/bert-base-NER": "d1a3e8f13f8c3566299d95fcfc9a8d2382a9affc",
    "google/siglip-base-patch16-224": "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    "openai/whisper-base": "e37978b90ca9030d5170a5c07aadb050351a65bb",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
}
# Weights only as safetensors: the other formats are pickles, which can run code.
_FILES = ["*.json", "*.txt", "*.jinja", "*.model", "*.safetensors"]
_OTHER_RUNTIMES = ["onnx/*", "openvino/*"]


def pin(name: str) -> ModelRef:
    """Resolve a folder, an id or `id@revision`. The hub is asked once, and its answer stands."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        return ModelRef(str(folder.resolve()), _folder_revision(folder))
    if name.startswith(("/", ".", "~")):
        raise UsageError(f"The model folder {name} does not exist.")
    repository, _, wanted = name.partition("@")
    wanted = wanted or _DEFAULT_REVISIONS.get(repository, "")
    if re.fullmatch("[0-9a-f]{40}", wanted):
        return ModelRef(repository, wanted)
    return ModelRef(repository, _remembered(f"revision {name}", lambda: _hub_revision(repository, wanted)))


@functools.cache
def fetch(model: ModelRef) -> Path:
    """The folder with the model's files, downloaded if need be."""
    if model.is_local:
        if not Path(model.name).is_dir() or _folder_revision(Path(model.name)) != model.revision:
            raise SetupError(
                f"The model folder {model.name} is missing here, or differs from the one that the job was "
                "submitted with. Put the same files there, or run ingest again."
            )
        return Path(model.name)
    key = f"snapshot {model.name} {model.revision}"
    if not _has_weights(_remembered(key, lambda: _download(model))):
        _memo(key).unlink(missing_ok=True)
    return Path(_remembered(key, lambda: _download(model)))


def fetch_file(model: ModelRef, filename: str) -> Path:
    """One file of a repository that holds many models, downloaded if need be."""
    from huggingface_hub import hf_hub_download

    with _reaching_hub(f"{model.name}/{filename}"):
        return Path(hf_hub_download(model.name, filename, revision=model.revision))


def read_json(model: ModelRef, filename: str) -> Any:
    """One of the model's JSON files, or None if it has none by that name. Downloads no weights."""
    if model.is_local:
        path = Path(model.name, filename)
        return json.loads(path.read_bytes()) if path.exists() else None

    def download() -> str:
        from huggingface_hub import hf_hub_download
        from huggingface_hub.errors import RemoteEntryNotFoundError

        with _reaching_hub(model.name):
            try:
                return Path(hf_hub_download(model.name, filename, revision=model.revision)).read_text("utf-8")
            except RemoteEntryNotFoundError:
                return "null"

    return json.loads(_remembered(f"file {model.name} {model.revision} {filename}", download))


def _memo(key: str) -> Path:
    return cache_folder() / "answers" / hashlib.sha256(key.encode()).hexdigest()


def _remembered(key: str, find: Callable[[], str]) -> str:
    memo = _memo(key)
    if not memo.exists():
        write_atomically(memo, find().encode())
    return memo.read_text("utf-8")


def _folder_revision(folder: Path) -> str:
    files = sorted(
        path
        for path in folder.rglob("*")
        if path.is_file() and not any(name.startswith(".") for name in path.relative_to(folder).parts)
    )

    def digest() -> str:
        total = hashlib.sha256()
        for path in files:
            with path.open("rb") as file:
                total.update(bytes(path.relative_to(folder)) + hashlib.file_digest(file, "sha256").digest())
        return total.hexdigest()

    stamps = [(str(path), (stat := path.stat()).st_size, stat.st_ctime_ns) for path in files]
    return _remembered(f"folder {stamps}", digest)


def _hub_revision(repository: str, wanted: str) -> str:
    from huggingface_hub import model_info, try_to_load_from_cache

    with _reaching_hub(repository):
        downloaded = try_to_load_from_cache(repository, "config.json", revision=wanted or None)
        if isinstance(downloaded, str):
            return Path(downloaded).parent.name
        return str(model_info(repository, revision=wanted or None).sha)


def _has_weights(folder: str) -> bool:
    return any(Path(folder).rglob("*.safetensors"))


def _download(model: ModelRef) -> str:
    from huggingface_hub import list_repo_files, snapshot_download
    from huggingface_hub.utils.tqdm import tqdm

    with activity.loading(f"Downloading {model.name}") as reword, _reaching_hub(model.name):

        class Progress(tqdm):
            """Passes the hub's byte count on, since a worker has no terminal to draw on."""

            def __init__(self, *args: Any, **options: Any) -> None:
                self.counts_bytes, self.seen = options.get("unit") == "B", 0.0
                super().__init__(*args, **options | {"disable": True})  # type: ignore[no-untyped-call]

            def update(self, n: float | None = 1) -> None:
                self.seen += n or 0
                if self.counts_bytes and (self.total or 0) > 1e6:
                    reword(f"Downloading {model.name}: {self.seen / 1e6:,.0f} of {self.total / 1e6:,.0f} MB")

        download = functools.partial(
            snapshot_download,
            model.name,
            revision=model.revision,
            allow_patterns=_FILES,
            ignore_patterns=_OTHER_RUNTIMES,
            tqdm_class=Progress,
        )
        # When the hub cannot list the files, it gives what is here, which may be only the configuration.
        if not _has_weights(folder := download()):
            list_repo_files(model.name, revision=model.revision)
            folder = download()
        return folder


@contextmanager
def _reaching_hub(name: str) -> Iterator[None]:
    from huggingface_hub import constants

    constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        yield
    except Exception as error:
        raise _hub_fault(name, error) from error


def _hub_fault(name: str, error: Exception) -> SetupError:
    from huggingface_hub.errors import GatedRepoError, HfHubHTTPError

    opening = f"The model {name} cannot be downloaded"
    answer = error if isinstance(error, HfHubHTTPError) else error.__cause__
    if isinstance(answer, GatedRepoError):
        return SetupError(
            f"{opening}: it is gated. Accept its terms on its Hugging Face page, and set HF_TOKEN."
        )
    if isinstance(answer, HfHubHTTPError) and (
        (status := answer.response.status_code) == 429 or status >= 500
    ):
        return Outage(f"{opening} just now: the hub answers {status}.")
    return SetupError(
        f"{opening}: {first_line(error)}. "
        "Check its name and the network, or pass a local folder with --model."
    )
