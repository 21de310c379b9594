"""A job's fit as people read it: a table of estimates, and a plot."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from emcore.report.estimates import EstimateTable
from service import answers
from service.auth import Reader
from service.dependencies import JobId, pool_of

router = APIRouter(prefix="/v1/jobs/{id}", tags=["results"])


@router.get("/estimates", response_model=EstimateTable)
async def get_estimates(request: Request, owner: Reader, id: JobId) -> Response:
    """The parameters as labelled rows, with a value and a standard error for each component."""
    return await pool_of(request).run(request, owner, answers.estimates, owner, id)


@router.get(
    "/plot",
    response_class=Response,
    responses={200: {"content": {media: {} for media in answers.IMAGE_TYPES.values()}}},
)
async def get_plot(
    request: Request,
    owner: Reader,
    id: JobId,
    format: Literal["png", "svg", "pdf"] = "png",
    narrow: Annotated[bool, Query(description="Stacks the panels, for a phone.")] = False,
) -> Response:
    """The fit drawn over the job's own data, with the panels that suit its model."""
    return await pool_of(request).run(request, owner, answers.plot, owner, id, format, narrow)
