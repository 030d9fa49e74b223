"""How work in hand shows that it is moving, so that slow is never mistaken for hung."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Listener = Callable[[str | None], None]

_listener: Listener | None = None
_loading: str | None = None


@contextmanager
def reported_to(listener: Listener) -> Iterator[None]:
    """Call `listener` on each sign of life, with the text of the `loading` in force."""
    global _listener
    _listener = listener
    try:
        yield
    finally:
        _listener = None


def tick() -> None:
    """Mark progress. Cheap enough to call for each page, frame or model call."""
    if _listener:
        _listener(_loading)


@contextmanager
def loading(what: str) -> Iterator[Callable[[str], None]]:
    """Mark a stretch that sets a model up: users see `what`, and no input is blamed for a crash in it.

    Yields a function that rewords `what`, to show progress.
    """

    def reword(text: str | None) -> None:
        global _loading
        _loading = text
        tick()

    outer = _loading
    reword(what)
    try:
        yield reword
    finally:
        reword(outer)
