"""Submitting, following and steering jobs."""

from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Header, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from tidemill.api.bodies import SCHEMAS, as_json, decoded, gives, json_body, media_type, schema, takes
from tidemill.api.callers import Caller, Calling, Mill
from tidemill.api.forms import FILES, receive_form, spooling
from tidemill.datatypes.http_messages import Count, Submission
from tidemill.errors import Malformed, NotFound
from tidemill.jobs import webhooks
from tidemill.jobs.progress import Progress
from tidemill.pipeline.queues import Worker
from tidemill.pipeline.state.watches import Watch
from tidemill.pipeline.timings import Timing
from tidemill.sources.uploads import Spool
from tidemill.steps.registry import installed
from tidemill.store.queries.pages import LARGEST_ID

router = APIRouter(tags=["jobs"])

JobId = Annotated[int, Path(ge=1, le=LARGEST_ID)]


def _has(name: str) -> dict[str, Any]:
    return {"required": [name], "properties": {name: {"minItems": 1}}}


_SUBMISSION = schema(Submission)
# Which steps there are depends on what is installed.
_step = {"enum": sorted(installed())}
SCHEMAS["Submission"]["properties"]["steps"]["anyOf"][0]["items"] = _step
SCHEMAS["Submission"]["properties"]["models"]["propertyNames"] = _step
_STEP = f"({'|'.join(sorted(installed()))})"
_HAS_A_SOURCE = {"anyOf": [_has(name) for name in ("texts", "urls", "uploads", "unsent")]}
_FORM = {
    "schema": {
        "type": "object",
        "properties": {
            "files": FILES,
            "job": _SUBMISSION,
            "steps": {
                "type": "string",
                "pattern": f"^{_STEP}(,{_STEP})*$",
                "description": "Short for the job's steps, with commas between.",
            },
        },
        "additionalProperties": False,
        "anyOf": [_has("files"), {"required": ["job"], "properties": {"job": _HAS_A_SOURCE}}],
    },
    "encoding": {"job": {"contentType": "application/json"}},
}


def shown(caller: Caller, progress: Progress) -> Progress:
    if progress.lacks_workers and caller.mill.settings.own_workers:
        progress = msgspec.structs.replace(progress, waiting=None, lacks_workers=False)
    # How little a job had to compute would tell one tenant what another has.
    return progress if caller.is_operator else msgspec.structs.replace(progress, computed=0)


@router.post(
    "/jobs",
    status_code=202,
    responses=gives(Progress, 200, 202),
    openapi_extra=takes({"allOf": [_SUBMISSION, _HAS_A_SOURCE]}, **{"multipart/form-data": _FORM}),
)
async def submit(
    request: Request, caller: Calling, idempotency_key: Annotated[str, Header(max_length=255)] = ""
) -> Response:
    """Submit any mix of files, texts and URLs. The job is committed before the answer.

    200 if it has already ended, as it has when everything is known, and otherwise 202.
    """
    async with spooling(caller.mill.store) as spool:
        if media_type(request) == "multipart/form-data":
            asked = _submission(await receive_form(request, spool))
        else:
            asked = await json_body(request, Submission)
        return await run_in_threadpool(_accept, caller, asked, spool, idempotency_key)


def _accept(caller: Caller, asked: Submission, spool: Spool, key: str) -> Response:
    job, is_replay = caller.mill.accept(asked, spool, key=key, toll=caller.pay)
    progress = job.progress()
    headers = {"Location": f"/api/v1/jobs/{job.id}"} | ({"Idempotent-Replayed": "true"} if is_replay else {})
    return as_json(shown(caller, progress), 202 if progress.state == "running" else 200, headers)


def _submission(fields: list[tuple[str, bytes]]) -> Submission:
    given = dict(fields)
    if unknown := given.keys() - {"job", "steps"}:
        raise Malformed(f"The field {min(unknown)!r} is not `job`, `steps`, or `files` with a file name.")
    if len(given) < len(fields):
        raise Malformed("A form has `job` and `steps` at most once each.")
    asked = decoded(given.get("job", b"{}"), Submission)
    if "steps" not in given:
        return asked
    steps = given["steps"].decode(errors="replace").split(",")
    return msgspec.structs.replace(asked, steps=[*(asked.steps or ()), *steps])


@router.get("/jobs", responses=gives(list[Progress]))
def list_jobs(caller: Calling, limit: Annotated[int, Query(ge=0, le=1000)] = 20) -> Response:
    """Every unfinished job and the latest `limit`, oldest first."""
    return as_json([shown(caller, progress) for progress in caller.mill.jobs(limit)])


@router.get("/jobs/{job}", responses=gives(Progress))
def job_status(caller: Calling, job: JobId) -> Response:
    return as_json(shown(caller, caller.mill.job(job).progress()))


@router.get("/jobs/{job}/errors", responses=gives(dict[str, int]))
def job_errors(
    mill: Mill, job: JobId, status: Annotated[str, Query(pattern="^(failed|skipped)$")] = "failed"
) -> Response:
    """How many items ended with each code, commonest first."""
    return as_json(mill.job(job).error_counts(status))


@router.get("/jobs/{job}/timings", responses=gives(list[Timing]))
def job_timings(caller: Calling, job: JobId) -> Response:
    """Where the workers' time went. Empty but for an operator, since tenants share computation."""
    timings = caller.mill.job(job).timings()
    return as_json(timings if caller.is_operator else [])


@router.get("/jobs/{job}/webhook", responses=gives(webhooks.Delivery))
def job_webhook(mill: Mill, job: JobId) -> Response:
    job_id = mill.job(job).id
    with mill.store.read() as tx:
        delivery = webhooks.delivery_of(tx, job_id)
    if delivery is None:
        raise NotFound(f"Job {job} has no webhook.")
    return as_json(delivery)


@router.post("/jobs/{job}/cancel", responses=gives(Count))
def cancel(mill: Mill, job: JobId) -> Response:
    """End the job's unfinished items, and count them. Finished results are kept."""
    return as_json(Count(mill.job(job).cancel()))


@router.post("/jobs/{job}/retry", responses=gives(Count))
def retry(
    caller: Calling, job: JobId, code: Annotated[str, Query(pattern="^[A-Za-z0-9_-]*$")] = ""
) -> Response:
    """Run the job's failed items again, or just those with the error `code`, and count them."""
    if not caller.mill.job(job).progress().failed:
        return as_json(Count(0))
    caller.pay()
    return as_json(Count(caller.mill.accept_retry(job, code=code or None)))


@router.get("/watches", responses=gives(list[Watch]))
def watches(mill: Mill) -> Response:
    """The server's folders and prefixes in which a reindex looks for this tenant's new files."""
    return as_json(mill.watches())


@router.get("/workers", responses=gives(list[Worker]))
def workers(caller: Calling) -> Response:
    """Empty but for an operator."""
    return as_json(caller.mill.workers() if caller.is_operator else [])
