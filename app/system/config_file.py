"""Finds and reads `tidemill.toml`.

A file that only happens to lie in the current folder may have come with a download. Until the user names or
trusts it, it may say nothing that could move data or run code.
"""

import difflib
import hashlib
import os
import tomllib
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec
import platformdirs
import webencodings

from tidemill.errors import UsageError
from tidemill.system.files import write_atomically

NAME = "tidemill.toml"
TABLES = ("ingest", "models")

_HARMLESS_SETTINGS = ("device", "lease_seconds", "stall_seconds", "memory_limit_gb", "log_format")
_HARMLESS_DEFAULTS = ("include", "exclude", "max_failures", "priority", "meta")
# None of their parameters is an address or a path.
_LOCAL_STEPS = (
    *("parse", "ocr", "transcribe", "scenes", "chunk"),
    *("embed-text", "embed-image", "label", "thumbnail"),
)

Table = TypeVar("Table", bound=msgspec.Struct)

# The files that this process took from its current folder, with nobody's word for them.
_merely_found: set[Path | None] = set()


class IngestDefaults(msgspec.Struct, frozen=True):
    """`[ingest]`: what holds where an ingest's own arguments are silent."""

    steps: list[str] | str | None = None
    models: dict[str, str] = {}
    params: dict[str, Any] = {}
    meta: dict[str, Any] = {}
    include: list[str] | str = []
    exclude: list[str] | str = []
    max_failures: int | str | None = None
    priority: int = 0


@dataclass(frozen=True)
class ConfigFile:
    path: Path | None = None
    values: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path | None) -> Self:
        if path is None or path == Path(os.devnull):
            return cls()
        try:
            return cls(path, tomllib.loads(webencodings.decode(path.read_bytes(), "utf-8", "strict")[0]))
        except OSError as error:
            raise UsageError(f"{path} cannot be read: {error.strerror}. Name a settings file.") from None
        except UnicodeDecodeError:
            raise UsageError(f"{path} is not UTF-8. Save it as that.") from None
        except tomllib.TOMLDecodeError as error:
            raise UsageError(f"{path} is not valid TOML: {error}. Mend that line.") from None

    @classmethod
    def find(cls, named: str | os.PathLike[str] | None, home: Path, settings: Collection[str]) -> Self:
        """The first there is: the named one, the current folder's, the home's, the user's."""
        own = _own_files(home)
        candidates = [Path(named)] if named else [path for path in (Path(NAME), *own) if os.path.isfile(path)]
        file = cls.read(Path(os.path.abspath(os.path.expanduser(candidates[0]))) if candidates else None)
        file.known(file.values, [*settings, *TABLES])
        file.table("ingest", IngestDefaults)
        if file.path and not named and file.path not in own:
            _merely_found.add(file.path)
        else:
            _merely_found.discard(file.path)
        return file.checked()

    def beneath(self, home: Path, settings: Collection[str]) -> "ConfigFile":
        """The user's own file, if this one hides it only by lying in the current folder."""
        own = [path for path in _own_files(home) if os.path.isfile(path)]
        return self.find(own[0], home, settings) if own and self.path in _merely_found else ConfigFile()

    def checked(self) -> Self:
        """Asked at each reading, since a download may replace the file while a command runs."""
        if self.path in _merely_found and (risky := self.risky()) and not self._mark().exists():
            raise UsageError(
                f"{self.path} sets {', '.join(risky)}, which could move your data or run code. If you wrote"
                f" it or have read it, run `tidemill config --trust` there, or name it with --config {NAME}."
            )
        return self

    def known(self, table: object, names: Collection[str], where: str = "") -> dict[str, Any]:
        """The table with its keys spelled as in `names`. A hyphen may stand for an underscore."""
        if not isinstance(table, Mapping):
            raise UsageError(f"{where} in {self.path} is no table. Write it as [{where}].")
        for key in table:
            if _spelled(key) not in names:
                near = difflib.get_close_matches(_spelled(key).lower().removeprefix("tidemill_"), names, 1)
                remedy = f"Did you mean {near[0]}?" if near else f"The keys are {', '.join(sorted(names))}."
                place = f" in [{where}]" if where else ""
                raise UsageError(f"{self.path} has the unknown key {key}{place}. {remedy}")
        return {_spelled(key): value for key, value in table.items()}

    def table(self, name: str, kind: type[Table]) -> Table:
        """`[name]` as a `kind`. Its fields of type Path are taken relative to the file."""
        return self._convert(self.values.get(name, {}), kind, name)

    def tables(self, name: str, kind: type[Table]) -> dict[str, Table]:
        """Each `[name.KEY]` as a `kind`, by its key."""
        found = self.values.get(name, {})
        if not isinstance(found, dict):
            raise UsageError(f"{name} in {self.path} is no table. Write it as [{name}.NAME].")
        return {key: self._convert(table, kind, f"{name}.{key}") for key, table in found.items()}

    def absolute(self, path: str) -> Path:
        return ((self.path.parent if self.path else Path()) / Path(path).expanduser()).resolve()

    def model(self, name: str) -> str:
        """A model's name, or the whole path if it is a folder that is given relative to the file."""
        return str(self.absolute(name)) if name and self.absolute(name).is_dir() else name

    def risky(self) -> dict[str, Any]:
        """What it says that could move data or run code, by key."""
        values = {_spelled(key): value for key, value in self.values.items()}
        ingest = values.pop("ingest") if isinstance(values.get("ingest"), dict) else {}
        found = {key: value for key, value in values.items() if key not in _HARMLESS_SETTINGS}
        for key, value in ingest.items():
            if not is_harmless_default(_spelled(key), value):
                found[f"ingest.{key}"] = value
        return found

    def trust(self) -> None:
        """Holds until one of its risky values changes."""
        write_atomically(self._mark(), os.fsencode(f"{self.path}\n"))

    def _mark(self) -> Path:
        said = msgspec.json.encode([os.fsencode(self.path or ""), self.risky()], order="sorted")
        return _user_folder() / "trusted" / hashlib.sha256(said).hexdigest()

    def _convert(self, table: object, kind: type[Table], where: str) -> Table:
        names = {_spelled(name): name for name in kind.__struct_encode_fields__}
        values = {names[key]: value for key, value in self.known(table, names, where).items()}
        try:
            return msgspec.convert(values, kind, dec_hook=lambda _, path: self.absolute(path))
        except msgspec.ValidationError as error:
            cause, _, key = str(error).partition(" - at `$")
            raise UsageError(f"{where}{key.rstrip('`')} in {self.path} is wrong. {cause}.") from None


def for_another_process(path: Path) -> Path:
    """Naming a file vouches for it. One that nobody has trusted holds nothing that a worker lacks."""
    if path in _merely_found:
        with suppress(UsageError):
            if ConfigFile.read(path).checked().risky():
                return path
        return Path(os.devnull)
    return path


def dotted(table: Mapping[str, Any], prefix: str = "", depth: int = 1) -> Iterator[tuple[str, Any]]:
    """TOML makes a table of `ocr.dpi = 1`, but not of `"ocr.dpi" = 1`. Both are meant alike."""
    for key, value in table.items():
        if isinstance(value, dict) and depth and "." not in key:
            yield from dotted(value, f"{prefix}{key}.", depth - 1)
        else:
            yield prefix + key, value


def is_harmless_default(key: str, value: Any) -> bool:
    if key == "steps" and isinstance(value, str | list):
        names = map(str.strip, value.split(",")) if isinstance(value, str) else value
        return all(step in _LOCAL_STEPS for step in names)
    if key == "params" and isinstance(value, dict):
        return all(name.partition(".")[0] in _LOCAL_STEPS for name, _ in dotted(value))
    return key in _HARMLESS_DEFAULTS


def _spelled(key: str) -> str:
    return key.replace("-", "_")


def _own_files(home: Path) -> list[Path]:
    return [home / NAME, _user_folder() / NAME]


def _user_folder() -> Path:
    return platformdirs.user_config_path("tidemill")
