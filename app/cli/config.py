"""Names, shows and trusts the settings file."""

import os
from contextlib import suppress
from pathlib import Path

import click
import msgspec

from tidemill.cli.common import json_option, say, say_json
from tidemill.errors import UsageError
from tidemill.monitoring import logs
from tidemill.monitoring.redaction import MASK, redact
from tidemill.settings import Settings
from tidemill.system.config_file import NAME, ConfigFile


def _use(_: click.Context, __: click.Parameter, path: str | None) -> None:
    if path:
        os.environ["TIDEMILL_CONFIG"] = os.path.abspath(path)
        with suppress(UsageError):
            logs.configure(Settings.load())


def config_option(*, hidden: bool = False) -> click.Option:
    return click.Option(
        ["--config"],
        type=click.Path(dir_okay=False),
        callback=_use,
        expose_value=False,
        is_eager=True,
        hidden=hidden,
        help="The settings file, in place of the tidemill.toml that would be found.",
    )


@click.command()
@click.option("--trust", is_flag=True, help="Let this folder's tidemill.toml set all that it sets now.")
@json_option
def config(trust: bool, as_json: bool) -> None:
    """Show the settings in force, and the file that they come from."""
    if trust:
        ConfigFile.read(Path.cwd() / NAME).trust()
    settings = Settings.load()
    shown = msgspec.to_builtins(settings, enc_hook=str) | {"api_key": settings.api_key and MASK}
    shown = {name: redact(value) if isinstance(value, str) else value for name, value in shown.items()}
    if settings.file().path is None:
        shown["config"] = None
    if as_json:
        say_json(shown)
        return
    for name, value in shown.items():
        say(f"{name:<18} {'' if value is None else value}".rstrip())


COMMANDS = (config,)
