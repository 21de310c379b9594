"""A resolved model's design: the columns and lags that it reads, and so the rows that count."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from emcore.arrays import Array
from emcore.data.matrix import Matrix
from emcore.data.rows import Rows
from emcore.data.series import Series
from emcore.data.table import Table
from emcore.data.terms import Term, Variable
from emcore.families.base.family import Needs
from emcore.model.spec import ModelSpec
from emcore.regimes.base import Regime


@dataclass(frozen=True)
class Design:
    """It is the same for a fit and for its predictions."""

    spec: ModelSpec
    needs: Needs
    gating: Sequence[Variable]  # the predictors of the switching

    @classmethod
    def of(cls, spec: ModelSpec, columns: Container[str]) -> "Design":
        """A predictor such as `y[-1]` is a lag, unless it is among the `columns`."""
        return cls(spec, spec.needs(), [Variable.parse(name, columns) for name in spec.switches.predictors])

    @cached_property
    def chain(self) -> bool:
        return self.spec.switches.regime.sequential

    @cached_property
    def outcomes(self) -> list[str]:
        return [*self.needs.numbers, *self.needs.labels]

    @cached_property
    def inputs(self) -> list[Variable]:
        return list(dict.fromkeys([*self.needs.inputs, *self.gating]))

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.outcomes, *(variable.column for variable in self.inputs)]))

    @cached_property
    def lagged(self) -> list[str]:
        return list(dict.fromkeys(name for name, lag in self.inputs if lag))

    @cached_property
    def largest_lag(self) -> int:
        return max((variable.lag for variable in self.inputs), default=0)

    @cached_property
    def presample(self) -> int:
        return self.largest_lag if self.needs.presample is None else self.needs.presample

    @property
    def ordered(self) -> bool:
        """Whether a row depends on those before it."""
        return self.chain or self.presample > 0

    def rows(self, table: Table, series: Series) -> Rows:
        breadth = len(self.outcomes) + len(self.inputs)
        positions = opens = None
        if self.ordered:
            ages = series.ages()
            positions = np.flatnonzero(ages >= self.presample) if self.presample else None
            opens = (ages if positions is None else ages[positions]) == self.presample if self.chain else None
        bare = Rows(table, series, breadth, positions)
        return Rows(table, series, breadth, positions, opens, skipped=self._skipped(bare))

    def _skipped(self, rows: Rows) -> Array | None:
        table, skipped = rows.table, rows.lacking(self.inputs)
        gaps = [table.missing(name) for name in self.needs.numbers]
        gaps += [table.labels(name)[0] < 0 for name in self.needs.labels]
        if all(gap is not None for gap in gaps):
            empty = rows.pick(np.logical_and.reduce(gaps))  # type: ignore[arg-type]
            skipped = empty if skipped is None else skipped | empty
        return skipped if skipped is not None and skipped.any() else None

    def regime(self, rows: Rows, matrix: Callable[[Rows, list[Term]], Matrix]) -> Regime:
        return self.spec.switches.regime.of(rows, lambda: matrix(rows, [(own,) for own in self.gating]))
