"""The long-running processes."""

import os
import threading
from typing import Any

import click

from tidemill.cli.common import comma_list, local_client
from tidemill.cli.ingest import model_option, set_option
from tidemill.monitoring import logs
from tidemill.system.addresses import is_loopback


@click.command()
@click.option(
    "--device", help="auto, cpu, cuda, cuda:0,cuda:2, or none for just the CPU pool.  [default: auto]"
)
@click.option(
    "--steps", metavar="A,B", callback=comma_list, help="Run only these steps' models.  [default: all]"
)
@click.option("--warm", is_flag=True, help="Load the models before work arrives.")
@model_option
@set_option
@click.option("--verbose", is_flag=True, help="Log each task.")
def worker(
    device: str | None,
    steps: list[str] | None,
    warm: bool,
    models: dict[str, str],
    params: dict[str, str],
    verbose: bool,
) -> None:
    """Run a CPU pool, and an inference worker on each GPU or else on the CPU.

    SIGTERM or Ctrl-C finishes the batches in hand; a second one hands them back. --model and --set say what
    to warm: a job always runs its own recipes.
    """
    from tidemill.generation.registry import Registry
    from tidemill.settings import Settings
    from tidemill.steps.registry import step_for
    from tidemill.steps.route import build_route
    from tidemill.workers.supervisor import Supervisor

    if (models or params) and not warm:
        raise click.UsageError(
            "--model and --set go with --warm. To choose a job's model, pass them to ingest."
        )
    recipes = (
        [route_step.recipe for route_step in build_route(steps, models, params)] if steps or warm else []
    )
    served = sorted({recipe.step for recipe in recipes}) if steps else None
    to_warm = [
        recipe for recipe in recipes if warm and (step := step_for(recipe)).infers and not step.calls_server
    ]
    settings = Settings.load(device=device)
    calls = any(entry.url for entry in Registry.of(settings).listed.values())
    supervisor = Supervisor(settings, served, to_warm, "INFO" if verbose else "WARNING", calls=calls)
    for spec in supervisor.specs:
        logs.tell(
            supervisor.store.settings,
            f"Starting {spec.name}: {spec.processes} × {spec.threads} threads, for {spec.queue}",
        )
    supervisor.run()


@click.command()
def beat() -> None:
    """Run the scheduled rescans, and the upkeep. Two at once do no harm."""
    from tidemill.client.scheduler import run_rescans
    from tidemill.settings import Settings

    settings = Settings.load()
    # So that a wrong set-up stops it here.
    local_client(ignore_server=True)
    app = _checked_app()
    threading.Thread(target=run_rescans, args=(settings,), daemon=True).start()
    app.start(["beat", "--loglevel=INFO"])


@click.command()
@click.option(
    "--address", default="127.0.0.1", show_default=True, help="Any but loopback needs FLOWER_BASIC_AUTH."
)
@click.option("--port", type=click.IntRange(1, 65535), default=5555, show_default=True)
def flower(address: str, port: int) -> None:
    """Show workers, queues and tasks in a browser. FLOWER_BASIC_AUTH=USER:PASSWORD asks for a password."""
    if not is_loopback(address) and ":" not in os.environ.get("FLOWER_BASIC_AUTH", ""):
        raise click.UsageError(
            f"Anyone who reaches {address} could stop workers. Set FLOWER_BASIC_AUTH=USER:PASSWORD."
        )
    # As arguments these overrule Flower's variables and its file, which could widen the address.
    _checked_app().start(["flower", f"--address={address}", f"--port={port}"])


def _checked_app() -> Any:
    from tidemill.broker.celery_app import make_app
    from tidemill.broker.connections import check_broker
    from tidemill.settings import Settings

    app = make_app(Settings.load())
    check_broker(app)
    return app


COMMANDS = (worker, beat, flower)
