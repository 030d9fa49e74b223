"""Finding sources."""

from datetime import date, datetime
from typing import TYPE_CHECKING, Any

import click

from tidemill.cli.common import client, comma_list, duration, json_option, pairs, say, say_json

if TYPE_CHECKING:
    from tidemill.search.hits import Hit


def _moment(_: click.Context, __: click.Parameter, value: str | None) -> date | None:
    if value is None:
        return None
    try:
        return (date if len(value) <= len("2026-03-31") else datetime).fromisoformat(value)
    except ValueError:
        raise click.BadParameter("write it as 2026-03-31 or 2026-03-31T14:30") from None


@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.argument("query", nargs=-1)
@click.option("--like", metavar="FILE", help="Find sources like this file, which need not be ingested.")
@click.option("--limit", type=click.IntRange(1), default=10, show_default=True)
@click.option("--kind", callback=comma_list, metavar="A,B", help="Only document, image, audio or video.")
@click.option("--job", type=int, help="Only the sources of this job.")
@click.option(
    "--path", metavar="PATH", help="Only sources under this folder, archive or URL, or that match this glob."
)
@click.option("--label", metavar="NAME", help="Only sources with this label.")
@click.option("--entity", multiple=True, metavar="[TYPE:]NAME", help="Only sources that name this entity.")
@click.option(
    "--since", callback=_moment, metavar="DATE", help="Only sources ingested on or after this date."
)
@click.option(
    "--until", callback=_moment, metavar="DATE", help="Only sources ingested on or before this date."
)
@click.option(
    "--meta", multiple=True, callback=pairs, metavar="KEY=VALUE", help="Only sources ingested with this."
)
@json_option
def search(query: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Find sources by their words, their meaning or what their pictures show. Best first."""
    if not query and not any(value for name, value in options.items() if name != "limit"):
        raise click.UsageError("Give a query, --like FILE or a filter.")
    hits = client().search(" ".join(query), **options)
    if as_json:
        say_json(hits)
        return
    for hit in hits:
        say(f"{hit.score:.2f}  {hit.source}{_place(hit)}" + (f"\n      {hit.snippet}" if hit.snippet else ""))
    if not hits:
        say("Nothing matches.", err=True)


def _place(hit: "Hit") -> str:
    if hit.start is not None:
        return f"  at {duration(hit.start)}"
    return f"  page {hit.page}" if hit.page and (hit.page > 1 or hit.kind == "document") else ""


COMMANDS = (search,)
