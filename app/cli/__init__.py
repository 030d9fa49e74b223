"""The command line. Each command imports the client only when it runs, so that `--help` is quick."""

import gc
import os
import signal
import sys
from contextlib import suppress

import click

from tidemill.cli import (
    ask,
    completion,
    config,
    duplicates,
    ingest,
    jobs,
    models,
    reindex,
    relations,
    results,
    search,
    serve,
    services,
    upkeep,
)
from tidemill.errors import TidemillError, UsageError
from tidemill.monitoring import logs
from tidemill.monitoring.redaction import redact
from tidemill.settings import Settings
from tidemill.system.startup import claim_process, collect_seldom, suspend_between_writes

_SETUP_OR_USAGE = 2


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> object:
        try:
            status = super().invoke(context)
            sys.stdout.flush()
        except BrokenPipeError:
            # The reader has had enough, as `head` does. Click would call that a failure.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 0
        return status


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(package_name="tidemill")
def tidemill() -> None:
    """Turn documents, images and recordings into text, labels and vectors that can be searched and exported.

    Everything is kept in one folder, which TIDEMILL_HOME names. Exit status: 0 all well, 1 some item failed
    or a check found damage, 2 wrong usage or set-up.
    """


for _module in (
    ingest,
    results,
    search,
    ask,
    relations,
    models,
    duplicates,
    jobs,
    reindex,
    serve,
    services,
    upkeep,
    config,
    completion,
):
    for _command in _module.COMMANDS:
        _command.params.append(config.config_option(hidden=True))
        completion.add_completions(_command)
        tidemill.add_command(_command)
tidemill.params.append(config.config_option())


def main() -> None:
    claim_process()
    collect_seldom()
    suspend_between_writes()
    try:
        # A wrong setting is for the command to report, so that `--help` works regardless.
        with suppress(UsageError):
            logs.configure(Settings.load())
        status = tidemill.main(prog_name="tidemill", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        status = _SETUP_OR_USAGE
    except click.Abort:
        status = 128 + signal.SIGINT
    except (TidemillError, OSError) as error:
        click.echo(redact(f"Error: {error}"), err=True)
        status = _SETUP_OR_USAGE
    # The last collection would take a tenth of a short command.
    gc.freeze()
    sys.exit(status)
