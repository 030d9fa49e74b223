"""Wakes the embedded broker's consumers, so that they need not poll. Each listens on a named pipe."""

import errno
import os
import secrets
from contextlib import suppress
from pathlib import Path

from tidemill.system.files import make_folder, set_mode


def bells_beside(broker: str) -> Path:
    return Path(f"{broker}-bells")


class Doorbell:
    def __init__(self, folder: Path) -> None:
        make_folder(folder, parents=False)
        self._path = folder / secrets.token_hex(8)
        # Named only once it is open, since a ringer deletes a pipe that nobody reads.
        unopened = self._path.with_suffix(".new")
        os.mkfifo(unopened, 0o600)
        set_mode(unopened, folder)
        # For writing too, or it would read as ended whenever the last ringer had gone.
        self.descriptor = os.open(unopened, os.O_RDWR | os.O_NONBLOCK)
        unopened.rename(self._path)

    def silence(self) -> None:
        with suppress(BlockingIOError):
            os.read(self.descriptor, 1 << 16)

    def close(self) -> None:
        self._path.unlink(missing_ok=True)
        os.close(self.descriptor)


def ring(folder: Path) -> None:
    """Never raises: a consumer that misses it finds the message at its next look. Dead pipes are deleted."""
    with suppress(OSError):
        for bell in folder.iterdir():
            try:
                with open(os.open(bell, os.O_WRONLY | os.O_NONBLOCK), "wb", buffering=0) as pipe:
                    pipe.write(b".")
            except OSError as error:
                if error.errno == errno.ENXIO and not bell.suffix:
                    bell.unlink(missing_ok=True)
