"""The multivariate Student t family: clusters with heavy tails."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

from emcore.arrays import Array, Parameters
from emcore.covariance.structure import Covariance
from emcore.data.table import Table
from emcore.families.base.family import Footprint, Settings, Taken
from emcore.families.base.fixed_means import with_fixed_means
from emcore.families.base.normal_law import Normal
from emcore.families.base.tails import FREEDOM, HeavyTails, StudentDistribution
from emcore.families.gaussian import Elliptical, GaussianEmission
from emcore.parameters.given import Given
from emcore.parameters.quantities import Quantity


@dataclass(frozen=True, eq=False)
class StudentEmission(HeavyTails, GaussianEmission):
    matrices_key = "scales"

    def _normal_step(self, moments: Array, masses: Array, parameters: Parameters) -> Parameters:
        means, scatter = with_fixed_means(
            self, parameters, *self._moved_means(moments, parameters["coefficients"])
        )
        scales = self.covariance.estimate(scatter, masses, parameters["covariances"])
        return {"coefficients": means, "covariances": scales}

    def _normal_gradients(self, moments: Array, masses: Array, parameters: Parameters) -> Parameters:
        return self._gradients(moments, masses, parameters["covariances"])


class StudentT(Elliptical):
    type: Literal["student_t"]

    title = "Student-t"
    purpose = "clusters with outliers"
    emission_class = StudentEmission
    examples: ClassVar[tuple[dict[str, Any], ...]] = ({"columns": ["y", "gappy"]}, {"columns": ["y"]})

    def footprint(self, table: Table, taken: Taken, settings: Settings) -> Footprint:
        normal = super().footprint(table, taken, settings)
        return replace(normal, row_numbers=normal.row_numbers + 2, nanoseconds=normal.nanoseconds + 2)

    def _distribution(self, given: Given, centres: Array, structure: Covariance, matrices: Array) -> Normal:
        freedom = given["degrees_of_freedom"].array(len(centres))
        return StudentDistribution.of(self.named_columns(), centres, structure, matrices, freedom)

    def _spread_quantities(self, given: Given, structure: Covariance) -> Iterator[Quantity]:
        yield from structure.quantities(given, "scales", self.named_columns(), "scale", "co-scale")
        yield FREEDOM
