"""Ways to cut up weighted rows by their features (lines × slots). Memberships carry the weights."""

import numpy as np

from emcore.arrays import Array
from emcore.data.rows import Rows
from emcore.kernels.kmeans import kmeans

Random = np.random.Generator
_MOST_AXES = 48
_PURSUED = 8
_FEW_CLUSTERS, _MOST_TRIALS = 10, 50


def centred(features: Array, weights: Array) -> Array:
    return features - (features @ weights / weights.sum())[:, None]


def winsorised(features: Array, weights: Array) -> Array:
    """Clipped to the middle 96% of each line, and scaled to variance 1 again."""
    low, high = np.quantile(features[:, weights > 0], [0.02, 0.98], axis=1, keepdims=True)
    clipped = centred(np.clip(features, low, high), weights)
    return clipped / np.sqrt(clipped**2 @ weights / weights.sum() + 1e-30)[:, None]


def principal_axes(features: Array, weights: Array) -> Array:
    """The features turned onto their axes and scaled to variance 1, the widest last."""
    offsets = centred(features, weights)
    if len(offsets) > _MOST_AXES:  # keep about the widest, by two steps of the power method
        basis = np.random.default_rng(0).standard_normal((len(offsets), _MOST_AXES // 2))
        for _ in range(2):
            basis = np.linalg.qr(offsets @ (basis.T @ offsets * weights).T)[0]
        offsets = basis.T @ offsets
    variances, axes = np.linalg.eigh((offsets * weights) @ offsets.T / weights.sum())
    kept = variances >= 1e-12 * variances[-1]
    widths = np.sqrt(np.maximum(variances[kept], 1e-200))
    return (axes[:, kept] / widths).T @ offsets


def least_normal_axes(axes: Array, weights: Array) -> Array:
    """Whitened `axes` turned onto the directions that look most like separate groups, the likeliest first,
    and stretched by how much they do.

    Two groups of like size make a direction flat-topped, and two of unlike size make it skewed. The
    directions come from FastICA's iteration (Hyvärinen 1999), begun at the flattest principal axes.
    """
    shares = weights / weights.sum()
    if len(axes) > 1:
        directions = np.linalg.eigh(axes * (shares * (axes**2).sum(axis=0)) @ axes.T)[1].T[:_PURSUED]
        for _ in range(len(axes)):
            lines = directions @ axes
            directions = (lines * lines * lines * shares) @ axes.T - 3 * directions
            directions /= np.sqrt((directions**2).sum(axis=1, keepdims=True)) + 1e-100
        axes = np.concatenate([directions @ axes, axes])
    squares = axes * axes
    departures = 3 - (squares * squares) @ shares + ((squares * axes) @ shares) ** 2
    order = np.argsort(-departures, kind="stable")
    return axes[order] * departures[order, None] ** 2


def clusters(features: Array, weights: Array, count: int, rng: Random, rounds: int = 10) -> Array:
    """By k-means. Among many clusters the usual few trials for each seed miss some, so there are more."""
    trials = min(count, _MOST_TRIALS) if count > _FEW_CLUSTERS else 2 + int(np.log(count))
    return kmeans(np.ascontiguousarray(features), weights, rng.random((count, trials)), rounds)


def members(labels: Array, weights: Array, count: int) -> Array:
    return (labels == np.arange(count)[:, None]) * weights


def slices(values: Array, weights: Array, edges: Array) -> Array:
    """Rows ranked by their values, and cut where the shares of weight reach the ascending `edges`."""
    order = np.argsort(values, kind="stable")
    labels = np.empty(len(values), np.intp)
    labels[order] = np.searchsorted(edges * weights.sum(), weights[order].cumsum() - weights[order] / 2)
    return members(labels, weights, len(edges) + 1)


def draw_rows(weights: Array, count: int, rng: Random) -> Array:
    cumulative = weights.cumsum()
    return np.minimum(
        np.searchsorted(cumulative, rng.random(count) * cumulative[-1], "right"), len(weights) - 1
    )


def neighbourhood(features: Array, weights: Array, seed: int, size: int) -> tuple[Array, float]:
    """The weights of about `size` rows nearest the seed, and their squared radius."""
    offsets = features - features[:, seed : seed + 1]
    distances = np.where(
        weights > 0.2 * min(weights.max(), 1.0), np.einsum("jn,jn->n", offsets, offsets), np.inf
    )
    radius = np.partition(distances, min(size, len(distances) - 1))[min(size, len(distances) - 1)]
    return weights * (distances <= radius), float(radius)


def by_unit(features: Array, rows: Rows) -> Array:
    """In a panel, each row's mean over its series, so that the rows of one stay together."""
    if not rows.grouped:
        return features
    assert rows.opens is not None
    means = np.add.reduceat((features * rows.fractions)[:, rows.slots], np.flatnonzero(rows.opens), axis=1)
    out = np.zeros(features.shape)
    out[:, rows.slots] = means[:, rows.members]
    return out


def smoothed_in_time(features: Array, rows: Rows, half_width: int) -> Array:
    """Each row's mean over the rows around it that may share its component."""
    if rows.grouped:
        return by_unit(features, rows)
    sums = np.zeros((len(features), rows.count + 1))
    np.cumsum((features * (rows.weights > 0))[:, rows.slots], axis=1, out=sums[:, 1:])
    index = np.arange(rows.count)
    low, high = np.maximum(index - half_width, 0), np.minimum(index + half_width + 1, rows.count)
    out = np.zeros(features.shape)
    out[:, rows.slots] = (sums[:, high] - sums[:, low]) / (high - low)
    return out
