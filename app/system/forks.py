"""Lets an application fork while it holds a client, as Celery's prefork pool and gunicorn do.

No connection may be open across a fork: two processes would talk on one socket, or believe that they both
hold SQLite's locks.
"""

import os
import threading
import weakref
from typing import Protocol

from tidemill.system.startup import WRITING

_PATIENCE_SECONDS = 10


class Holder(Protocol):
    def before_fork(self) -> None: ...
    def after_fork_in_child(self) -> None: ...


_holders: "weakref.WeakSet[Holder]" = weakref.WeakSet()
_forking = threading.local()


def protect(holder: Holder) -> None:
    _holders.add(holder)


def _before() -> None:
    # A child would inherit the writer's file lock, and never release it.
    _forking.has_turn = WRITING.acquire(timeout=_PATIENCE_SECONDS)
    for holder in list(_holders):
        holder.before_fork()


def _in_parent() -> None:
    if _forking.has_turn:
        WRITING.release()


def _in_child() -> None:
    if WRITING.locked():
        WRITING.release()
    for holder in list(_holders):
        holder.after_fork_in_child()


os.register_at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)
