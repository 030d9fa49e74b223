"""The version of a step that is not built in, and the code that this machine has seen under each version.

The code is kept in the cache and never in the store, so nothing that reaches the database is ever run.
"""

import functools
import hashlib
from contextlib import suppress
from pathlib import Path

import msgspec

from tidemill.errors import UsageError
from tidemill.models.cache import cache_folder
from tidemill.steps.base import AnyStep
from tidemill.steps.source_code import Code
from tidemill.system.files import write_atomically

_CODE, _ASSETS = "+code.", "+assets."


def version_of(step: type[AnyStep], code: Code) -> str:
    """A version that its own code sets stands alone. One that it inherits from another package does not."""
    is_set = any("version" in vars(base) and base.__module__ in code.modules for base in step.__mro__)
    return f"{step.version}{'' if is_set else _CODE + code.digest}{assets_mark(step, code)}"


def assets_mark(step: type[AnyStep], code: Code) -> str:
    if not step.assets:
        return ""
    holder = next(base for base in step.__mro__ if "assets" in vars(base))
    folder = Path(code.modules.get(holder.__module__, code.main).path or "").parent
    try:
        stamps = [(path := folder / name, path.stat().st_ctime_ns) for name in step.assets]
        return _ASSETS + hashlib.sha256(b"".join(_hash(*stamp) for stamp in stamps)).hexdigest()[:16]
    except OSError as error:
        raise UsageError(
            f"{error.filename} cannot be read: {error.strerror}. Check `assets` of {code.target}."
        ) from error


def code_digest(version: str) -> str | None:
    """None if the version was set by hand."""
    return without_assets(version).partition(_CODE)[2] or None


def without_assets(version: str) -> str:
    return version.partition(_ASSETS)[0]


def keep(name: str, version: str, code: Code) -> None:
    # Without it a worker still finds the step wherever it is installed.
    with suppress(OSError):
        if kept(name, version) != code:
            write_atomically(_path(name, version), msgspec.msgpack.encode(code))


def kept(name: str, version: str) -> Code | None:
    try:
        return msgspec.msgpack.decode(_path(name, version).read_bytes(), type=Code)
    except (OSError, msgspec.DecodeError):
        return None


def _path(name: str, version: str) -> Path:
    key = hashlib.sha256(f"{name} {version}".encode()).hexdigest()[:32]
    return cache_folder() / "steps" / key


@functools.lru_cache(256)
def _hash(path: Path, changed_at: int) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
