"""Peers for the families that no installed package fits: EM in plain NumPy and SciPy, and on hmmlearn.

A family is a function from the rows and a component's weights of them to that component's log-densities.
"""

import numpy as np
from scipy import optimize, special, stats


def _mean(values, weights):
    return weights @ values / weights.sum()


def _root(function, low, high):
    return high if function(low) * function(high) > 0 else optimize.brentq(function, low, high)


def gamma(y, weights):
    mean, logs = _mean(y, weights), np.log(y)
    gap = np.log(mean) - _mean(logs, weights)
    shape = _root(lambda a: np.log(a) - special.digamma(a) - gap, 1e-3, 1e9)
    return shape * np.log(shape / mean) - special.gammaln(shape) + (shape - 1) * logs - shape / mean * y


def beta(y, weights):
    first, second, mean = np.log(y), np.log1p(-y), _mean(y, weights)
    wanted = np.array([_mean(first, weights), _mean(second, weights)])
    guess = np.array([mean, 1 - mean]) * (mean * (1 - mean) / _mean((y - mean) ** 2, weights) - 1)
    a, b = optimize.fsolve(lambda s: special.digamma(s) - special.digamma(s.sum()) - wanted, guess)
    return (a - 1) * first + (b - 1) * second - special.betaln(a, b)


def von_mises(y, weights):
    cosines, sines = np.cos(y), np.sin(y)
    c, s = _mean(cosines, weights), _mean(sines, weights)
    length = np.hypot(c, s)
    kappa = _root(lambda k: special.i1e(k) / special.i0e(k) - length, 1e-9, 1e9)
    return kappa * ((c * cosines + s * sines) / length - 1) - np.log(2 * np.pi * special.i0e(kappa))


def negative_binomial(y, weights):
    """On the distinct counts, as a careful author would."""
    codes = y.astype(int)
    tally = np.bincount(codes, weights)
    counts, mean = np.arange(len(tally)), _mean(y, weights)

    def slope(theta):
        return _mean(special.digamma(counts + theta), tally) - special.digamma(theta) - np.log1p(mean / theta)

    theta = _root(slope, 1e-3, 1e6)
    return stats.nbinom.logpmf(counts, theta, theta / (theta + mean))[codes]


def inflated_gamma(y, weights):
    logs, positive = np.empty(len(y)), y > 0
    zeros = max(_mean(~positive, weights), 1e-300)
    logs[~positive], logs[positive] = np.log(zeros), np.log1p(-zeros) + gamma(y[positive], weights[positive])
    return logs


def mixture(step, responsibilities, iterations, tolerance=-np.inf):
    """The log-likelihood after so many iterations. `step` maps K×N responsibilities to K×N log-densities."""
    height = -np.inf
    for _ in range(iterations):
        logs = step(responsibilities) + np.log(responsibilities.mean(axis=1, keepdims=True))
        peaks = logs.max(axis=0)
        odds = np.exp(logs - peaks)
        sums = odds.sum(axis=0)
        responsibilities, before, height = odds / sums, height, (peaks + np.log(sums)).sum()
        if height - before < tolerance:
            break
    return height


def each_component(family, y):
    return lambda responsibilities: np.array([family(y, own) for own in responsibilities])


def factor_analysers(x, components, factors, rng):
    """The `step` of a mixture with one diagonal noise (McLachlan, Peel and Bean 2003)."""
    noise = x.var(axis=0)
    loadings = rng.normal(size=(components, x.shape[1], factors)) * np.sqrt(noise)[:, None]

    def projection(own):
        covariance = np.linalg.inv(np.eye(factors) + own.T / noise @ own)
        return covariance, own / noise[:, None] @ covariance

    def step(responsibilities):
        offsets, squares = [x - _mean(x, weights) for weights in responsibilities], 0
        for own, offset, weights in zip(loadings, offsets, responsibilities, strict=True):
            covariance, onto = projection(own)
            scores = offset @ onto
            products = offset.T @ (weighted := scores * weights[:, None])
            own[:] = products @ np.linalg.inv(scores.T @ weighted + weights.sum() * covariance)
            squares = squares + weights @ offset**2 - (own * products).sum(axis=1)
        noise[:], logs = squares / len(x), []
        for own, offset in zip(loadings, offsets, strict=True):
            covariance, pulls = projection(own)[0], offset @ (own / noise[:, None])
            distances = offset**2 @ (1 / noise) - (pulls @ covariance * pulls).sum(axis=1)
            logs.append(np.linalg.slogdet(covariance)[1] - np.log(2 * np.pi * noise).sum() - distances)
        return 0.5 * np.array(logs)

    return step


def chain(families, columns, lengths, responsibilities, tolerance):
    """The log-likelihood of a hidden Markov model, by hmmlearn's compiled forward-backward."""
    from hmmlearn.base import BaseHMM

    def densities(weights):
        logs = np.zeros(weights.shape)
        for family, y in zip(families, columns, strict=True):
            seen = ~np.isnan(y)
            logs[seen] += each_component(family, y[seen])(weights[seen].T).T
        return logs

    class Chain(BaseHMM):
        """Its data are row numbers."""

        logs, weights = densities(responsibilities.T), responsibilities.T.copy()

        def _compute_log_likelihood(self, rows):
            return self.logs[rows[:, 0]]

        def _accumulate_sufficient_statistics(self, sums, rows, lattice, posteriors, *more):
            super()._accumulate_sufficient_statistics(sums, rows, lattice, posteriors, *more)
            self.weights[rows[:, 0]] = posteriors

        def _do_mstep(self, sums):
            super()._do_mstep(sums)
            self.logs = densities(self.weights)

        def _get_n_fit_scalars_per_param(self):
            return {"s": 0, "t": 0}

    model = Chain(len(responsibilities), n_iter=1000, tol=tolerance, params="st", implementation="scaling")
    return model.fit(np.arange(len(columns[0]))[:, None], lengths).monitor_.history[-1]
