"""The shapes of the replies that the engine writes, for the schema. Tests hold real replies to them."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from emcore.fitted.evaluation.scores import Evaluation
from worker.jobs.records import Job

Numbers = list[float | None]
#: For each row or step, a number for each component or state. Null where a row has no answer.
Matrix = list[Numbers | None]
Cell = str | float | bool | None


class Alive(BaseModel):
    status: Literal["ok"]


class Ready(Alive):
    workers: int


class Note(BaseModel):
    code: str
    message: str


class SeriesEnd(BaseModel):
    name: str | None
    rows: int
    lagged: dict[str, list[Cell]]
    probabilities: list[float] | None = Field(None, description="Of a chain's components.")
    mean: list[float] | None = Field(None, description="Of a state space's state.")
    covariance: list[list[float]] | None = None


class State(BaseModel):
    """Where each series ended. Pass it on as it is, to continue from there."""

    fit: str | None = None
    start: Literal["new", "initial"] = "new"
    continues_fit: bool = False
    series: list[SeriesEnd]


class Criteria(BaseModel):
    log_likelihood: float | None
    free_parameters: int | None
    aic: float | None
    bic: float | None
    icl: float | None = None
    entropy: float | None = None
    cv: float | None = None
    held_out_log_likelihood: float | None = None


class Candidate(Criteria):
    """It also has the fields of `model` that single it out, and any test's `p_value`."""

    model_config = {"extra": "allow"}

    converged: bool
    collapsed: bool
    chosen: bool
    reason: str | None = Field(None, description="Why it has no fit, or lost whatever its criterion.")


class Optimum(BaseModel):
    log_likelihood: float
    times_found: int
    agreement: float | None = Field(description="The adjusted Rand index with the winner.")
    passed_over: str | None


class Result(Criteria):
    """A fitted model. Fields that are not required are absent from some kinds, or from older results."""

    model: dict[str, Any] = Field(description="As in a job's spec, with every choice settled.")
    parameters: dict[str, Any] = Field(description="Their names follow from the model.")
    standard_errors: dict[str, Any] | None = Field(description="Shaped like `parameters`.")
    roles: dict[str, str | list[str] | None] = {}
    data_columns: list[str] = []
    solver: str | None = None
    criterion: str | None = None
    labels: list[Cell] | None = None
    converged: bool
    stop_reason: str
    iterations: int
    e_steps: int
    trace: Numbers
    observations: float
    shares: list[float] | None = None
    durations: Numbers | None = None
    inputs: list[str] = []
    poles: list[dict[str, float | None]] = []
    state: State | None
    stand_ins: dict[str, float] | None = None
    candidates: list[Candidate]
    optima: list[Optimum] = []
    warnings: list[Note]


class JobWithResult(Job):
    result: Result | None


class Predictions(BaseModel):
    """An entry for each row. A field that has no meaning for the model, or was not asked for, is absent."""

    component: list[int | None] = []
    label: list[Cell] = []
    probabilities: Matrix = []
    filtered: Matrix = []
    smoothed_state: Matrix = []
    smoothed_variance: Matrix = []
    filtered_state: Matrix = []
    filtered_variance: Matrix = []
    log_likelihood: Numbers = []
    expected: dict[str, Numbers] = {}
    imputed: dict[str, list[Cell]] = {}
    kept: dict[str, list[Any]] = {}
    state: State | None
    warnings: list[Note]


class PredictionsPage(Predictions):
    offset: int
    total: int


class Forecast(BaseModel):
    """An entry for each step."""

    mean: dict[str, Numbers]
    lower: dict[str, Numbers]
    upper: dict[str, Numbers]
    probabilities: Matrix = []
    levels: dict[str, dict[str, Numbers]] = {}


class NamedPredictions(Predictions):
    job: str = Field(description="The job that answered.")


class NamedForecast(Forecast):
    job: str = Field(description="The job that answered.")


class NamedEvaluation(Evaluation):
    """`job` is the job that answered."""

    job: str
