"""A fitted state-space model, as `Fit` uses it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NoReturn

from emcore.arrays import Array
from emcore.data.table import Table
from emcore.errors import InputError
from emcore.fitted.evaluation.scores import Evaluation, Tally, evaluation
from emcore.fitted.forecast.intervals import Intervals
from emcore.options import Options
from emcore.report.estimates import EstimateTable
from emcore.report.summary import summary_of
from emcore.statespace.estimates import estimates
from emcore.statespace.forecast import forecast, sample
from emcore.statespace.model import StatePredictions, SystemModel

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _refuse(call: str) -> NoReturn:
    raise InputError(f"`{call}` needs components, and a 'state_space' model has none.", "model", "type")


class FittedStateSpace:
    def __init__(self, result: Mapping[str, Any]) -> None:
        self.result, self._model = result, SystemModel(result)

    @property
    def options(self) -> Options:
        return self._model.options

    @property
    def description(self) -> str:
        count = self.result["model"]["states"]
        return f"state_space, {count} state{'s' * (count != 1)}"

    def named(self, table: Table) -> Table:
        return self._model.named(table)

    def predict(self, table: Table, state: Any) -> StatePredictions:
        return self._model.predict(table, state)

    def evaluate(self, table: Table, state: Any) -> Evaluation:
        model = self._model
        run, outputs = model.run(model.named(table), model.state(state)), model.spec.outputs
        one_step, free_run, signals = Tally(outputs), Tally(outputs), run.signals
        for tally, (means, variances) in ((one_step, run.one_step()), (free_run, run.blind().one_step())):
            for j, name in enumerate(outputs):
                tally.add_normal(name, signals.outputs[:, j], means[:, j], variances[:, j])
        log_likelihood = run.smoother.row_terms[signals.observed.any(axis=1)].sum()
        return evaluation(log_likelihood, signals.observations, one_step, free_run, run.notes)

    def component_means(self, table: Table) -> Array:
        _refuse("component_means")

    def free_energy(self, table: Table, q: Any) -> float:
        _refuse("free_energy")

    def forecast(self, steps: int, level: float, state: Any, series: Any, data: Any, seed: int) -> Intervals:
        return forecast(self._model, steps, level, state, series, data, seed)

    def sample(self, rows: int, seed: int, data: Any, state: Any) -> dict[str, Array]:
        return sample(self._model, rows, seed, data, state)

    def estimates(self) -> EstimateTable:
        return estimates(self._model)

    def summary(self) -> str:
        return summary_of(self.result, self.estimates(), self.result["criterion"])

    def figure(self, table: Table) -> "Figure":
        from emcore.statespace.plot import figure  # Matplotlib takes long to load

        return figure(self._model, table)
