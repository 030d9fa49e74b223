"""Words an exception for the user whose step or file raised it."""

import re
import sys
import traceback
from pathlib import Path

_LONGEST_MESSAGE = 500
_LONGEST = 8000


def one_line(error: BaseException) -> str:
    """Its type and message, and where code that is not Tidemill's or a library's raised it."""
    said = f"{type(error).__name__}: {error}"[:_LONGEST_MESSAGE].strip().rstrip(".:")
    own = [frame for frame in _frames(error) if "site-packages" not in frame.filename] or _frames(error)[:1]
    return f"{said} ({_short(own[-1].filename)}, line {own[-1].lineno})" if own else said


def first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")


def formatted(error: BaseException, *, with_own_frames: bool) -> str:
    """With paths that say nothing of the machine."""
    report = traceback.TracebackException.from_exception(error)
    if not with_own_frames:
        report.stack[:] = _frames(error)
    text = "".join(report.format())
    text = re.sub(r'(?<=File ")[^"\n]+', lambda path: _short(path[0]), text)
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST // 2]}\n…\n{text[-_LONGEST // 2 :]}"


def _frames(error: BaseException) -> list[traceback.FrameSummary]:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    modules = [frame.f_globals.get("__name__", "").partition(".")[0] for frame in frames]
    summaries = zip(traceback.extract_tb(error.__traceback__), modules, strict=False)
    return [summary for summary, top in summaries if top not in ("tidemill", "importlib", "pkgutil")]


def _short(filename: str) -> str:
    within = (folder for folder in _import_folders() if filename.startswith(f"{folder}/"))
    folder = next(within, str(Path(filename).parent.parent))
    return filename.removeprefix(f"{folder}/")


def _import_folders() -> list[str]:
    return sorted({str(Path(folder).absolute()) for folder in sys.path}, key=len, reverse=True)
