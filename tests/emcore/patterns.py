"""Patterns of fixed entries, and the oracle's likelihood along the parameters that they leave free."""

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import minimize

from tests.emcore.derivatives import flat, free_directions, shaped

MATRICES = ("covariances", "scales")


def block_of(path):
    return path[:3] if path[0] == "parts" else path[:1]


def only(parameters, paths):
    """With null in place of every other entry. They are set off the truth, so that the others must adapt."""
    return shaped(
        parameters, (0.8 * own if path in paths else None for path, own in flat(parameters).items())
    )


def last_entries(truth):
    """For each block: its last entry, or the last component's whole matrix."""
    blocks = {}
    for path in flat(truth):
        blocks.setdefault(block_of(path), []).append(path)
    return {
        block: [own for own in paths if own[:-2] == paths[-1][:-2]] if block[-1] in MATRICES else paths[-1:]
        for block, paths in blocks.items()
    }


class FreeSurface:
    """The oracle's likelihood near a fit, in the free parameters' units of relative change."""

    def __init__(self, oracle, parameters, fixed_paths):
        self._oracle, self._shape = oracle, parameters
        self._point = np.array(list(flat(parameters).values()))
        lines = free_directions(oracle.model, parameters)
        lines = lines * np.array([max(np.abs(self._point[own != 0]).min(), 0.02) for own in lines])[:, None]
        is_fixed = np.array([path in fixed_paths for path in flat(parameters)])
        touching = lines[:, is_fixed].any(axis=1)
        self.lines = np.concatenate(
            [lines[~touching], null_space(lines[touching][:, is_fixed].T).T @ lines[touching]]
        )

    def height(self, step):
        return self._oracle.log_likelihood(
            shaped(self._shape, iter((self._point + step @ self.lines).tolist()))
        )

    def gain_within_reach(self):
        """The most that a Newton step in one free parameter would gain: 0 at a maximum."""
        steps = 5e-4 * np.eye(len(self.lines))
        here, (up, down) = (
            self.height(0 * steps[0]),
            (np.array([*map(self.height, s * steps)]) for s in (1, -1)),
        )
        return float(np.max((up - down) ** 2 / (8 * np.maximum(2 * here - up - down, 1e-15))))

    def maximum(self):
        """By a numerical optimiser, from some way off."""
        start = np.full(len(self.lines), 0.02)
        return -minimize(
            lambda step: -self.height(step), start, method="L-BFGS-B", bounds=[(-0.2, 0.2)] * len(start)
        ).fun
