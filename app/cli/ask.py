"""Asking questions."""

import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tidemill.cli.common import client, json_option, say, say_json, shown
from tidemill.system.files import open_file

if TYPE_CHECKING:
    from tidemill.asking.messages import Event, Reply

_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)


@click.command()
@click.argument("question")
@click.argument("sources", nargs=-1, metavar="[SOURCE]...")
@click.option("--model", metavar="NAME", help="A name from `tidemill models`, a Hugging Face id or a folder.")
@click.option("--prefer", type=click.Choice(["quality", "speed", "cost"]), help="How to choose the model.")
@click.option("--min-quality", type=float, metavar="N", help="Choose no model below this quality.")
@click.option("--max-wait", type=float, metavar="SECONDS", help="Choose no model that usually takes longer.")
@click.option(
    "--fusion",
    type=click.Choice(["auto", "early", "middle", "late"]),
    help="One call with everything, one with the best passages, or one for each input and a merge.",
)
@click.option("--max-tokens", type=int, metavar="N", help="The longest answer. By default, 512.")
@click.option("--timeout", type=float, metavar="SECONDS", help="Leave out an input that takes longer.")
@click.option("--fresh", is_flag=True, help="Ask the model even if the answer is cached.")
@click.option("--speak", type=_FILE, metavar="FILE", help="Also write the answer as speech, in WAV.")
@click.option("--voice", metavar="NAME", help="The Piper voice for --speak.")
@click.option("--draw", type=_FILE, metavar="FILE", help="Write an image, made by a server.")
@click.option("--image-model", metavar="NAME", help="The model for --draw.")
@click.option("--events", is_flag=True, help="Print each event as a line of JSON.")
@json_option
def ask(
    question: str,
    sources: tuple[str, ...],
    speak: Path | None,
    draw: Path | None,
    events: bool,
    as_json: bool,
    **options: Any,
) -> int:
    """Answer a question about files, folders and URLs or, with none, about all that has been ingested."""
    from msgspec.structs import replace

    from tidemill.asking.messages import Failure, Reply

    if speak and draw:
        raise click.UsageError("Give --speak or --draw, not both.")
    if (target := speak or draw) and not target.absolute().parent.is_dir():
        raise click.UsageError(f"The folder {target.parent} does not exist.")
    output = "speech" if speak else "image" if draw else "text"
    printer = _Printer()
    with closing(client().ask_stream(question, *sources, output=output, **options)) as stream:
        for event in stream:
            if isinstance(event, Reply) and event.media and target:
                with open_file(target, "wb") as file:
                    file.write(event.media.data)
                event = replace(event, media=None)
            if events or (as_json and isinstance(event, Reply | Failure)):
                say_json(event)
            elif not as_json:
                printer.print(event)
    if isinstance(event, Failure):
        say(f"Error: {event.message}", err=True)
        return 1 if event.blames_input else 2
    assert isinstance(event, Reply)
    return 1 if event.left_out or event.finish == "length" else 0


class _Printer:
    """The answer and its citations go to standard output, and all else to standard error."""

    def __init__(self) -> None:
        self._is_midline = False
        self._is_watched = sys.stderr.isatty()

    def print(self, event: "Event") -> None:
        from tidemill.asking.messages import Delta, Reply, Status

        if isinstance(event, Delta):
            click.echo(shown(event.text), nl=False)
            self._is_midline = not event.text.endswith("\n")
            return
        if self._is_midline:
            click.echo()
            self._is_midline = False
        if isinstance(event, Status) and (event.problem or self._is_watched):
            say(event.message, err=True)
        elif isinstance(event, Reply):
            _sum_up(event)


def _sum_up(reply: "Reply") -> None:
    cited = [one for one in reply.citations if reply.searched or one.is_marked]
    if cited:
        say("\n" + "\n".join(f"[{one.mark}] {one.source}{one.place}" for one in cited))
    for note in reply.notes:
        say(note, err=True)


COMMANDS = (ask,)
