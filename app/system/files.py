"""Makes files and folders, and decides who may use them. No umask is relied on or changed.

Each is its owner's alone, unless the folder around it is set up for a group: see `_group_of`.
"""

import fcntl
import functools
import os
import pwd
import re
import secrets
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

UNFINISHED_SUFFIX = ".unfinished"
# As a file system refuses, and as Python does where the C library cannot leave links unfollowed.
_REFUSALS = (OSError, NotImplementedError, ValueError)


class _Group(NamedTuple):
    id: int
    bits: int


_NO_GROUP = _Group(-1, 0)


def _group_of(folder: os.stat_result) -> _Group:
    """A setgid folder passes on what it allows its group.

    Without that bit, a umask alone may have let the owner's primary group write, so only another one counts.
    """
    is_given = folder.st_mode & stat.S_IWGRP and folder.st_gid != _primary_group(folder.st_uid)
    bits = folder.st_mode & stat.S_IRWXG
    return _Group(folder.st_gid, bits) if bits and (folder.st_mode & stat.S_ISGID or is_given) else _NO_GROUP


@functools.cache
def _primary_group(user: int) -> int:
    try:
        return pwd.getpwuid(user).pw_gid
    except KeyError:
        return os.getegid()


def _mode(owner_bits: int, group: _Group, *, is_folder: bool = False) -> int:
    return owner_bits | group.bits & owner_bits >> 3 | (stat.S_ISGID if is_folder and group.bits else 0)


def file_mode(folder: Path) -> int:
    """For a library that makes a file there by itself."""
    return _mode(0o600, _group_of(folder.stat()))


def _set(target: int | Path, mode: int, group_id: int) -> None:
    """Some file systems have no modes, and another user's file is not ours to change."""
    try:
        if group_id != -1:
            os.chown(target, -1, group_id)
    except OSError:
        mode &= ~(stat.S_IRWXG | stat.S_ISGID)
    with suppress(OSError):
        os.chmod(target, mode)


def set_mode(file: int | Path, folder: Path) -> None:
    """Give a file that was just made the mode for `folder`."""
    group = _group_of(folder.stat())
    _set(file, _mode(0o600, group), group.id)


def make_folder(path: Path, *, parents: bool = True, like: Path | None = None) -> None:
    """One that exists is left as it is. `like` decides the mode in the parent's place."""
    if path.is_dir():
        return
    if parents:
        make_folder(path.parent)
    group = _group_of((like or path.parent).stat())
    try:
        path.mkdir(0o700)
    except FileExistsError:
        if not path.is_dir():
            raise
    else:
        _set(path, _mode(0o700, group, is_folder=True), group.id)


def open_descriptor(path: str | Path, flags: int) -> int:
    """Makes the file if it is missing. One that exists keeps its mode."""
    if not flags & os.O_EXCL:
        with suppress(FileNotFoundError):
            return os.open(path, flags & ~os.O_CREAT)
    descriptor = os.open(path, flags | os.O_CREAT, 0o600)
    set_mode(descriptor, Path(path).parent)
    return descriptor


def open_file(path: Path, mode: str, buffering: int = -1) -> BinaryIO:
    """`open`, for the binary modes that can make a file."""
    return cast(BinaryIO, open(path, mode, buffering, opener=open_descriptor))


@contextmanager
def opening_sqlite(path: Path) -> Iterator[None]:
    """Around a connection's first statement. SQLite gives its logs the database's mode, but not its group."""
    group = _NO_GROUP
    with ExitStack() as held:
        with suppress(OSError):
            group = _group_of(path.parent.stat())
            if group.bits:
                # Members take turns, so that none finds a log that does not have its mode and group yet.
                descriptor = held.enter_context(_opened(path.parent, None, 0))
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                held.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
            # Never opened if it exists, since closing any descriptor of it drops this process's locks on it.
            os.close(open_descriptor(path, os.O_WRONLY | os.O_EXCL))
        yield
        for ending in ("", "-wal", "-shm", "-lock"):
            _mend(f"{path}{ending}", None, group)


def mend(folder: Path, own: str) -> None:
    """Correct the modes of Tidemill's files in `folder`: those whose relative paths match the pattern `own`.

    The folder itself is corrected if it holds nothing else. What cannot be changed is left without a word.
    """
    if not os.access(folder, os.W_OK):
        return
    with suppress(OSError), _opened(folder, None, 0) as descriptor:
        status, pattern = os.fstat(descriptor), re.compile(own, re.DOTALL)
        group, names = _group_of(status), os.listdir(descriptor)
        others = {name for name in names if not pattern.fullmatch(name)}
        if others <= {"tidemill.toml", "lost+found"} and not status.st_mode & stat.S_ISVTX:
            _correct(descriptor, None, status, group)
        for name in set(names) - others:
            _mend(name, descriptor, group, pattern, f"{name}/")


def _mend(
    name: str, parent: int | None, group: _Group, own: re.Pattern[str] | None = None, prefix: str = ""
) -> None:
    """A folder comes after all that it holds, so one that is right is not entered, even after a crash."""
    with suppress(OSError):
        status = os.stat(name, dir_fd=parent, follow_symlinks=False)
        if os.geteuid() not in (0, status.st_uid) or _is_right(status, group):
            return
        if own and stat.S_ISDIR(status.st_mode):
            with _opened(name, parent, os.O_NOFOLLOW) as descriptor:
                for inner in os.listdir(descriptor):
                    if own.fullmatch(prefix + inner):
                        _mend(inner, descriptor, group, own, f"{prefix}{inner}/")
                _correct(descriptor, None, status, group)
        # A file with a second name may be someone else's.
        elif status.st_nlink == 1 and (stat.S_ISREG(status.st_mode) or stat.S_ISFIFO(status.st_mode)):
            _correct(name, parent, status, group)


def _wanted(status: os.stat_result, group: _Group) -> int:
    """The owner gains nothing, so what was made read-only stays so."""
    return _mode(status.st_mode & stat.S_IRWXU, group, is_folder=stat.S_ISDIR(status.st_mode))


def _is_right(status: os.stat_result, group: _Group) -> bool:
    return stat.S_IMODE(status.st_mode) == _wanted(status, group) and group.id in (-1, status.st_gid)


def _correct(target: int | str, parent: int | None, status: os.stat_result, group: _Group) -> None:
    follow = isinstance(target, int)
    try:
        if group.id not in (-1, status.st_gid):
            os.chown(target, -1, group.id, dir_fd=parent, follow_symlinks=follow)
    except OSError:
        group = _NO_GROUP
    if stat.S_IMODE(status.st_mode) != (mode := _wanted(status, group)):
        with suppress(*_REFUSALS):
            os.chmod(target, mode, dir_fd=parent, follow_symlinks=follow)


@contextmanager
def _opened(folder: str | Path, parent: int | None, flags: int) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | flags, dir_fd=parent)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def atomic_writer(path: Path, *, durable: bool = True, keep_mode: bool = False) -> Iterator[BinaryIO]:
    """`path` appears when the block ends well. If `durable`, it then survives a power cut too.

    With `keep_mode`, a file that it replaces passes on its mode and its group.
    """
    make_folder(path.parent)
    unfinished = path.with_name(f".{secrets.token_hex(8)}{UNFINISHED_SUFFIX}")
    try:
        with open_file(unfinished, "xb") as file:
            if keep_mode and path.is_file():
                _copy_mode(path.stat(), file.fileno())
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
    if durable:
        flush_to_disk(path.parent)


def _copy_mode(old: os.stat_result, descriptor: int) -> None:
    # Only root may, and otherwise the file's owner could no longer read what root had replaced.
    with suppress(OSError):
        os.chown(descriptor, old.st_uid, -1)
    _set(descriptor, old.st_mode & 0o777, -1 if old.st_gid == os.fstat(descriptor).st_gid else old.st_gid)


def write_atomically(path: Path, data: bytes, *, durable: bool = True, keep_mode: bool = False) -> None:
    with atomic_writer(path, durable=durable, keep_mode=keep_mode) as file:
        file.write(data)


def flush_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
