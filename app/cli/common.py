"""What the commands share."""

import re
from typing import TYPE_CHECKING

import click
import msgspec

from tidemill.settings import Settings

if TYPE_CHECKING:
    from tidemill.client.interface import Client
    from tidemill.client.local import Tidemill

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
detach_option = click.option("--detach", is_flag=True, help="Return at once, and let the work go on.")

_CONTROL_CHARACTER = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def client() -> "Client":
    """Closed when the command ends. With TIDEMILL_SERVER_URL, it is that server's."""
    if not Settings.load().server_url:
        return local_client()
    from tidemill.client.remote import Remote

    return click.get_current_context().with_resource(Remote())


def local_client(*, ignore_server: bool = False) -> "Tidemill":
    """For a command that a server cannot carry out."""
    context = click.get_current_context()
    if not ignore_server and Settings.load().server_url:
        command = context.find_root().invoked_subcommand
        raise click.UsageError(f"Run {command} on the server itself, without TIDEMILL_SERVER_URL.")
    from tidemill.client.local import Tidemill

    return context.with_resource(Tidemill())


def pairs(_: click.Context, option: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    for value in values:
        if "=" not in value.lstrip("="):
            raise click.BadParameter(f"write {value!r} as {option.metavar}")
    return dict(value.split("=", 1) for value in values)


def comma_list(_: click.Context, __: click.Parameter, value: str | None) -> list[str] | None:
    return None if value is None else [name.strip() for name in value.split(",") if name.strip()]


def shown(text: str) -> str:
    """Text that may come from a file, made so that it cannot drive the terminal."""
    return _CONTROL_CHARACTER.sub(lambda found: f"\\x{ord(found[0]):02x}", text)


def say(text: str, *, err: bool = False) -> None:
    click.echo(shown(text), err=err)


def say_json(value: object) -> None:
    click.echo(msgspec.json.encode(value))


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    hours, minutes = divmod(int(seconds // 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min {int(seconds % 60)} s"
