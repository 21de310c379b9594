"""A factor model outside its fit: its size, its distribution and its estimates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from emcore.arrays import Array
from emcore.covariance.spread import Spread
from emcore.data.matrix import Matrix
from emcore.data.table import Table
from emcore.data.terms import plain_terms
from emcore.families.base.distributions import NO_INPUTS, Inputs, Random
from emcore.families.base.family import NUMBER_BYTES, Footprint
from emcore.families.base.law import Law
from emcore.families.base.normal_law import Normal
from emcore.families.factor.blocks import factor_blocks
from emcore.families.factor.emission import FactorEmission, nanoseconds
from emcore.parameters.given import Given
from emcore.parameters.quantities import COMPONENT, Quantity, by_column


def factor_footprint(table: Table, columns: Sequence[str], factors: int) -> Footprint:
    size, gappy = len(columns), any(table.may_lack(name) for name in columns if name in table)
    factors = min(factors, size)
    return Footprint(
        variables=size,
        row_numbers=size * (3.5 if gappy else 1),
        features=size,
        parameters=size * (2 + factors),
        mirrored=size,
        common=size,
        statistics=(size + factors) * (50 + 7 * factors + gappy * factors**2),  # with the M-step's arrays
        result_bytes=NUMBER_BYTES * size * (2 + factors) + 3 * size,
        nanoseconds=nanoseconds(size, factors, gappy),
    )


@dataclass(frozen=True, eq=False)
class FactorNormal(Normal):
    """Its `roots` are those of the noise alone."""

    loadings: Array

    def covariance(self, component: int, among: list[int]) -> Array:
        own = self.loadings[component, among]
        return own @ own.T + np.diag(self.roots[component, among, 0] ** 2)

    def draw(self, components: Array, rng: Random, inputs: Inputs = NO_INPUTS) -> Array:
        out = super().draw(components, rng)
        for k, own in enumerate(self.loadings):
            rows = np.flatnonzero(components == k)
            out[:, rows] += own @ rng.standard_normal((own.shape[1], len(rows)))
        return out


def factor_law(given: Given, components: int, columns: list[str], factors: int) -> Law:
    spread = Spread.unbounded(len(columns))

    def distributions() -> list[Normal]:
        blocks = factor_blocks(components, factors, spread.origins, spread.scales, spread.least)
        means, loadings, noise = (block.parse(given) for block in blocks)
        spreads = np.sqrt(noise + (loadings**2).sum(axis=2))
        return [FactorNormal(columns, means, spreads, np.sqrt(noise)[:, :, None], loadings)]

    def quantities() -> Iterator[Quantity]:
        yield from by_column("mean", "means", columns)
        for j in range(factors):
            for d, name in enumerate(columns):
                yield Quantity(f"loading {name} on factor {j + 1}", ("loadings", COMPONENT, d, j))
        yield from (
            own._replace(form="variance") for own in by_column("noise sd", "noise_variances", columns)
        )

    return Law(
        lambda rows: FactorEmission(rows, Matrix.raw(rows, plain_terms(columns)), spread, factors),
        quantities,
        distributions,
    )
