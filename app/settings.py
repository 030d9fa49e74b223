"""Every setting. Each is read from the variable `TIDEMILL_<NAME>`, or else from `tidemill.toml`."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import msgspec
import platformdirs

from tidemill.errors import UsageError
from tidemill.system.config_file import TABLES, ConfigFile, for_another_process

DATABASE_FILE = "tidemill.db"

_PREFIX = "TIDEMILL_"
_SQLITE = "sqlite:///"
Positive = Annotated[float, msgspec.Meta(gt=0)]


def _default_home() -> Path:
    return platformdirs.user_data_path("tidemill")


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    # The settings file in force. The null device stands for none, so that another process looks for none.
    config: Path = Path(os.devnull)
    home: Path = msgspec.field(default_factory=_default_home)
    # Apart from the home, so that every home shares one set of converted models.
    cache: Path = msgspec.field(default_factory=lambda: platformdirs.user_cache_path("tidemill"))
    database_url: str = ""
    broker_url: str = ""
    storage_url: str = ""
    # Folders that every worker sees under the same path, separated as in PATH.
    shared_folders: str = ""
    own_workers: bool = True
    device: str = "auto"
    lease_seconds: Positive = 30
    stall_seconds: Positive = 300
    memory_limit_gb: Positive | None = None
    # For `serve`. The lists have commas between their entries.
    allowed_hosts: str = ""
    allowed_addresses: str = ""
    allowed_sources: str = ""
    allowed_models: str = ""
    upload_limit_gb: Annotated[float, msgspec.Meta(gt=0, le=64)] = 8
    # Requests that need inference, for each key and minute.
    rate_limit: Positive = 600
    hot_cache_url: str = ""
    # For a client of a server.
    server_url: str = ""
    api_key: str = ""
    log_format: Literal["text", "json"] = "text"

    @classmethod
    def load(cls, **given: Any) -> Self:
        """Arguments that are not None overrule the environment, which overrules the file."""
        values = {name: os.environ.get(_PREFIX + name.upper()) for name in cls.__struct_fields__}
        values |= {name: value for name, value in given.items() if value is not None}
        values = {name: value for name, value in values.items() if value not in (None, "")}
        if "://" in str(values.get("home")):
            raise UsageError(
                "A home is a folder, not a URL. For a server, use Remote(URL) or TIDEMILL_SERVER_URL. "
                "For a shared store, set TIDEMILL_DATABASE_URL and TIDEMILL_STORAGE_URL."
            )
        names = [name for name in cls.__struct_fields__ if name != "config"]
        home = Path(os.path.abspath(os.path.expanduser(values.get("home") or _default_home())))
        file = ConfigFile.find(values.pop("config", None), home, names)
        # A folder's file with only patterns in it must not send the user's work to another store.
        said = {
            name: (one, value)
            for one in (file.beneath(home, names), file)
            for name, value in one.known(one.values, [*names, *TABLES]).items()
            if name in names and name not in values and value != ""
        }
        filed = {name: _as_variable(one, name, value) for name, (one, value) in said.items()}
        try:
            settings = msgspec.convert(
                filed | values, cls, strict=False, dec_hook=lambda _, path: Path(path).expanduser().resolve()
            )
        except msgspec.ValidationError as error:
            cause, _, name = str(error).rstrip("`").partition(" - at `$.")
            where = f"{name} in {said[name][0].path}" if name in filed else _PREFIX + name.upper()
            raise UsageError(f"{where} is wrong. {cause}.") from None
        return msgspec.structs.replace(settings, config=file.path) if file.path else settings

    def file(self) -> ConfigFile:
        """The settings file as it is now, for its tables."""
        return ConfigFile.read(self.config).checked()

    @property
    def upload_limit(self) -> int:
        """In bytes."""
        return int(self.upload_limit_gb * (1 << 30))

    def environment(self) -> dict[str, str]:
        """The variables that give another process these settings."""
        values = msgspec.structs.asdict(self) | {"config": for_another_process(self.config)}
        return {_PREFIX + name.upper(): "" if value is None else str(value) for name, value in values.items()}


def _as_variable(file: ConfigFile, name: str, value: Any) -> Any:
    """A value of the file as the environment would give it: lists joined, and paths absolute."""
    if isinstance(value, list) and name.startswith(("allowed_", "shared_")):
        value = (os.pathsep if name == "shared_folders" else ",").join(map(str, value))
    if not isinstance(value, str) or not value:
        return value

    def located(path: str) -> str:
        return path if "://" in path else str(file.absolute(path.strip()))

    if name in ("home", "cache", "storage_url"):
        return located(value)
    if name == "shared_folders":
        return os.pathsep.join(map(located, filter(None, value.split(os.pathsep))))
    if name in ("allowed_sources", "allowed_models"):
        resolve = located if name == "allowed_sources" else file.model
        return ",".join(resolve(entry.strip()) for entry in value.split(",") if entry.strip())
    if name == "database_url" and value.startswith(_SQLITE):
        return _SQLITE + located(value.removeprefix(_SQLITE))
    return value
