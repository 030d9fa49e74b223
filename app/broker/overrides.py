"""An operator's overrides of Celery's settings. The variable that names them may be meant for another app."""

import importlib
import logging
import os
from typing import Any

from celery._state import _get_active_apps
from celery.app.defaults import DEFAULTS
from celery.utils.imports import cwd_in_path

from tidemill.broker.isolated_app import IsolatedApp

log = logging.getLogger("tidemill")

# Only an app with tasks of its own sets one of these.
_SIGNS_OF_AN_APP = {
    *("broker_url", "broker_read_url", "broker_write_url", "result_backend", "imports", "include"),
    *("task_routes", "task_queues", "task_default_queue", "task_always_eager", "task_serializer"),
    *("accept_content", "beat_schedule"),
}


def operators_overrides() -> dict[str, Any]:
    name = os.environ.get("CELERY_CONFIG_MODULE")
    # Celery makes an app called "default" for itself.
    if not name or any(
        not isinstance(app, IsolatedApp) and app.main != "default" for app in _get_active_apps()
    ):
        return {}
    try:
        with cwd_in_path():
            module = importlib.import_module(name)
    except Exception as error:
        log.warning("CELERY_CONFIG_MODULE is ignored, since %s cannot be imported here: %s", name, error)
        return {}
    if signs := sorted(_SIGNS_OF_AN_APP & vars(module).keys()):
        log.warning("CELERY_CONFIG_MODULE is taken for another app's and ignored, as it sets %s.", signs[0])
        return {}
    return {key: value for key, value in vars(module).items() if key in DEFAULTS}
