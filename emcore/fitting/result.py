"""A fitted model. It is its result and nothing more, so one read back from JSON behaves the same."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from emcore import cluster
from emcore import threads as pool
from emcore.arrays import Array
from emcore.covariance.diagonal import whole_matrices
from emcore.data.slots import FEW_SLOTS
from emcore.data.sources import is_dask_frame
from emcore.data.table import Table, as_table
from emcore.errors import InputError
from emcore.fitted.evaluation.scores import Evaluation
from emcore.fitted.forecast import Forecast
from emcore.fitted.forecast.intervals import rows_of_steps
from emcore.fitted.predictions import Predictions
from emcore.fitting.interface import Fitted
from emcore.fitting.kinds import fitted_of, kind_of
from emcore.notes import Note
from emcore.report.estimates import EstimateTable
from emcore.report.notebook import as_html

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Estimates(Mapping[str, Any]):
    """The result's `parameters`. By key they are as in JSON; as attributes, numeric ones are arrays.

    Diagonal matrices too wide for the JSON are built from the `variances` when they are asked for.
    """

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = values

    def __getitem__(self, key: str) -> Any:
        if key not in self._values and key in ("covariances", "scales") and "variances" in self._values:
            variances = self._values["variances"]
            has_subcomponents = isinstance(variances[0][0], list)
            return list(map(whole_matrices, variances)) if has_subcomponents else whole_matrices(variances)
        return self._values[key]

    def __contains__(self, key: object) -> bool:
        return key in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __getattr__(self, name: str) -> Any:
        if name in ("covariances", "scales") and name not in self._values and "variances" in self._values:
            return self.variances[..., None] * np.eye(self.variances.shape[-1])
        if name.startswith("_") or name not in self._values:
            raise AttributeError(f"This model has no parameter {name!r}.")
        if name == "parts":
            return [Estimates(part) for part in self._values[name]]
        try:
            return np.array(self._values[name], dtype=np.float64)
        except TypeError:
            return self._values[name]

    def __repr__(self) -> str:
        return f"Estimates({self._values!r})"


def _is_pandas(data: Any) -> bool:
    return hasattr(data, "iloc") and not is_dask_frame(data)


class Fit:
    """Each field of the result is an attribute."""

    model: dict[str, Any]
    parameters: Estimates
    standard_errors: Estimates | None
    log_likelihood: float
    observations: float
    free_parameters: int
    aic: float
    bic: float
    criterion: str
    converged: bool
    stop_reason: str
    solver: str
    iterations: int
    e_steps: int
    trace: list[float]
    candidates: list[dict[str, Any]]
    optima: list[dict[str, Any]]
    warnings: list[Note]
    roles: dict[str, Any]
    data_columns: list[str]
    state: dict[str, Any] | None
    # Of a mixture or a chain.
    icl: float
    entropy: float
    shares: list[float]
    durations: list[float | None] | None
    labels: list[Any] | None
    stand_ins: dict[str, float] | None
    # Of a state space.
    inputs: list[str]
    poles: list[Any]
    # With the criterion `cv`.
    cv: float
    held_out_log_likelihood: float

    def __init__(self, result: dict[str, Any]) -> None:
        self._result = result

    @classmethod
    def from_dict(cls, result: Mapping[str, Any]) -> "Fit":
        """From `to_dict()`, or from the result of a job."""
        model = result.get("model") if isinstance(result, Mapping) else None
        if not isinstance(model, Mapping):
            raise InputError("This is not the result of a fit: it has no 'model'.", "model")
        for key in kind_of(str(model.get("type"))).required:
            if key not in result:
                raise InputError(f"This is not the result of a fit: it has no {key!r}.", key)
        return cls(dict(result))

    def to_dict(self) -> dict[str, Any]:
        return json.loads(json.dumps(self._result))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._result:
            raise AttributeError(f"A fit has no field {name!r}.")
        value = self._result[name]
        return Estimates(value) if name in ("parameters", "standard_errors") and value is not None else value

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._result]

    def __repr__(self) -> str:
        ending = "converged" if self.converged else "not converged"
        return f"<Fit: {self._fitted.description}, log-likelihood {self.log_likelihood:.4f}, {ending}>"

    def _repr_html_(self) -> str:
        return as_html(self._result, self.estimates())

    @cached_property
    def _fitted(self) -> Fitted:
        return fitted_of(self._result)

    @property
    def size(self) -> int:
        """The number of components, or of states."""
        return self._fitted.options.model.sizes[0]

    def __getstate__(self) -> dict[str, Any]:
        return {"_result": self._result}

    def predict(self, data: Any, state: Any = "new", *, threads: pool.Threads = None) -> Predictions:
        """`state` is "new", "initial", "end", or the `state` of earlier predictions.

        Each field is worked out when it is first read, from a copy of the data.
        Of a Dask frame it gives the flat table of predictions, as a lazy Dask frame.
        """
        if is_dask_frame(data):
            return cluster.predicted(self._result, data, state)
        table = as_table(data)
        with pool.using(threads, table.is_small):
            answers = self._fitted.predict(table, state)
        return answers.changed(index=data.index) if _is_pandas(data) else answers

    def evaluate(self, data: Any, state: Any = "new", *, threads: pool.Threads = None) -> Evaluation:
        """How well the fit predicts `data`: its log-likelihood, and each target's error and coverage.

        `state` is as for `predict`. Give "end" for rows that follow the fitted ones.
        """
        if is_dask_frame(data):
            raise InputError(
                "`evaluate` needs its rows in memory. Give it `frame.compute()`, or a part.", "data"
            )
        with pool.using(threads):
            return self._fitted.evaluate(as_table(data), state)

    def named(self, data: Any) -> Table:
        """The data under the fit's own column names, as `predict` matches them."""
        return self._fitted.named(as_table(data))

    def component_means(self, data: Any) -> Array:
        """rows × components × outcomes: what each component alone expects."""
        with pool.using(None):
            return self._fitted.component_means(as_table(data))

    def free_energy(self, data: Any, q: Any) -> float:
        """F(q) = E_q[ln p(x, z)] + H(q) of a mixture, for responsibilities `q` of shape rows × components."""
        with pool.using(None):
            return self._fitted.free_energy(as_table(data), q)

    def forecast(
        self,
        steps: int,
        level: float = 0.9,
        state: Any = "end",
        series: Any = None,
        data: Any = None,
        seed: int = 0,
    ) -> Forecast:
        """The predictive mean and central interval of each outcome, for each of the next `steps` rows."""
        with pool.using(None):
            answers = self._fitted.forecast(steps, level, state, series, data, seed)
        if not _is_pandas(data):
            return answers
        rows = rows_of_steps(
            as_table(data).spelled(self._fitted.options.roles), self._fitted.options, series, steps
        )
        return answers if rows is None else replace(answers, index=data.index[rows])

    def sample(self, rows: int, seed: int = 0, *, data: Any = None, state: Any = "new") -> dict[str, Array]:
        """Simulated columns, and the `component` of each row. `data` gives the predictors."""
        with pool.using(None, small=isinstance(rows, int) and rows <= FEW_SLOTS and data is None):
            return self._fitted.sample(rows, seed, data, state)

    def estimates(self) -> EstimateTable:
        """The parameters as labelled rows, with a value and a standard error for each component."""
        return self._fitted.estimates()

    def summary(self) -> str:
        """What `emservice fit` prints."""
        return self._fitted.summary()

    def plot(self, data: Any) -> "Figure":
        """The fit drawn over `data`, as a Matplotlib figure."""
        with pool.using(None):
            return self._fitted.figure(as_table(data))

    def render(self, data: Any, format: str = "png", *, narrow: bool = False) -> bytes:
        """That figure as a `png`, `svg` or `pdf` file. `narrow` stacks its panels, for a phone."""
        from emcore.report.plot import render  # Matplotlib takes long to load
        from emcore.report.stacked import stacked

        return render(stacked(self.plot(data)) if narrow else self.plot(data), format)
