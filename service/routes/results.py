"""What a job that succeeded gives: its result, predictions, evaluations, forecasts, estimates and plot."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from emcore.fitted.evaluation.scores import Evaluation
from emcore.report.estimates import EstimateTable
from service import answers, bodies, openapi, shapes
from service.auth import Reader
from service.dependencies import JobId, page_files_of, pool_of
from service.errors import Refusal
from service.replies import raw

router = APIRouter(prefix="/v1/jobs/{id}", tags=["results"])

Format = Annotated[
    Literal["json", "csv", "parquet"], Query(description="A file is one flat table of all rows.")
]
TABLE = raw(*answers.FILE_TYPES.values())


@router.get("/result", response_model=shapes.Result)
async def get_result(request: Request, owner: Reader, id: JobId) -> Response:
    """The fitted model. 409 while there is none."""
    return await pool_of(request).run(request, owner, answers.result, owner, id)


@router.get("/predictions", response_model=shapes.PredictionsPage, responses=TABLE)
async def get_predictions(
    request: Request,
    owner: Reader,
    id: JobId,
    offset: Annotated[int, Query(ge=0, le=2**53)] = 0,
    limit: Annotated[int, Query(ge=1, le=2**53)] = 10_000,
    format: Format = "json",
) -> Response:
    """Predictions for the job's own data, one entry for each row."""
    pool, files = pool_of(request), page_files_of(request)
    if format != "json":
        return await pool.run(request, owner, answers.predictions_file, owner, id, format)
    with files.opened(owner, id) as file:
        try:
            return await pool.run(
                request, owner, answers.predictions_page, owner, id, offset, limit, file=file
            )
        except Refusal as refusal:
            if refusal.response.status_code == 404:  # deleted through another API, or expired
                files.drop(owner, id)
            raise


@router.post(
    "/predict",
    response_model=shapes.Predictions,
    responses=TABLE,
    openapi_extra=openapi.json_body(bodies.PredictSpec, openapi.PREDICT_EXAMPLES),
)
async def predict(request: Request, owner: Reader, id: JobId, format: Format = "json") -> Response:
    """Predictions for new data. With a chain or lags, pass each reply's `state` to the next call."""
    body = await bodies.read(request)
    return await pool_of(request).run(request, owner, answers.predict, owner, id, body, format)


@router.post(
    "/evaluate",
    response_model=Evaluation,
    openapi_extra=openapi.json_body(bodies.EvaluateSpec, openapi.PREDICT_EXAMPLES),
)
async def evaluate(request: Request, owner: Reader, id: JobId) -> Response:
    """How well the model predicts any data. For rows that follow the fitted ones, give the `state` "end"."""
    body = await bodies.read(request)
    return await pool_of(request).run(request, owner, answers.evaluate, owner, id, body)


@router.post(
    "/forecast",
    response_model=shapes.Forecast,
    openapi_extra=openapi.json_body(bodies.ForecastSpec, openapi.FORECAST_EXAMPLES),
)
async def forecast(request: Request, owner: Reader, id: JobId) -> Response:
    """The mean, an interval and the component probabilities at each step ahead."""
    body = await bodies.read(request)
    return await pool_of(request).run(request, owner, answers.forecast, owner, id, body)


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
