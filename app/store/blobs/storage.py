"""Where bytes are kept: artifacts, uploaded contents and scratch. A folder, or S3."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from tidemill.errors import SetupError
from tidemill.settings import Settings
from tidemill.store.blobs.base import Storage, Stored
from tidemill.system.files import atomic_writer, write_atomically

# The keys that a storage folder holds, and their folders. Whatever else lies there is not Tidemill's.
OWN_KEYS = r"store-[0-9a-f]+|(artifacts|contents)(/[0-9a-f]{2}(/.*)?)?|(indexes|scratch)(/.*)?"


class FolderStorage:
    def __init__(self, root: Path) -> None:
        self.root = root

    def write(self, key: str, data: bytes, *, durable: bool = True) -> None:
        write_atomically(self.root / key, data, durable=durable)

    def write_file(self, key: str, path: Path) -> None:
        with path.open("rb") as source, atomic_writer(self.root / key) as target:
            shutil.copyfileobj(source, target)

    def read(self, key: str) -> bytes:
        return (self.root / key).read_bytes()

    def local_file(self, key: str) -> Path:
        return (self.root / key).resolve(strict=True)

    def exists(self, key: str, size: int | None = None) -> bool:
        try:
            return size in (None, (self.root / key).stat().st_size)
        except (FileNotFoundError, NotADirectoryError):
            return False

    def delete(self, key: str) -> None:
        (self.root / key).unlink(missing_ok=True)

    def under(self, folder: str) -> Iterator[Stored]:
        for parent, _, names in os.walk(self.root / folder):
            for name in names:
                path = Path(parent, name)
                try:
                    yield Stored(str(path.relative_to(self.root)), path.stat().st_mtime)
                except FileNotFoundError:
                    continue

    def close(self) -> None:
        """A folder has no connection."""


def open_storage(settings: Settings) -> Storage:
    if urlsplit(settings.storage_url).scheme == "s3":
        from tidemill.store.blobs.s3 import S3Storage

        return S3Storage(settings.storage_url, settings.home / "temporary")
    if not (folder := storage_folder(settings)):
        raise SetupError("TIDEMILL_STORAGE_URL must be a folder, file:///FOLDER or s3://BUCKET/PREFIX.")
    return FolderStorage(folder)


def own_folders(settings: Settings) -> list[Path]:
    """Never ingested, even where they lie within a folder that is."""
    return [settings.home, settings.cache, *filter(None, [storage_folder(settings)])]


def storage_folder(settings: Settings) -> Path | None:
    url = urlsplit(settings.storage_url)
    if url.scheme:
        return Path(unquote(url.path)) if url.scheme == "file" else None
    return Path(settings.storage_url).resolve() if settings.storage_url else settings.home / "storage"


def content_key(sha256: bytes) -> str:
    name = sha256.hex()
    return f"contents/{name[:2]}/{name}"
