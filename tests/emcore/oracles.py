"""Every model's likelihood and posteriors in plain NumPy and SciPy, from a result's parameters."""

import itertools
import re
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import softmax

from tests.emcore import marginals, responses

FACTOR = re.compile(r"(.+?)(?:\[-(\d+)\])?(?:\^(\d+))?")
FUNCTIONS = {"exp": np.exp, "log": np.log, "sin": np.sin, "tanh": np.tanh}


def factors(term):
    """(column, lag, power) for each factor of a term such as `y[-1]*u^2`."""
    matches = [] if term == "intercept" else map(FACTOR.fullmatch, term.split("*"))
    return [(match[1], int(match[2] or 0), int(match[3] or 1)) for match in matches]


def switching_of(model):
    given = model.get("switching", "iid")
    return {"type": given} if isinstance(given, str) else given


def stationary(transition):
    values, vectors = np.linalg.eig(np.transpose(transition))
    vector = vectors[:, np.argmax(values.real)].real
    return vector / vector.sum()


def matrices_of(parameters):
    if "loadings" not in parameters:
        return parameters.get("covariances") or parameters["scales"]
    pairs = zip(np.array(parameters["loadings"]), parameters["noise_variances"], strict=True)
    return [own @ own.T + np.diag(noise) for own, noise in pairs]


def log_sum(logs, axis=-1):
    return np.logaddexp.reduce(logs, axis=axis)


class Inference(NamedTuple):
    """By row of the data; NaN in a presample."""

    predicted: np.ndarray
    filtered: np.ndarray
    smoothed: np.ndarray
    row_terms: np.ndarray


class Oracle:
    """`model` names its columns. Everything is worked out on `rows`: series by series, without presamples."""

    def __init__(self, model, data, sequence=None, weights=None):
        self.model, self.switching = model, switching_of(model)
        self.data = {name: np.asarray(column) for name, column in data.items()}
        self.size = len(next(iter(self.data.values())))
        names = self.data[sequence] if sequence else np.zeros(self.size)
        self.series = [np.flatnonzero(names == name) for name in dict.fromkeys(names.tolist())]
        lags = [np.max(asked) for asked in model.get("lags", {}).values()]
        lags += [lag for term in self.switching.get("predictors", []) for _, lag, _ in factors(term)]
        self.presample = model.get("presample", max(lags, default=0))
        self.rows = self._earlier(0)
        self.opens = np.concatenate([np.arange(len(rows) - self.presample) == 0 for rows in self.series])
        self.weights = self.data[weights][self.rows] if weights else np.ones(len(self.rows))
        self._terms, self._recent = {}, {}

    def _earlier(self, lag):
        return np.concatenate([rows[np.arange(self.presample, len(rows)) - lag] for rows in self.series])

    def term(self, name):
        if name not in self._terms:
            self._terms[name] = np.ones(len(self.rows))
            for column, lag, power in factors(name):
                self._terms[name] *= self.data[column].astype(float)[self._earlier(lag)] ** power
        return self._terms[name]

    def linear(self, coefficients):
        return sum(value * self.term(name) for name, value in coefficients.items())

    def means(self, parameters):
        """components × rows × targets, of a regression."""
        if responses.applies(self.model):
            return responses.means(self, parameters)

        def mean(own):
            if self.model["type"] == "regression":
                return self.linear(own)
            columns = {name: column[self.rows] for name, column in self.data.items()}
            return eval(self.model["formula"], FUNCTIONS | columns | own)

        return np.array(
            [np.transpose([mean(own) for own in by.values()]) for by in parameters["coefficients"]]
        )

    def log_densities(self, parameters, part=None):
        """rows × components. Missing cells are integrated out, so a row with none observed has 0."""
        part = part or self.model
        if responses.applies(part):
            return responses.log_densities(self, parameters)
        if marginals.applies(part):
            return marginals.log_densities(part, parameters, self.term)
        if part["type"] == "mixed":
            return sum(map(self.log_densities, parameters["parts"], part["parts"]))
        if part["type"] == "categorical":
            return np.transpose([self._categorical(own) for own in parameters["probabilities"]])
        names = part.get("columns") or list(parameters["coefficients"][0])
        values = np.transpose([self.term(name) for name in names])
        means = np.array(parameters["means"])[:, None] if "means" in parameters else self.means(parameters)
        matrices = matrices_of(parameters)
        freedom = parameters.get("degrees_of_freedom", [None] * len(matrices))
        return np.transpose(list(map(self._elliptical, values - means, np.array(matrices), freedom)))

    def _elliptical(self, residuals, matrix, freedom):
        """Remembered for a while, since a numerical derivative moves one component at a time."""
        key = residuals.tobytes(), matrix.tobytes(), freedom
        found = self._recent.pop(key, None)
        self._recent[key] = _elliptical(residuals, matrix, freedom) if found is None else found
        if len(self._recent) > 8:
            del self._recent[next(iter(self._recent))]
        return self._recent[key]

    def _categorical(self, probabilities):
        total = np.zeros(len(self.rows))
        for name, levels in probabilities.items():
            cells = self.data[name][self.rows]
            for level, probability in levels.items():
                with np.errstate(divide="ignore"):
                    total[cells == (level if cells.dtype.kind in "OU" else float(level))] += np.log(
                        probability
                    )
        return total

    def steps(self, parameters):
        """rows × from × to: the probability of each step into a row. A mixture is a chain that forgets."""
        if "gating" in parameters:
            sources = parameters["gating"] if self.switching["type"] == "markov" else [parameters["gating"]]
            scores = np.array([[self.linear(own) for own in source] for source in sources])
            steps = softmax(scores, axis=1).transpose(2, 0, 1)
        else:
            steps = np.array(parameters.get("transition") or parameters["weights"])
        steps = np.broadcast_to(steps, (len(self.rows), steps.shape[-1], steps.shape[-1])).copy()
        if self.switching["type"] == "markov":
            is_stationary = self.switching.get("initial") == "stationary"
            steps[self.opens] = (
                stationary(parameters["transition"]) if is_stationary else parameters["initial"]
            )
        return steps

    def log_likelihood(self, parameters):
        densities, steps = self.log_densities(parameters), self.steps(parameters)
        peaks = densities.max(axis=1)
        matrices = steps * np.exp(densities - peaks[:, None])[:, None, :]
        if self.switching["type"] == "iid":
            return float(np.nansum(self.weights * (peaks + np.log(matrices[:, 0].sum(axis=1)))))
        total = peaks.sum()
        while len(matrices) > 1:  # the product of all, by pairs
            paired = len(matrices) // 2 * 2
            matrices = np.concatenate([matrices[0:paired:2] @ matrices[1:paired:2], matrices[paired:]])
            scales = matrices.max(axis=(1, 2), keepdims=True)
            matrices, total = matrices / scales, total + np.log(scales).sum()
        return float(total + np.log(matrices[0, 0].sum()))

    def _logs(self, parameters):
        with np.errstate(divide="ignore"):
            return self.log_densities(parameters), np.log(self.steps(parameters))

    def infer(self, parameters):
        """Forward-backward in logs, which nothing underflows. All series go side by side."""
        densities, steps = self._logs(parameters)
        predicted, filtered, backward = (np.zeros_like(densities) for _ in range(3))
        terms, rows = np.zeros(len(densities)), np.arange(len(densities))
        opens = self.opens | (self.switching["type"] == "iid")
        ages = rows - np.maximum.accumulate(rows * opens)
        by_age = np.split(np.argsort(ages, kind="stable"), np.bincount(ages).cumsum()[:-1])
        for age, t in enumerate(by_age):
            predicted[t] = log_sum(filtered[t - 1, :, None] + steps[t], axis=1) if age else steps[t, 0]
            terms[t] = log_sum(predicted[t] + densities[t])
            filtered[t] = predicted[t] + densities[t] - terms[t, None]
        for t in by_age[:0:-1]:
            backward[t - 1] = log_sum(steps[t] + (densities[t] + backward[t])[:, None]) - terms[t, None]
        found = np.exp(predicted), np.exp(filtered), np.exp(filtered + backward), terms
        return Inference(*map(self.by_row, found))

    def by_row(self, values):
        whole = np.full((self.size, *values.shape[1:]), np.nan)
        whole[self.rows] = values
        return whole

    def enumerate_paths(self, parameters):
        """The log-likelihood, smoothed probabilities and likeliest path, from every possible path."""
        densities, steps = self._logs(parameters)
        rows, components = densities.shape
        paths, t = np.array(list(itertools.product(range(components), repeat=rows))), np.arange(rows)
        joint = (densities[t, paths] + steps[t, np.roll(paths, 1, axis=1), paths]).sum(axis=1)
        smoothed = np.tensordot(softmax(joint), np.eye(components)[paths], axes=1)
        return log_sum(joint), self.by_row(smoothed), self.by_row(paths[joint.argmax()])


def _elliptical(residuals, matrix, freedom):
    """Each row's log-density on the cells that it has: normal, or t with this freedom."""
    seen, out = ~np.isnan(residuals), np.zeros(len(residuals))
    patterns = seen @ 2.0 ** np.arange(seen.shape[1])
    for pattern in np.unique(patterns[patterns > 0]):
        rows = patterns == pattern
        kept = seen[rows.argmax()]
        block = matrix[np.ix_(kept, kept)]
        spread = np.sqrt(np.diag(block))  # SciPy takes columns of very different scales for singular
        points, block = residuals[rows][:, kept] / spread, block / np.outer(spread, spread)
        if freedom is None:
            out[rows] = stats.multivariate_normal.logpdf(points, cov=block)
        else:
            out[rows] = stats.multivariate_t.logpdf(points, shape=block, df=freedom)
        out[rows] -= np.log(spread).sum()
    return out


def oracle_of(fit, data, **roles):
    return Oracle(fit.model, data, **roles)
