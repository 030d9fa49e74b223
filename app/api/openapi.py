"""The OpenAPI document: FastAPI's, with msgspec's schemas and what holds for every route."""

import copy
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi

from tidemill.api.bodies import SCHEMAS, gives
from tidemill.api.callers import COOKIE
from tidemill.api.faults import CODES
from tidemill.datatypes.http_messages import Refusal

_SCHEMES = {
    "key": {"type": "http", "scheme": "bearer"},
    "session": {"type": "apiKey", "in": "cookie", "name": COOKIE},
}


def describe(app: FastAPI) -> dict[str, Any]:
    document = get_openapi(title=app.title, version=app.version, summary=app.summary, routes=app.routes)
    refusals = {
        str(status): {"description": HTTPStatus(status).phrase} | gives(Refusal)[200] for status in CODES
    }
    for path, operations in document["paths"].items():
        for operation in operations.values() if path.startswith("/api/") else ():
            operation["responses"] |= refusals
            operation["security"] = [{name: []} for name in _SCHEMES]
            # A parameter is left out, never null.
            for parameter in operation.get("parameters", ()):
                kinds = parameter["schema"].get("anyOf", ())
                if len(kinds) == 2 and kinds[1] == {"type": "null"}:
                    parameter["schema"] = kinds[0]
    components = document.setdefault("components", {})
    components["schemas"] = components.get("schemas", {}) | copy.deepcopy(SCHEMAS)
    components["schemas"]["UploadWanted"]["properties"]["size"]["maximum"] = (
        app.state.mill.settings.upload_limit
    )
    components["securitySchemes"] = _SCHEMES
    return document
