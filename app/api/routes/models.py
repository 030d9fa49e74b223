"""The generative models that a caller may name."""

from typing import Literal

from fastapi import APIRouter, Response

from tidemill.api.bodies import as_json, gives
from tidemill.api.callers import Mill
from tidemill.generation.catalog import Listed
from tidemill.sources.access_policy import entries

router = APIRouter(tags=["models"])


@router.get("/models", responses=gives(list[Listed]))
def list_models(mill: Mill, prefer: Literal["quality", "speed", "cost"] = "quality") -> Response:
    """The models that the operator lists. The router may also choose a built-in one."""
    allowed = entries(mill.settings.allowed_models)
    return as_json(
        [one for one in mill.models(prefer=prefer) if one.place != "built in" or one.name in allowed]
    )
