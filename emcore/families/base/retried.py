"""M-steps that hold a Newton step. Such a step can lose, and the driver then retries with less of it."""

from abc import abstractmethod

from emcore.arrays import Parameters, Statistics
from emcore.families.base.emission import Emission, Revisit


class RetriedSteps(Emission):
    may_overshoot = True

    @abstractmethod
    def stepped(self, statistics: Statistics, parameters: Parameters, share: float) -> Parameters:
        """The M-step, with this share of its Newton step. With a share of 0 it must not lose."""

    def maximize(self, statistics: Statistics, parameters: Parameters) -> Parameters:
        return self.stepped(statistics, parameters, 1.0)

    def retry(
        self, statistics: Statistics, parameters: Parameters, share: float, revisit: Revisit
    ) -> Parameters:
        return self.stepped(statistics, parameters, share)
