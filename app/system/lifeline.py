"""Ties a process to its parent by a pipe, which closes however the parent ends."""

import os
import threading


def exit_when_closed(descriptor: int) -> None:
    """End this process as soon as the other end of the pipe `descriptor` closes."""

    def watch() -> None:
        while os.read(descriptor, 1024):
            pass
        os._exit(1)

    threading.Thread(target=watch, name="lifeline", daemon=True).start()
