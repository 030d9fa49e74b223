"""Which files of a folder or a prefix are wanted, by patterns as in .gitignore."""

import functools
import os
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import msgspec

from tidemill.errors import UsageError

_MOST_ALTERNATIVES = 1000
_LITERAL = re.compile(r"\\.|\[[^]]+\]")
# The innermost braces that hold alternatives, or one ending. Others are part of a name, as around a GUID.
_BRACES = re.compile(r"\{[^{}]*,[^{}]*\}|(?<=\.)\{\w+\}")
_LIST = re.compile(r",|\*\.\w+[ ;|]+\*\.")


class Selection(msgspec.Struct, frozen=True, omit_defaults=True):
    """Paths are relative to the folder that was named."""

    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    @classmethod
    def of(cls, include: Sequence[str], exclude: Sequence[str]) -> "Selection":
        selection = cls(_spelled_out(include), _spelled_out(exclude))
        for pattern in (*selection.include, *selection.exclude):
            try:
                is_void = all(one.include is None for one in _compiled((pattern,)).patterns)
                pattern.encode()
            except ValueError:
                is_void = True
            if is_void:
                raise UsageError(
                    f"{pattern!r} is no pattern. Write it as in .gitignore, such as *.pdf or old/."
                )
        return selection

    def __bool__(self) -> bool:
        return bool(self.include or self.exclude)

    def enters(self, folder: bytes) -> bool:
        """For a folder within one that is entered."""
        return not self.exclude or not _of_folders(self.exclude).match_file(os.fsdecode(folder))

    def takes(self, file: bytes) -> bool:
        """For a file in a folder that is entered."""
        name = os.fsdecode(file)
        if self.exclude and _compiled(self.exclude).match_file(name):
            return False
        return not self.include or bool(_compiled(self.include).match_file(name))

    def barrier(self, path: bytes) -> bytes | None:
        """The outermost folder above `path` that is not entered."""
        return _barrier(self, path.rpartition(b"/")[0]) if self.exclude else None

    def selects(self, file: bytes) -> bool:
        return self.barrier(file) is None and self.takes(file)

    def excludes(self, file: bytes) -> bool:
        return not Selection(exclude=self.exclude).selects(file)


@functools.lru_cache(4096)
def _barrier(selection: Selection, folder: bytes) -> bytes | None:
    parts = folder.split(b"/") if folder else []
    above = (b"/".join(parts[: depth + 1]) for depth in range(len(parts)))
    return next((one for one in above if not selection.enters(one)), None)


def _spelled_out(given: Sequence[str]) -> tuple[str, ...]:
    return tuple(_as_pattern(one) for pattern in given for one in _alternatives(pattern))


def _alternatives(given: str) -> list[str]:
    """As a shell expands braces. A bare comma may part two patterns or belong to a name, so it is refused."""
    found, waiting = [], [given]
    while waiting:
        pattern = waiting.pop()
        syntax = _LITERAL.sub(lambda literal: "-" * len(literal[0]), pattern)
        if braces := _BRACES.search(syntax):
            start, end = braces.span()
            marks = [start, *(at for at in range(start, end) if syntax[at] == ","), end - 1]
            choices = [pattern[left + 1 : right].strip() for left, right in pairwise(marks)]
            waiting += [pattern[:start] + choice + pattern[end:] for choice in reversed(choices)]
        elif _LIST.search(syntax):
            raise UsageError(
                f"{given!r} would be one pattern. Give each pattern by itself, or write *.{{log,tmp}}. "
                "For a comma in a name, write [,]."
            )
        else:
            found.append(pattern)
        if len(found) + len(waiting) > _MOST_ALTERNATIVES:
            raise UsageError(f"{given!r} stands for over {_MOST_ALTERNATIVES:,} patterns. Use * for some.")
    return list(dict.fromkeys(found))


def _as_pattern(given: str) -> str:
    """A shell completes a name as `./old`, which git would never match."""
    return given[1:] if given.startswith("./") else given


@functools.lru_cache(64)
def _of_folders(patterns: tuple[str, ...]) -> Any:
    """To match a folder by its bare name. With a slash, the library would judge what lies in it."""
    return _compiled(tuple(pattern.rstrip().removesuffix("/") for pattern in patterns))


@functools.lru_cache(64)
def _compiled(patterns: tuple[str, ...]) -> Any:
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(patterns)
