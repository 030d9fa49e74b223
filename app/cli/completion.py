"""Completes commands in a shell. It runs at each Tab, so it starts nothing and makes no home."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

import click
import msgspec
from click.shell_completion import CompletionItem, get_completion_class

from tidemill.cli.common import client
from tidemill.errors import TidemillError
from tidemill.settings import DATABASE_FILE, Settings

_Completer = Callable[[click.Context, str], Iterable[CompletionItem]]

# Click's scripts would put a space between `STEP=` and its value, and in fish cut a list at its first comma.
_MENDS = {
    "bash": {
        "complete -o nosort -F _tidemill_completion": """_tidemill_complete_pairs() {
        _tidemill_completion "$@"
        if [[ $COMPREPLY == *= ]]; then compopt -o nospace; fi
    }
    complete -o nosort -F _tidemill_complete_pairs"""
    },
    "zsh": {
        "local -a response": "local -a response unspaced",
        "for type key descr in ${response}; do": """for type key descr in ${response}; do
        [[ $key == *= ]] && unspaced=(-S '')""",
        " -U": ' -U "${unspaced[@]}"',
    },
    "fish": {'string split ","': 'string split --max 1 ","'},
}


@click.command()
@click.argument("shell", type=click.Choice(("bash", "zsh", "fish")))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print a shell's completion script. Use it as: eval "$(tidemill completion bash)"."""
    kind = get_completion_class(shell)
    assert kind
    script = kind(context.find_root().command, {}, "tidemill", "_TIDEMILL_COMPLETE").source()
    for line, mended in _MENDS[shell].items():
        script = script.replace(line, mended)
    click.echo(script)


def _installed() -> list[str]:
    from tidemill.steps.registry import installed

    return sorted(installed())


def _steps(_: click.Context, typed: str) -> Iterable[CompletionItem]:
    head, comma, _last = typed.rpartition(",")
    return [CompletionItem(head + comma + step) for step in _installed() if step not in head.split(",")]


def _models(_: click.Context, typed: str) -> Iterable[CompletionItem]:
    from tidemill.steps.registry import step_class

    for step in _installed():
        with suppress(TidemillError):
            if step.startswith(typed) and (default := step_class(step).default_model):
                yield CompletionItem(f"{step}=", help=default)


def _params(_: click.Context, typed: str) -> Iterable[CompletionItem]:
    from tidemill.steps.registry import step_class

    for step in _installed():
        with suppress(TidemillError):
            if f"{step}.".startswith(typed[: len(step) + 1]):
                for field in msgspec.structs.fields(step_class(step).Params):
                    yield CompletionItem(f"{step}.{field.encode_name}=")


def _jobs(context: click.Context, _: str) -> Iterable[CompletionItem]:
    settings = Settings.load()
    if settings.server_url or settings.database_url or os.path.exists(settings.home / DATABASE_FILE):
        with context:
            latest = client().jobs()
        for job in reversed(latest):
            # A shell reads each completion as lines.
            about = "".join(filter(str.isprintable, f"{job.state} {job.description}"))
            yield CompletionItem(str(job.job), help=about)


def _complete(completer: _Completer, context: click.Context, typed: str) -> list[CompletionItem]:
    try:
        return [item for item in completer(context, typed) if item.value.startswith(typed)]
    except (TidemillError, OSError):
        return []


def _paths(_: click.Context, typed: str) -> Iterable[CompletionItem]:
    return [CompletionItem(typed, type="file")]


_BY_NAME: dict[str | None, _Completer] = {
    "steps": _steps,
    "step": _steps,
    "models": _models,
    "params": _params,
    "job_id": _jobs,
    "job": _jobs,
    **dict.fromkeys(("sources", "source", "like", "path"), _paths),
}


def add_completions(command: click.Command) -> None:
    """A parameter of one name means the same in every command."""
    for parameter in command.params:
        if completer := _BY_NAME.get(parameter.name):
            parameter.shell_complete = partial(_complete, completer)  # type: ignore[method-assign]


COMMANDS = (completion,)
