"""Runs the indexes' upkeep in a process of its own."""

import os
import subprocess
import sys
import threading
from typing import Literal

from tidemill.errors import SetupError
from tidemill.store.store import Store
from tidemill.system.files import open_file

Chore = Literal["refresh", "compact", "mend"]
_LOG_FILE = "indexing.log"


def start(store: Store, chore: Chore) -> "subprocess.Popen[bytes]":
    """It outlives this process, and ends by itself."""
    with open_file(store.settings.home / _LOG_FILE, "wb") as log:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "tidemill.search.index", chore],
            env=os.environ | store.settings.environment(),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    threading.Thread(target=process.wait, daemon=True).start()
    return process


def run(store: Store, chore: Chore) -> None:
    if start(store, chore).wait():
        raise SetupError(f"The indexes could not be built. See {store.settings.home / _LOG_FILE}.")
