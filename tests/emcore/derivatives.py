"""Numerical derivatives of the oracle's likelihood, along the free parameters."""

import itertools
from collections import defaultdict

import numpy as np

from tests.emcore.oracles import switching_of

SUM_TO_ONE = ("weights", "initial", "transition", "probabilities")


def _branches(tree):
    """All but the `variances`, which repeat the diagonals of the matrices."""
    return {name: branch for name, branch in tree.items() if name != "variances"}


def flat(tree, path=()):
    """{path: number}"""
    if not hasattr(tree, "items") and not isinstance(tree, list):
        return {path: tree}
    branches = enumerate(tree) if isinstance(tree, list) else _branches(tree).items()
    return {key: leaf for name, branch in branches for key, leaf in flat(branch, (*path, name)).items()}


def shaped(tree, leaves):
    if isinstance(tree, list):
        return [shaped(branch, leaves) for branch in tree]
    return (
        {key: shaped(tree[key], leaves) for key in _branches(tree)}
        if hasattr(tree, "items")
        else next(leaves)
    )


def _identity(model, path):
    """The same for entries that are one parameter, and None for an entry that is not free."""
    if path[0] == "parts":
        own = _identity(model["parts"][path[1]], path[2:])
        return own and (*path[:2], *own)
    if path[0] in ("covariances", "scales"):
        (name, k, i, j), kind = path, model.get("covariance", "full")
        if kind in ("diag", "spherical") and i != j:
            return None
        return name, 0 if kind == "tied" else k, *(() if kind == "spherical" else sorted((i, j)))
    if path[0] == "coefficients" and path[-1] in model.get("shared", []):
        return path[0], *path[2:]
    if path[0] == "noise_variances":
        return path[0], path[2]
    if path[0] == "gating" and path[-2] == 0:
        return None
    return None if path[0] == "initial" and switching_of(model).get("initial") == "stationary" else path


def free_directions(model, parameters):
    """A line for each free parameter, and a column for each entry of `flat(parameters)`."""
    paths = list(flat(parameters))
    lines = defaultdict(lambda: np.zeros(len(paths)))
    firsts = {}
    for position, path in enumerate(paths):
        if (identity := _identity(model, path)) is None:
            continue
        own = path[2:] if path[0] == "parts" else path
        if own[0] in SUM_TO_ONE and not (own[0] == "probabilities" and isinstance(own[-1], int)):  # binomial
            if firsts.setdefault(path[:-1], position) == position:
                continue
            lines[identity][firsts[path[:-1]]] = -1
        lines[identity][position] = 1
    return np.array(list(lines.values()))


class Surface:
    """The oracle's log-likelihood near `parameters`, which lie on no boundary but in the entries `held`."""

    def __init__(self, oracle, parameters, held=()):
        self._oracle, self._shape = oracle, parameters
        self._point = np.array(list(flat(parameters).values()))
        lines = free_directions(oracle.model, parameters)
        lines = lines[~lines[:, [path[0] in held for path in flat(parameters)]].any(axis=1)]
        sizes = [max(np.abs(self._point[line != 0]).min(), 0.02) for line in lines]
        self._steps = 5e-4 * lines * np.array(sizes)[:, None]
        self._height = oracle.log_likelihood(parameters)
        self._up, self._down = (np.array([self._rise(sign * s) for s in self._steps]) for sign in (1, -1))

    def _rise(self, step):
        moved = shaped(self._shape, iter((self._point + step).tolist()))
        return self._oracle.log_likelihood(moved) - self._height

    def gain_within_reach(self):
        """The most that a Newton step in one free parameter would gain: 0 at a maximum."""
        slopes, bends = (self._up - self._down) / 2, -(self._up + self._down)
        return float(np.max(slopes**2 / (2 * np.maximum(bends, 1e-15))))

    def standard_errors(self):
        """{path: standard error}, from the inverse of the Hessian."""
        own = self._up + self._down
        hessian = np.diag(own)
        for i, j in itertools.combinations(range(len(own)), 2):
            step = self._steps[i] + self._steps[j]
            hessian[i, j] = hessian[j, i] = (self._rise(step) + self._rise(-step) - own[i] - own[j]) / 2
        variances = np.einsum("ip,ij,jp->p", self._steps, np.linalg.inv(-hessian), self._steps)
        return dict(zip(flat(self._shape), np.sqrt(variances), strict=True))
