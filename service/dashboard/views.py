"""A job's fit as people read it: a table of estimates, and a plot."""

from typing import Literal

from fastapi import APIRouter, Request, Response
from pydantic_core import from_json

import emcore
from service.auth import Reader
from service.dependencies import JobId, fitted, store_of, succeeded_job
from service.report.estimates import Estimates, estimates

router = APIRouter(prefix="/v1/jobs/{id}", tags=["results"])

MEDIA_TYPES = {"png": "image/png", "svg": "image/svg+xml", "pdf": "application/pdf"}
#: Memory for each row and component, with the predictions that a plot is drawn from.
_BYTES = 32


@router.get("/estimates")
def get_estimates(request: Request, owner: Reader, id: JobId) -> Estimates:
    """The parameters as labelled rows, with a value and a standard error for each component."""
    store = store_of(request)
    return estimates(from_json(store.result(succeeded_job(store, owner, id))))


@router.get(
    "/plot",
    response_class=Response,
    responses={200: {"content": {media: {} for media in MEDIA_TYPES.values()}}},
)
def get_plot(
    request: Request, owner: Reader, id: JobId, format: Literal["png", "svg", "pdf"] = "png"
) -> Response:
    """The fit drawn over the job's own data, with the panels that suit its model."""
    from service.report.plot import render  # Matplotlib loads on the first plot

    store, (job, fit) = store_of(request), fitted(request, owner, id)
    table = emcore.as_table(store.data(job))
    cells = table.rows * ((job.summary.components if job.summary else 1) + 2)
    store.settings.enforce("max_job_memory_bytes", cells * _BYTES, "bytes of memory for this plot")
    return Response(render(fit, table, job.spec, format), media_type=MEDIA_TYPES[format])
