"""A fitted mixture or chain, as a `Fitted`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from emcore.arrays import Array
from emcore.data.table import Table
from emcore.fitted.evaluation.evaluate import evaluate
from emcore.fitted.evaluation.scores import Evaluation
from emcore.fitted.forecast import Forecast, forecast, sample
from emcore.fitted.free_energy import free_energy
from emcore.fitted.model import FittedModel
from emcore.fitted.predictions import Predictions
from emcore.options import Options
from emcore.report.estimates import EstimateTable, estimates
from emcore.report.summary import summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class FittedMixture:
    def __init__(self, result: Mapping[str, Any]) -> None:
        self.result, self.model = result, FittedModel(result)

    @property
    def options(self) -> Options:
        return self.model.options

    @property
    def description(self) -> str:
        model = self.result["model"]
        return f"{model['type']}, {model['components']} components, {model['switching']['type']}"

    def named(self, table: Table) -> Table:
        return self.model.named(table)

    def predict(self, table: Table, state: Any) -> Predictions:
        return self.model.predict(table, state)

    def evaluate(self, table: Table, state: Any) -> Evaluation:
        return evaluate(self.model, table, state)

    def component_means(self, table: Table) -> Array:
        return self.model.component_means(table)

    def free_energy(self, table: Table, q: Any) -> float:
        return free_energy(self.model, table, q)

    def forecast(self, steps: int, level: float, state: Any, series: Any, data: Any, seed: int) -> Forecast:
        return forecast(self.model, steps, level, state, series, data, seed)

    def sample(self, rows: int, seed: int, data: Any, state: Any) -> dict[str, Array]:
        return sample(self.model, rows, seed, data, state)

    def estimates(self) -> EstimateTable:
        return estimates(self.model)

    def summary(self) -> str:
        return summary(self.model)

    def figure(self, table: Table) -> "Figure":
        from emcore.report.plot import figure  # Matplotlib takes long to load

        return figure(self.model, table)
