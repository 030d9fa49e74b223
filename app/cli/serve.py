"""The HTTP service and its keys."""

import resource
import signal
import socket
from contextlib import suppress
from datetime import datetime

import click

from tidemill.cli.common import json_option, local_client, say, say_json

_GRACE_SECONDS = 5


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="Any but loopback needs API keys.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 takes any.")
def serve(host: str, port: int) -> None:
    """Serve the web page, the HTTP API and /metrics. Starts workers of its own when none serve the queues."""
    import uvicorn

    from tidemill.api.server import make_app
    from tidemill.datatypes.live_messages import LARGEST_MESSAGE
    from tidemill.system.addresses import is_loopback
    from tidemill.workers.standby import keep_workers_in_this_session

    keep_workers_in_this_session()
    mill, is_exposed = local_client(ignore_server=True), not is_loopback(host)
    if is_exposed and all(key.revoked_at for key in mill.api_keys()):
        raise click.UsageError(
            f"Anyone who reaches {host} could read everything. Make a key first, with `tidemill keys create`."
        )
    # A question holds each of its files open. macOS refuses its own hard limit, but holds none open.
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    app = make_app(mill, is_exposed=is_exposed)
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise click.UsageError(f"Port {port} of {host} cannot be used: {error.strerror}.") from None
    say(f"Serving at http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}", err=True)
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        server_header=False,
        ws="websockets-sansio",
        ws_max_size=LARGEST_MESSAGE,
        ws_per_message_deflate=False,
        timeout_keep_alive=30,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    server = uvicorn.Server(config)
    app.state.is_stopping = lambda: server.should_exit
    # Uvicorn raises the signal again once it has stopped, which would end the process before its workers.
    signal.signal(signal.SIGTERM, server.handle_exit)
    server.run([listener])


@click.group()
def keys() -> None:
    """Make, list and revoke API keys. Once one has been made, every request needs one."""


@keys.command()
@click.option("--tenant", default="default", show_default=True, help="Whose data the key reaches.")
@click.option("--name", default="", help="A note of what it is for.")
@click.option("--operator", is_flag=True, help="Also let it see workers and metrics, and flush the cache.")
def create(tenant: str, name: str, operator: bool) -> None:
    """Print a new key. Only its hash is stored, so it cannot be shown again."""
    key, secret = local_client(ignore_server=True).for_tenant(tenant).create_key(name, operator=operator)
    say(f"Key {key.id}, for the tenant {key.tenant}:", err=True)
    say(secret)


@keys.command("list")
@json_option
def list_keys(as_json: bool) -> None:
    """List the keys of every tenant."""
    found = local_client(ignore_server=True).api_keys()
    if as_json:
        say_json(found)
        return
    for key in found:
        notes = key.operator and "operator", key.revoked_at and "revoked", key.name
        made = f"{datetime.fromtimestamp(key.created_at):%Y-%m-%d}"
        say(
            "  ".join([f"Key {key.id}", key.tenant, made, *(note for note in notes if isinstance(note, str))])
        )


@keys.command()
@click.argument("key_id", metavar="KEY", type=int)
def revoke(key_id: int) -> None:
    """End the key with this number, and its browser sessions."""
    local_client(ignore_server=True).revoke_key(key_id)


COMMANDS = (serve, keys)
