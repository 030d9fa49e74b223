"""What sources have in common."""

import click

from tidemill.cli.common import client, json_option, say, say_json


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option("--type", metavar="TYPE", help="Only person, organisation or place.")
@click.option("--limit", type=click.IntRange(1), default=50, show_default=True)
@json_option
def entities(names: tuple[str, ...], type: str | None, limit: int, as_json: bool) -> None:
    """List people, organisations and places, by how many sources name them.

    With names, list those that appear together with all of them. Quote a name that has spaces.
    """
    found = client().entities(names, type=type, limit=limit)
    if as_json:
        say_json(found)
        return
    for entity in found:
        others = f"  (also {'; '.join(entity.spellings[1:6])})" if entity.spellings[1:] else ""
        say(f"{entity.sources:>6,}  {entity.type:<12}  {entity.name}{others}")
    if not found:
        say("None appears with that." if names else "No entities. The step `entities` finds them.", err=True)


@click.command("repeated-invoices")
@json_option
def repeated_invoices(as_json: bool) -> None:
    """List the receipts and invoices that have the same vendor, date and total.

    It compares those that `extract` has read with its ready schema.
    """
    found = client().repeated_invoices()
    if as_json:
        say_json(found)
        return
    for one in found:
        say(f"{one.vendor}, {one.date}, {one.total:.2f}" + "".join(f"\n  {name}" for name in one.sources))
    if not found:
        say("No two sources have the same vendor, date and total.", err=True)


COMMANDS = (entities, repeated_invoices)
