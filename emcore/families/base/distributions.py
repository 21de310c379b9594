"""What a component says about some columns of a row, in the data's units. Each family has its law."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from emcore.arrays import Array
from emcore.data.cells import reads_as_number
from emcore.families.base.quantiles import mixture_quantiles
from emcore.kernels.simd import STRIP
from emcore.kernels.simulate import colour, pick, to_normal
from emcore.parameters.given import Given

Random = np.random.Generator


@dataclass(frozen=True, eq=False)
class Law(ABC):
    columns: Sequence[str]

    @abstractmethod
    def draw(self, components: Array, rng: Random) -> Array:
        """columns × rows, a row from each of these components."""

    def numbers(self, drawn: Array) -> Array:
        """Draws, with the columns first, as a lag reads them."""
        return drawn

    def cells(self, drawn: Array) -> Array:
        """Draws as a user gets them."""
        return drawn


@dataclass(frozen=True, eq=False)
class Numeric(Law):
    centres: Array  # K×D

    @property
    def means(self) -> Array:
        return self.centres

    @abstractmethod
    def quantiles(self, weights: Array, shifts: Array, levels: Array) -> Array:
        """levels × steps × D, of the mixtures with `weights` (steps×K) moved by `shifts` (steps×K×D)."""


@dataclass(frozen=True, eq=False)
class Normal(Numeric):
    roots: Array  # K×D×D, of the covariances

    @property
    def spreads(self) -> Array:
        return np.linalg.norm(self.roots, axis=2)

    def _white(self, components: Array, rng: Random) -> Array:
        count = len(components) * len(self.columns)
        numbers = rng.random((2, -(-count // (2 * STRIP)) * STRIP))
        to_normal(numbers)
        return numbers.ravel()[:count].reshape(len(components), -1)

    def draw(self, components: Array, rng: Random) -> Array:
        out = np.empty((len(self.columns), len(components)))
        colour(self.centres, self.roots, components, self._white(components, rng), out)
        return out

    def quantiles(self, weights: Array, shifts: Array, levels: Array) -> Array:
        return normal_quantiles(weights, self.centres + shifts, self.spreads, levels)


def normal_quantiles(weights: Array, centres: Array, spreads: Array, levels: Array) -> Array:
    from scipy.special import ndtr, ndtri

    own = centres + spreads * ndtri(levels)[:, None, None, None]
    return mixture_quantiles(lambda x: ndtr((x - centres) / spreads), weights, own, own, levels)


@dataclass(frozen=True, eq=False)
class Student(Normal):
    freedom: Array

    @property
    def means(self) -> Array:
        return np.where(self.freedom[:, None] > 1, self.centres, np.nan)

    def _white(self, components: Array, rng: Random) -> Array:
        freedom = self.freedom[components]
        return super()._white(components, rng) * np.sqrt(freedom / rng.chisquare(freedom))[:, None]

    def quantiles(self, weights: Array, shifts: Array, levels: Array) -> Array:
        from scipy.special import stdtr, stdtrit

        centres, spreads, freedom = self.centres + shifts, self.spreads, self.freedom[:, None]
        own = centres + spreads * stdtrit(freedom, levels[:, None, None, None])
        return mixture_quantiles(lambda x: stdtr(freedom, (x - centres) / spreads), weights, own, own, levels)


@dataclass(frozen=True, eq=False)
class Poisson(Numeric):
    def draw(self, components: Array, rng: Random) -> Array:
        return rng.poisson(self.centres.T[:, components]).astype(np.float64, order="C")

    def cells(self, drawn: Array) -> Array:
        return drawn.astype(np.int64)

    def quantiles(self, weights: Array, shifts: Array, levels: Array) -> Array:
        from scipy.special import pdtr

        rates, reach = self.centres + shifts[None], 10 * np.sqrt(self.centres) + 20
        low, high = np.maximum(rates - reach, 0), rates + reach
        return np.rint(mixture_quantiles(lambda x: pdtr(np.floor(x), rates), weights, low, high, levels))


@dataclass(frozen=True, eq=False)
class Categorical(Law):
    """Of one column. A draw is a position among the `levels`."""

    levels: Sequence[str]
    probabilities: Array  # K × levels

    def draw(self, components: Array, rng: Random) -> Array:
        out = np.empty((1, len(components)))
        pick(self.probabilities.cumsum(axis=1), components, rng.random(len(components)), out[0])
        return out

    def numbers(self, drawn: Array) -> Array:
        values = [float(level if reads_as_number(level) else level == "true") for level in self.levels]
        return np.array(values)[drawn.astype(np.intp)]

    def cells(self, drawn: Array) -> Array:
        return np.array(self.levels, object)[drawn.astype(np.intp)]


def _roots(given: Given, components: int, size: int) -> Array:
    try:
        return np.linalg.cholesky(given.array(components, size, size))
    except np.linalg.LinAlgError:
        raise given.error("each matrix must be symmetric and positive definite.") from None


def _categorical(column: str, lines: Sequence[Given]) -> Categorical:
    levels = list(lines[0][column].value)
    table = Given([line[column].named(levels) for line in lines], lines[0].place[:-1])
    return Categorical([column], levels, table.probabilities(len(lines), len(levels)))


def laws_of(spec: Any, given: Given, components: int) -> list[Law]:
    """They are independent within a component. A regression's is that of its noise."""
    if spec.type == "mixed":
        pairs = zip(spec.parts, given["parts"].items(len(spec.parts)), strict=True)
        return [law for part, own in pairs for law in laws_of(part, own, components)]
    if spec.type == "categorical":
        return [_categorical(column, given["probabilities"].items(components)) for column in spec.columns]
    columns = spec.target if hasattr(spec, "target") else spec.columns
    shape = components, len(columns)
    if spec.type == "poisson":
        return [Poisson(columns, given["rates"].array(*shape))]
    centres = np.zeros(shape) if hasattr(spec, "target") else given["means"].array(*shape)
    if spec.type == "student_t":
        freedom = given["degrees_of_freedom"].array(components)
        return [Student(columns, centres, _roots(given["scales"], *shape), freedom)]
    return [Normal(columns, centres, _roots(given["covariances"], *shape))]
