"""EM as one would write it in NumPy, for models that no library here fits. Arrays are components × rows."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import digamma, gammaln, softmax

from benchmarks.peers import coefficients
from benchmarks.problems import LEVELS
from benchmarks.timing import Iteration, per_iteration
from tests.emcore.oracles import stationary


class Elliptical:
    """Normal or Student t. Rows with the same cells missing are taken together."""

    def __init__(self, values):
        self.values, seen = values, ~np.isnan(values)
        patterns, numbers = np.unique(seen @ 2 ** np.arange(seen.shape[1]), return_inverse=True)
        groups = [np.flatnonzero(numbers == n) for n in range(len(patterns))]
        self.groups = [(rows, seen[rows[0]], values[rows][:, seen[rows[0]]]) for rows in groups]

    def start(self, given):
        self.means, self.matrices = (
            np.array(given["means"]),
            np.array(given.get("covariances") or given["scales"]),
        )
        self.freedom = np.array(given["degrees_of_freedom"]) if "degrees_of_freedom" in given else None

    def log_densities(self):
        out = np.empty((len(self.means), len(self.values)))
        self.filled, self.doubts = np.empty((len(self.means), *self.values.shape)), []
        self.robust = np.ones_like(out)
        for rows, seen, values in self.groups:
            block, size = self.matrices[:, seen][:, :, seen], seen.sum()
            residuals, precision = values - self.means[:, None, seen], np.linalg.inv(block)
            distances = np.einsum("knd,knd->kn", residuals @ precision, residuals)
            constant = -np.linalg.slogdet(block)[1][:, None] / 2
            if self.freedom is None:
                out[:, rows] = constant - (distances + size * np.log(2 * np.pi)) / 2
            else:
                nu = self.freedom[:, None]
                constant += gammaln((nu + size) / 2) - gammaln(nu / 2) - size / 2 * np.log(nu * np.pi)
                out[:, rows] = constant - (nu + size) / 2 * np.log1p(distances / nu)
                self.robust[:, rows] = (nu + size) / (nu + distances)
            gain = precision @ self.matrices[:, seen]
            self.filled[:, rows] = residuals if seen.all() else residuals @ gain
            self.doubts.append(self.matrices - self.matrices[:, :, seen] @ gain)
        return out

    def update(self, shares):
        weights, sizes = shares * self.robust, shares.sum(axis=1)
        weighted = self.filled * weights[:, :, None]
        shift = weighted.sum(axis=1) / weights.sum(axis=1)[:, None]
        scatter = weighted.mT @ self.filled - np.einsum("k,ki,kj->kij", weights.sum(axis=1), shift, shift)
        for (rows, _, _), doubt in zip(self.groups, self.doubts, strict=True):
            scatter += shares[:, rows].sum(axis=1)[:, None, None] * doubt
        self.means, self.matrices = self.means + shift, scatter / sizes[:, None, None]
        if self.freedom is not None:
            half = (self.freedom + self.values.shape[1]) / 2
            gaps = (
                1
                + (shares * (np.log(self.robust) - self.robust)).sum(axis=1) / sizes
                + digamma(half)
                - np.log(half)
            )
            self.freedom = np.array(
                [
                    brentq(lambda nu, gap: np.log(nu / 2) - digamma(nu / 2) + gap, 0.01, 1e6, (gap,))
                    for gap in gaps
                ]
            )


class Poisson:
    def __init__(self, values):
        self.values, self.constant = values, gammaln(values + 1).sum(axis=1)

    def start(self, given):
        self.rates = np.array(given["rates"])

    def log_densities(self):
        return np.log(self.rates) @ self.values.T - self.rates.sum(axis=1, keepdims=True) - self.constant

    def update(self, shares):
        self.rates = shares @ self.values / shares.sum(axis=1, keepdims=True)


class Categorical:
    def __init__(self, values):
        self.indicators = np.eye(LEVELS)[values.astype(int)].reshape(len(values), -1)

    def start(self, given):
        self.chances = np.array(
            [[p for own in line.values() for p in own.values()] for line in given["probabilities"]]
        )

    def log_densities(self):
        return np.log(np.maximum(self.chances, 1e-300)) @ self.indicators.T

    def update(self, shares):
        self.chances = shares @ self.indicators / shares.sum(axis=1, keepdims=True)


class Mixed:
    def __init__(self, parts):
        self.parts = parts

    def start(self, given):
        for part, own in zip(self.parts, given["parts"], strict=True):
            part.start(own)

    def log_densities(self):
        return sum(part.log_densities() for part in self.parts)

    def update(self, shares):
        for part in self.parts:
            part.update(shares)


class Lines:
    """A Gauss-Newton step, which is exact for a linear mean."""

    def __init__(self, values, y):
        self.design, self.y = np.vstack([np.ones(len(y)), values.T]), y

    def start(self, given):
        self.coefficients, self.variances = coefficients(given), np.array(given["covariances"])[:, 0]
        self.residuals = self.y - self.means()

    def means(self):
        return self.coefficients @ self.design

    def slopes(self, k):
        return self.design

    def log_densities(self):
        return -(self.residuals**2 / self.variances + np.log(2 * np.pi * self.variances)) / 2

    def update(self, shares):
        for k, own in enumerate(shares):
            slopes = self.slopes(k)
            weighted = slopes * own
            self.coefficients[k] += np.linalg.solve(weighted @ slopes.T, weighted @ self.residuals[k])
        self.residuals = self.y - self.means()
        self.variances = (np.vecdot(shares, self.residuals**2) / shares.sum(axis=1))[:, None]


class Exponentials(Lines):
    """a·exp(b·x), with derivatives written by hand."""

    def means(self):
        self.growth = np.exp(self.coefficients[:, 1:] * self.design[1])
        return self.coefficients[:, :1] * self.growth

    def slopes(self, k):
        return np.array([self.growth[k], self.coefficients[k, 0] * self.design[1] * self.growth[k]])


def emission(model, data):
    if model["type"] == "mixed":
        return Mixed([emission(part, data) for part in model["parts"]])
    values = np.column_stack(
        [data[name] for name in model.get("columns") or model.get("predictors") or ["x0"]]
    )
    if "target" in model:
        return (Lines if model["type"] == "regression" else Exponentials)(values, data["y"])
    return {"poisson": Poisson, "categorical": Categorical}.get(model["type"], Elliptical)(values)


class Switching:
    """`steps` is from × to × rows, or × 1 without predictors. A mixture has one `from`."""

    def __init__(self, spec, data):
        self.chain, self.is_stationary = spec["type"] == "markov", spec.get("initial") == "stationary"
        self.design = np.array([np.ones(len(data["g"])), data["g"]]) if "predictors" in spec else None

    def start(self, given):
        self.initial = np.array(given.get("initial", 1.0))
        if self.design is None:
            self.steps = np.array(given.get("transition") or [given["weights"]])[:, :, None]
            return
        sources = given["gating"] if self.chain else [given["gating"]]
        self.gating = np.array([[[own["intercept"], own["g"]] for own in source] for source in sources])
        self.steps = softmax(self.gating @ self.design, axis=1)

    def infer(self, logs):
        """The log-likelihood, the posterior, and the expected number of each step."""
        peaks = logs.max(axis=0)
        densities = np.exp(logs - peaks)
        if not self.chain:
            densities *= self.steps[0]
            sums = densities.sum(axis=0)
            densities /= sums
            return (peaks + np.log(sums)).sum(), densities, densities[None]
        moves = np.ascontiguousarray((self.steps * densities).transpose(2, 0, 1))
        moves[0] = self.initial * densities[:, 0]
        forward, backward, sums = np.ones(moves.shape[:2]), np.ones(moves.shape[:2]), np.empty(len(moves))
        last = np.full(len(logs), 1 / len(logs))
        for t, move in enumerate(moves):
            last = last @ move
            sums[t] = last.sum()
            last = forward[t] = last / sums[t]
        moves /= sums[:, None, None]
        for t in range(len(moves) - 1, 0, -1):
            backward[t - 1] = moves[t] @ backward[t]
        moves[0] = 0
        moves[1:] *= forward[:-1, :, None] * backward[1:, None, :]
        return (peaks + np.log(sums)).sum(), (forward * backward).T, moves.transpose(1, 2, 0)

    def update(self, shares, counts):
        self.initial = shares[:, 0]
        if self.design is None:
            totals = counts.sum(axis=2, keepdims=True)
            self.steps = totals / totals.sum(axis=1, keepdims=True)
            self.initial = stationary(self.steps[:, :, 0]) if self.is_stationary else self.initial
            return
        for gating, chances, own in zip(self.gating, self.steps, counts, strict=True):  # one Newton step each
            visits, free = own.sum(axis=0), chances[1:]
            terms = (free[:, None] * self.design).reshape(-1, len(visits))
            information = -(terms * visits) @ terms.T
            for k in range(0, len(terms), 2):
                information[k : k + 2, k : k + 2] += (terms[k : k + 2] * visits) @ self.design.T
            gradient = (own[1:] - free * visits) @ self.design.T
            gating[1:] += np.linalg.solve(information, gradient.ravel()).reshape(-1, 2)
        self.steps = softmax(self.gating @ self.design, axis=1)


def numpy(problem, iterations):
    """Where our M-step is another than the textbook's, the likelihoods are compared before the first one."""
    model = problem.model
    family, switching = emission(model, problem.data), Switching(model["switching"], problem.data)

    def run(count):
        family.start(problem.start)
        switching.start(problem.start)
        trace = []
        for _ in range(count):
            height, shares, counts = switching.infer(family.log_densities())
            trace.append(height)
            switching.update(shares, counts)
            family.update(shares)
        return trace

    seconds, trace = per_iteration(run, iterations)
    textbook = model["type"] not in ("student_t", "nonlinear") and len(model["switching"]) == 1
    after = iterations - 1 if textbook and problem.spec["solver"] in ("auto", "em") else 0
    return Iteration(seconds, trace[after], after)
