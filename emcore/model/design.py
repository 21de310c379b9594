"""What a resolved model reads from a table, and its regime: for fits and predictions alike."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from emcore.arrays import Array
from emcore.data.matrix import Matrix
from emcore.data.rows import Rows
from emcore.data.series import Series
from emcore.data.table import Table
from emcore.data.terms import Term, Variable
from emcore.families.base.emission import Needs
from emcore.families.registry import family
from emcore.regimes.base import Regime
from emcore.regimes.gated_markov import GatedMarkov
from emcore.regimes.gated_mixture import GatedMixture
from emcore.regimes.logit import Logit
from emcore.regimes.markov import Markov
from emcore.regimes.mixture import Mixture
from emcore.regimes.stationary import StationaryMarkov


def lacking(rows: Rows, variables: Sequence[Variable]) -> Array | None:
    """Which rows lack one of the variables, or None if no column has a gap."""
    gaps = [rows.pick(gap, lag) for name, lag in variables if (gap := rows.table.missing(name)) is not None]
    return np.logical_or.reduce(gaps) if gaps else None


@dataclass(frozen=True)
class Reading:
    spec: Any
    needs: Needs
    gating: Sequence[Variable]

    @classmethod
    def of(cls, spec: Any, columns: Container[str]) -> "Reading":
        gating = [Variable.parse(name, columns) for name in spec.switching.predictors]
        return cls(spec, family(spec.type).needs(spec), gating)

    @property
    def chain(self) -> bool:
        return bool(self.spec.switching.type == "markov")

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
        given = getattr(self.spec, "presample", None)
        return self.largest_lag if given is None else given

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
        table, skipped = rows.table, lacking(rows, self.inputs)
        gaps = [table.missing(name) for name in self.needs.numbers]
        gaps += [table.labels(name)[0] < 0 for name in self.needs.labels]
        if all(gap is not None for gap in gaps):
            empty = rows.pick(np.logical_and.reduce(gaps))  # type: ignore[arg-type]
            skipped = empty if skipped is None else skipped | empty
        return skipped if skipped is not None and skipped.any() else None

    def regime(self, rows: Rows, matrix: Callable[[Rows, list[Term]], Matrix]) -> Regime:
        if self.gating:
            logit = Logit(matrix(rows, [(variable,) for variable in self.gating]))
            return GatedMarkov(rows, logit) if self.chain else GatedMixture(rows, logit)
        if not self.chain:
            return Mixture(rows)
        return StationaryMarkov(rows) if self.spec.switching.initial == "stationary" else Markov(rows)
