"""Linear regression with normal noise: mixtures of regressions, switching ARX, and polynomial NARX."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import comb
from typing import Any

import numpy as np

from emcore.arrays import Array, Parameters, summed
from emcore.covariance.structure import Covariance
from emcore.data import redundancy
from emcore.data.matrix import Matrix
from emcore.data.rows import Rows
from emcore.data.table import Table
from emcore.data.terms import INTERCEPT, plain_terms, term_name
from emcore.errors import InputError
from emcore.families.base.columns import Place, Taken
from emcore.families.base.emission import Needs, Pieces
from emcore.families.base.missing import missing_outcomes
from emcore.families.base.normal import Linear
from emcore.families.gaussian import rows_for_noise
from emcore.families.regression import family as regression_spec
from emcore.kernels.matrices import residual_scatter
from emcore.options import Options, as_list
from emcore.parameters.coordinates import Coordinates, Free
from emcore.parameters.given import Given
from emcore.solvers.choice import quickest
from emcore.solvers.problem import FIXED, OWN, SHARED, LeastSquares
from emcore.solvers.solver import Solver

MATRIX_FREE_TERMS = 200
"""From this many terms on, DO-EM never forms XᵀWX. Below it, sweeps on that matrix are quicker."""
_MOST_FEATURES = 40


def _standardised(spec: Any, rows: Rows) -> Matrix:
    """Centring moves the intercept, so it needs one. A shared intercept allows it for shared terms only."""
    terms, shared = regression_spec.terms(spec), set(spec.shared)
    centred = [spec.intercept and (INTERCEPT not in shared or term_name(term) in shared) for term in terms]
    matrix = Matrix.standardised(
        rows, terms + plain_terms(spec.target), centred + [spec.intercept] * len(spec.target)
    )
    targets = range(len(terms), len(matrix.terms))
    for j in redundancy.dependents(matrix, targets, intercept=True):
        reason = "never varies" if matrix.constant[j] else "is a linear function of the other targets"
        raise InputError(f"The target {matrix.names[j]!r} {reason}.", "model", "target")
    return matrix


@dataclass(frozen=True, eq=False)
class Regression(Linear):
    method: Solver

    @classmethod
    def resolve(cls, spec: Any, table: Table, taken: Taken, place: Place) -> Any:
        return regression_spec.resolved(spec, table, taken, place)

    @classmethod
    def needs(cls, spec: Any) -> Needs:
        return Needs(numbers=spec.target, inputs=regression_spec.variables(spec))

    @classmethod
    def rows_needed(cls, spec: Any, components: int) -> int:
        terms = comb(len(regression_spec.variables(spec)) + spec.degree, spec.degree) - (not spec.intercept)
        means = components * (terms - len(spec.shared)) + len(spec.shared)
        return means + rows_for_noise(spec.covariance, components, len(spec.target))

    @classmethod
    def for_fitting(cls, spec: Any, rows: Rows, options: Options) -> "Regression":
        from emcore.families.regression.matrix_free import MatrixFreeRegression

        matrix, outcomes = _standardised(spec, rows), len(spec.target)
        terms = len(matrix.terms) - outcomes
        name = (
            quickest(matrix, terms, max(as_list(spec.components)))
            if options.solver == "auto"
            else options.solver
        )
        method = Solver.named(name, options.inner_steps)
        matrix_free = (
            method.decomposes and terms >= MATRIX_FREE_TERMS and missing_outcomes(matrix, outcomes) is None
        )
        if matrix_free:
            dropped = redundancy.copies(matrix, terms, spec.intercept)
        else:
            dropped = redundancy.dependents(matrix, range(terms), spec.intercept)
        if len(dropped) == terms and not spec.intercept:
            raise InputError(
                "Every term is 0 in all rows, and the model has no intercept.", "model", "intercept"
            )
        notes = redundancy.redundancy_notes([matrix.names[j] for j in dropped])
        matrix = matrix.without(dropped)
        spec = regression_spec.narrowed(spec, list(matrix.terms[:-outcomes])) if dropped else spec
        covariance = Covariance.measured(matrix, outcomes).of_kind(as_list(spec.covariance)[0])
        return (MatrixFreeRegression if matrix_free else cls)(
            spec, rows, matrix, covariance, method, notes=notes
        )

    @classmethod
    def for_predicting(cls, spec: Any, rows: Rows, given: Given) -> "Regression":
        fitted = given["coefficients"].value[0][spec.target[0]]
        terms = [term for term in regression_spec.terms(spec) if term_name(term) in fitted]
        covariance = Covariance.unbounded(len(spec.target)).of_kind(spec.covariance)
        return cls(spec, rows, Matrix.raw(rows, terms + plain_terms(spec.target)), covariance, Solver())

    @property
    def solver(self) -> str:
        return self.method.name

    @cached_property
    def _terms(self) -> list[str]:
        return [INTERCEPT, *self.matrix.names[: -self.outcomes]]

    @cached_property
    def roles(self) -> Array:
        shared = set(self.spec.shared)
        roles = np.array([SHARED if name in shared else OWN for name in self._terms])
        roles[0] = roles[0] if self.spec.intercept else FIXED
        return roles

    @property
    def own_terms(self) -> int:
        return int((self.roles == OWN).sum())

    def _problem(self, moments: Array, parameters: Parameters) -> LeastSquares:
        return LeastSquares.from_moments(
            moments, self.covariance.precisions(parameters["covariances"]), self.roles
        )

    def maximize(self, pieces: Pieces, parameters: Parameters) -> Parameters:
        moments = summed(pieces)
        step = self.method.step(self._problem(moments, parameters))
        return self._moved(parameters, step, residual_scatter(moments, step), moments[:, 0, 0].copy())

    def _moved(self, parameters: Parameters, step: Array, scatter: Array, masses: Array) -> Parameters:
        covariances = self.covariance.estimate(scatter, masses, parameters["covariances"])
        return {"coefficients": parameters["coefficients"] + step, "covariances": covariances}

    def start(self, responsibilities: Array, near: Parameters) -> Parameters:
        pieces = self.gather(responsibilities, near)
        return replace(self, method=Solver(self.method.name)).maximize(pieces, near)

    def slack(self, pieces: Pieces, parameters: Parameters) -> float:
        return self.method.slack(self._problem(summed(pieces), parameters))

    def coordinates(self, components: int) -> dict[str, Coordinates]:
        mask = np.tile(self.roles != FIXED, (components, self.outcomes, 1))
        mask[1:, :, self.roles == SHARED] = False
        index = Free.where(mask).index
        return {
            "coefficients": Free(np.where(self.roles == SHARED, index[0], index)),
            "covariances": self.covariance.coordinates(components),
        }

    def _sums(self, pieces: Pieces) -> tuple[Array, Array, Array]:
        """XᵀW·r, the residuals' scatter, and the masses."""
        moments, terms = summed(pieces), len(self.roles)
        return moments[:, terms:, :terms], moments[:, terms:, terms:], moments[:, 0, 0]

    def gradients(self, pieces: Pieces, parameters: Parameters) -> Parameters:
        gradient, scatter, masses = self._sums(pieces)
        return {
            "coefficients": self.covariance.precisions(parameters["covariances"]) @ gradient,
            "covariances": self.covariance.gradient(scatter, masses, parameters["covariances"]),
        }

    def describe(self, parameters: Parameters) -> dict[str, Any]:
        coefficients = parameters["coefficients"] * self.covariance.scales[:, None]
        coefficients = self.matrix.coefficients_in_data_units(coefficients)
        coefficients[:, :, 0] += self.matrix.centres[-self.outcomes :]
        first = 0 if self.spec.intercept else 1
        return {
            "coefficients": [
                {
                    target: dict(zip(self._terms[first:], line[first:], strict=True))
                    for target, line in zip(self.spec.target, own, strict=True)
                }
                for own in coefficients.tolist()
            ],
            "covariances": self.covariance.describe(parameters["covariances"]),
        }

    def parse(self, given: Given, components: int) -> Parameters:
        first = 0 if self.spec.intercept else 1
        coefficients = np.zeros((components, self.outcomes, len(self._terms)))
        for lines, own in zip(coefficients, given["coefficients"].items(components), strict=True):
            lines[:, first:] = [own[target].named(self._terms[first:]) for target in self.spec.target]
        shared = coefficients[:, :, self.roles == SHARED]
        if not np.allclose(shared, shared[0], rtol=1e-9, atol=0):
            raise given["coefficients"].error("a shared term must have one value in all components.")
        coefficients[:, :, 0] -= self.matrix.centres[-self.outcomes :]
        coefficients = (
            self.matrix.coefficients_in_standard_units(coefficients) / self.covariance.scales[:, None]
        )
        return {
            "coefficients": coefficients,
            "covariances": self.covariance.parse(given["covariances"], components),
        }

    def sort_key(self, parameters: Parameters, shares: Array) -> Array:
        return most_varied(
            parameters["coefficients"].reshape(len(shares), -1), parameters["covariances"][:, 0, 0]
        )

    def blank(self, components: int, rng: np.random.Generator) -> Parameters:
        coefficients = np.zeros((components, self.outcomes, len(self.roles)))
        return {"coefficients": coefficients, "covariances": self.covariance.blank(components)}

    def features(self) -> Array:
        return self.matrix.values[-_MOST_FEATURES:]

    def deviations(self, parameters: Parameters, component: int, weights: Array) -> Array:
        """Residual × term: the rows' pulls on the coefficients, which disagree where two lines share them."""
        terms = self.matrix.values[: -self.outcomes][: _MOST_FEATURES // self.outcomes]
        return pulls(np.nan_to_num(self.residuals(parameters, component)), terms, weights)


def most_varied(coefficients: Array, variances: Array) -> Array:
    """The column of K×P standardised coefficients that differs most, or the variances if all are shared."""
    ranges = np.ptp(coefficients, axis=0)
    return coefficients[:, ranges.argmax()] if ranges.max() > 0 else variances


def pulls(residuals: Array, terms: Array, weights: Array) -> Array:
    """Each residual line times each of an orthonormal basis, under the weights, of 1 and the terms."""
    lines = np.concatenate([np.ones((1, terms.shape[1])), terms])
    values, vectors = np.linalg.eigh((lines * weights) @ lines.T)
    kept = values > 1e-10 * values[-1]
    basis = (vectors[:, kept] / np.sqrt(values[kept])).T @ lines
    return (residuals[:, None] * basis).reshape(-1, terms.shape[1])
