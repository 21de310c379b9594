"""EM for a model of your own: the genetic linkage example of Dempster, Laird and Rubin (1977).

Four counts have the probabilities ½ + θ/4, (1-θ)/4, (1-θ)/4 and θ/4. What is hidden is how the first
count splits between its two terms. `run_em` supplies the iteration, the stopping and the acceleration.
"""

import numpy as np

import emcore


class Linkage:
    def __init__(self, counts):
        self.counts = np.array(counts)

    def expect(self, theta):
        """The expected count behind the first θ/4, and the log-likelihood but for a constant."""
        probabilities = np.array([2 + theta, 1 - theta, 1 - theta, theta]) / 4
        return self.counts[0] * theta / (2 + theta), self.counts @ np.log(probabilities)

    def maximize(self, hidden, theta):
        return (hidden + self.counts[3]) / (hidden + self.counts[1:].sum())


def show(progress):
    print(f"{progress.iteration:2}  theta {progress.parameters():.8f}  ln L {progress.log_likelihood:.10f}")


if __name__ == "__main__":
    result = emcore.run_em(Linkage([125, 18, 20, 34]), 0.5, tolerance=1e-12, on_iteration=show)
    print(f"theta = {result.parameters:.7f} ({result.stop_reason})")
