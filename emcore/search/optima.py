"""Local optima, and how they are ranked."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from emcore.arrays import Array, Parameters
from emcore.covariance.collapse import Health
from emcore.data.rows import Chunk, Rows
from emcore.driver.em import Run
from emcore.families.base.emission import Emission
from emcore.kernels.kmeans import likeliest
from emcore.kernels.mixture import posterior_sums
from emcore.model.model import Model
from emcore.parameters.groups import Groups
from emcore.search.checkpoint import stored

_FEW_ROWS = 10


@stored
@dataclass(frozen=True)
class Standing:
    """What a run is judged by, besides its likelihood."""

    sizes: Array  # each component's weight of rows
    health: Array
    entropy: float
    clarity: float  # the lowest, over components, of the posterior that a component's own rows give it
    sound: bool
    excess: float  # by how much the likelihood overstates the probability of rounded values
    occam: float  # the evidence less the likelihood, up to a constant


def row_sums(rows: Rows, chunk: Chunk, responsibilities: Array) -> Array:
    """4 × components: Σ p, -Σ p·ln p, Σ p², and Σ p as if a subsample had not given any row better odds."""
    sums = posterior_sums(responsibilities, rows.weights, chunk.start)
    if rows.grouped:  # a series has one class, whose entropy counts once
        fractions = rows.fractions[chunk.span]
        sums[1] = posterior_sums(responsibilities * fractions, rows.weights[chunk.span] * fractions, 0)[1]
    plain = sums[0] if rows.emphasis is None else responsibilities @ rows.lay(1 / rows.emphasis)[chunk.span]
    return np.concatenate([sums, plain[None]])


def standings(emission: Emission, parameters: Parameters, groups: Groups, sums: Array) -> list[Standing]:
    """For each run of a stack, from its `row_sums`."""
    health, excess, occam = emission.review(parameters, sums[3], groups)
    starts = groups.bounds[:-1]
    totals = np.add.reduceat([sums[1], excess, occam], starts, axis=1).tolist()
    clarities = np.minimum.reduceat(sums[2] / sums[0], starts).tolist()
    sound = (np.maximum.reduceat(health, starts) < Health.HEAPED).tolist()
    return [
        Standing(sums[0, span], health[span], max(entropy, 0.0), clarity, is_sound, own_excess, own_occam)
        for span, clarity, is_sound, entropy, own_excess, own_occam in zip(
            groups.spans, clarities, sound, *totals, strict=True
        )
    ]


def _all_row_sums(parameters: Parameters, model: Model) -> Array:
    return model.visit(parameters, lambda chunk, own, _: row_sums(model.rows, chunk, own))


def standing_of(model: Model, parameters: Parameters) -> Standing:
    sums = model.total(partial(_all_row_sums, parameters))
    return standings(model.emission, parameters, Groups([model.components]), sums)[0]


def standing_after(model: Model, run: Run) -> Standing:
    """A component that closes in on a far outlier loses its digits before it is narrow, and the step fails.
    That is a collapse too."""
    standing = standing_of(model, run.parameters)
    few = standing.sizes < min(model.free_for_each, _FEW_ROWS)
    if run.fell_to is None or not few.any():
        return standing
    return replace(standing, health=np.where(few, Health.COLLAPSED, standing.health), sound=False)


@stored
@dataclass(frozen=True)
class Optimum:
    """A run as far as it has got. Once many are kept, the lesser ones have labels in place of parameters."""

    number: int  # of the run, in the progress
    run: Run
    standing: Standing
    origins: Sequence[int]  # the independent starts that led here, directly or by moves
    failures: int = 0  # rounds of moves from here that brought nothing
    labels: Array | None = None
    polished: bool = False  # whether it has been taken to the user's tolerance

    @property
    def merit(self) -> float:
        """The likelihood, with no rounded value worth more than its cell."""
        return self.run.log_likelihood - self.standing.excess

    def score(self, by_evidence: bool) -> float:
        return self.merit + self.standing.occam if by_evidence else self.merit

    def without_parameters(self, labels: Array | None = None) -> "Optimum":
        run = Run(None, self.run.trace[-1:], self.run.converged, self.run.fell_to)
        return replace(self, run=run, labels=labels)


def ranked(optima: Iterable[Optimum], by_evidence: bool) -> list[Optimum]:
    """The winner first. A sound fit beats a degenerate one, whatever their scores."""
    return sorted(optima, key=lambda own: (not own.standing.sound, -own.score(by_evidence)))


def merged(known: Iterable[Optimum], found: Iterable[Optimum], tolerance: float) -> list[Optimum]:
    """With each found one added or, if it is known already, counted as found again."""
    optima = list(known)
    for new in found:
        for index, old in enumerate(optima):
            if are_same(old, new, tolerance):
                better = new if new.merit > old.merit or old.run.parameters is None else old
                origins = list(dict.fromkeys([*old.origins, *new.origins]))
                failures, polished = max(old.failures, new.failures), old.polished or new.polished
                optima[index] = replace(better, origins=origins, failures=failures, polished=polished)
                break
        else:
            optima.append(new)
    return optima


def are_same(one: Optimum, other: Optimum, tolerance: float) -> bool:
    alike = abs(one.standing.occam - other.standing.occam) < 1 + 10 * tolerance
    return abs(one.merit - other.merit) < tolerance and alike and one.standing.sound == other.standing.sound


def labels_of(model: Model, optimum: Optimum) -> Array:
    """Each row's likeliest component."""
    if optimum.labels is not None:
        return optimum.labels
    return likeliest(model.posterior(optimum.run.parameters).responsibilities)[model.rows.slots].astype(
        np.int16
    )


def adjusted_rand_index(one: Array, other: Array, rows: Rows) -> float:
    """Of two labellings of weighted rows: 1 if they group the rows alike, and 0 if no more so than chance."""
    weights = rows.weights[rows.slots]
    cells = np.unique(one.astype(np.int64) * (int(other.max()) + 1) + other, return_inverse=True)[1]
    tables = (cells, one, other, np.zeros_like(one))
    both, first, second, pairs = (
        float(own @ (own - 1)) for own in (np.bincount(each, weights) for each in tables)
    )
    chance = first * second / max(pairs, 1e-300)
    most = (first + second) / 2 - chance
    return min((both - chance) / most, 1.0) if most > 0 else 1.0
