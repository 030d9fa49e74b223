"""One row as a document: Markdown, HTML or subtitles."""

import html
import re
from collections.abc import Callable

from tidemill.datatypes.results import Segment
from tidemill.store.queries.rows import Row

_LOAD_NOTHING = "default-src 'none'; style-src 'unsafe-inline'"
# The two tags that readers write, for powers and for lines within a cell. Within code they stay text.
_OWN_TAG = re.compile(r"(?P<code><code.*?</code>)|&lt;br&gt;|&lt;sup&gt;[\w+−-]*&lt;/sup&gt;", re.DOTALL)


def markdown(row: Row) -> str | None:
    return row.text + "\n" if row.text else None


def minutes(row: Row) -> str | None:
    return next((entry["markdown"] for entry in row.entries("minutes")), None)


def srt(row: Row) -> str | None:
    cues = [f"{number}\n{_times(cue, ',')}\n{_cue_text(cue)}\n" for number, cue in enumerate(_cues(row), 1)]
    return "\n".join(cues) or None


def vtt(row: Row) -> str | None:
    cues = [f"{_times(cue, '.')}\n{html.escape(_cue_text(cue), quote=False)}\n" for cue in _cues(row)]
    return "\n".join(["WEBVTT\n", *cues]) if cues else None


def _cues(row: Row) -> list[Segment]:
    return [segment for segment in row.segments if segment.start is not None]


def _cue_text(cue: Segment) -> str:
    return " ".join(cue.text.split())


def _times(cue: Segment, point: str) -> str:
    def clock(seconds: float) -> str:
        minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
        return (
            f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds // 1000:02}{point}{milliseconds % 1000:03}"
        )

    return f"{clock(cue.start or 0)} --> {clock(cue.end or cue.start or 0)}"


def html_view(row: Row) -> str | None:
    """Markup in a file's text stays text, and the page loads nothing."""
    from markdown_it import MarkdownIt

    if not row.text:
        return None
    body = MarkdownIt("commonmark", {"html": False}).enable("table").disable("image").render(row.text)
    body = _OWN_TAG.sub(lambda found: found[0] if found["code"] else html.unescape(found[0]), body)
    return (
        '<!doctype html>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_LOAD_NOTHING}">\n'
        f"<title>{html.escape(row.source)}</title>\n"
        "<style>:root{color-scheme:light dark}body{font:1rem/1.5 system-ui;max-width:48rem;margin:2rem auto}"
        "p,li{white-space:pre-line;unicode-bidi:plaintext}table{border-collapse:collapse}"
        f"td,th{{border:1px solid gray;padding:.2rem .5rem}}</style>\n{body}"
    )


# Each with its extension. A view gives None for a row that has nothing to show in it.
VIEWS: dict[str, tuple[str, Callable[[Row], str | None]]] = {
    "markdown": ("md", markdown),
    "html": ("html", html_view),
    "srt": ("srt", srt),
    "vtt": ("vtt", vtt),
    "minutes": ("minutes.md", minutes),
}
