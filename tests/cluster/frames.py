"""One table for every family, sorted by its groups, and cut so that no partition is like the whole."""

from functools import cache
from itertools import pairwise

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

ROWS = 6000
CUTS = (0, 1500, 1500, 4000, ROWS)
"""One partition is empty. All fall between series."""


@cache
def _table():
    rng, row = np.random.default_rng(0), np.arange(ROWS)
    group, state = (row >= 2500).astype(int), row // 20 % 2
    x, early = rng.normal(size=ROWS), row < CUTS[1]

    def noise():
        return rng.normal(size=ROWS)

    def with_gaps(values):
        return np.where(early & (rng.random(ROWS) < 0.2), np.nan, values)

    common, counts = noise(), rng.poisson(np.where(group, 14, 2))
    word = np.where(rng.random(ROWS) < np.where(group, 0.9, 0.1), "yes", "no").astype(object)
    word[2495:2505] = "rare"  # in both groups, so that each has a coefficient for it
    return pd.DataFrame(
        {
            "x": x,
            "a": 100 + 6 * group + common + 0.6 * noise(),
            "b": -5 * group + common + 0.6 * noise(),
            "c": 3 * group + common + 0.6 * noise(),
            "gappy": with_gaps(4 * group + noise()),
            "heavy": 9 * group + rng.standard_t(4, ROWS),
            "count": counts,
            "spread": rng.negative_binomial(5, np.where(group, 0.1, 0.7)),
            "gappy_count": with_gaps(counts),
            "zeros": np.where(early & (rng.random(ROWS) < 0.5), 0, rng.gamma(9, np.where(group, 9, 1))),
            "level": rng.gamma(900, np.where(group, 2.2, 1) / 900),
            "share": rng.beta(np.where(group, 20, 3), 8),
            "angle": rng.vonmises(2 * group - 1, 9),
            "trials": (trials := rng.integers(10, 30, ROWS)),
            "wins": rng.binomial(trials, np.where(group, 0.8, 0.2)),
            "word": word,
            "y": np.where(group, 6 - x, 2 * x) + (word == "yes") + 0.5 * noise(),
            "visits": rng.poisson(np.exp(np.where(group, 3 - 0.2 * x, 0.5 + 0.4 * x))),
            "curve": np.where(group, 9, 2) * np.exp(0.3 * x) + 0.3 * noise(),
            "gate": group + noise(),
            "known": np.where(row % 500 == 3, np.where(group, "high", "low"), None),
            "times": rng.integers(0, 4, ROWS),
            "survey": rng.uniform(0.1, 1, ROWS) * (1 + group),
            "unit": row // 50,
            "size": row // 50 % 7 + 0.5,
            "mass": row // 50 % 3 + 0.5,
            "t": row % 50,
            "signal": 4 * state + noise(),
        }
    )


def table(*columns):
    return _table()[list(columns) or list(_table())].copy()


def cut(frame, cuts=CUTS):
    pieces = [frame.iloc[start:stop] for start, stop in pairwise(cuts)]
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_map(
            lambda i: pieces[i], range(len(pieces)), meta=frame.iloc[:0], enforce_metadata=False
        )


def numbers(value):
    if isinstance(value, dict | list):
        return [
            own for item in (value.values() if isinstance(value, dict) else value) for own in numbers(item)
        ]
    return [np.nan if value is None else value]


def assert_same_fit(ours, theirs):
    ours, theirs = ours.to_dict(), theirs.to_dict()
    assert ours["log_likelihood"] == pytest.approx(theirs["log_likelihood"], abs=0.01)
    assert ours["bic"] == pytest.approx(theirs["bic"], abs=0.02)
    assert ours["observations"] == pytest.approx(theirs["observations"], rel=1e-12)
    for key in ("model", "roles", "labels", "data_columns", "free_parameters", "converged", "warnings"):
        assert ours[key] == theirs[key], key
    for key in ("parameters", "standard_errors", "shares", "stand_ins"):
        np.testing.assert_allclose(numbers(ours[key]), numbers(theirs[key]), 0.01, 2e-3, err_msg=key)
    for one, other in zip(
        *((own["state"] or {"series": []})["series"] for own in (ours, theirs)), strict=True
    ):
        assert one == other | {"probabilities": pytest.approx(other["probabilities"], abs=0.01)}
