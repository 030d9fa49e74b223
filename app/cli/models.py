"""Lists the generative models."""

from typing import TYPE_CHECKING, Any

import click

from tidemill.cli.common import client, json_option, say, say_json

if TYPE_CHECKING:
    from tidemill.generation.catalog import Listed

_HEADINGS = "name", "runs", "takes", "gives", "quality", "speed", "price", "context", "chosen for"


@click.command()
@click.option(
    "--prefer", type=click.Choice(["quality", "speed", "cost"]), default="quality", help="What to choose by."
)
@click.option("--check", is_flag=True, help="Send each server one tiny request, and say how it fared.")
@json_option
def models(prefer: Any, check: bool, as_json: bool) -> int:
    """List the generative models: those in tidemill.toml, and those built in."""
    found = client().models(prefer=prefer, check=check)
    if as_json:
        say_json(found)
    else:
        rows = [_HEADINGS, *map(_cells, found)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            say("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
        for one in found:
            if one.health:
                say(f"{one.name}: {one.health}")
    return int(any(one.health not in (None, "ok") for one in found))


def _cells(model: "Listed") -> tuple[str, ...]:
    prices = [f"{model.input_price:g} in, {model.output_price:g} out"] * any(
        (model.input_price, model.output_price)
    )
    prices += [f"{model.call_price:g} a call"] * bool(model.call_price)
    return (
        model.name,
        "server elsewhere" if model.leaves_machine else model.place.replace("server", "server here"),
        ", ".join(model.inputs),
        model.output,
        f"{model.quality:g}",
        f"{model.speed:g}",
        ", ".join(prices) or "free",
        f"{model.context:,}" if model.context else "its own",
        ", ".join([*model.chosen_for, *(f"only {task}" for task in model.tasks)]),
    )


COMMANDS = (models,)
