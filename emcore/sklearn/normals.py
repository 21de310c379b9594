"""A Gaussian mixture's parameters in scikit-learn's shapes, and that library's regularised M-step."""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from emcore.arrays import Array
from emcore.fitting.result import Fit

KINDS = ("full", "tied", "diag", "spherical")


def column_names(count: int) -> list[str]:
    return [f"x{j}" for j in range(count)]


def inverses(kind: str, values: Array) -> Array:
    """Precisions from covariances, or the reverse."""
    return np.linalg.inv(values) if kind in ("full", "tied") else 1 / values


def spread_field(kind: str, covariances: Array, components: int, columns: int) -> dict[str, Array]:
    """scikit-learn's covariances as the engine's `parameters` hold them."""
    if kind in ("full", "tied"):
        return {"covariances": np.broadcast_to(covariances, (components, columns, columns))}
    return {"variances": np.broadcast_to(covariances.reshape(components, -1), (components, columns))}


class Normals(NamedTuple):
    kind: str
    weights: Array
    means: Array
    covariances: Array  # K×D×D if `full`, D×D if `tied`, K×D if `diag` and K if `spherical`

    @classmethod
    def of(cls, kind: str, fit: Fit) -> "Normals":
        own = fit.parameters
        spreads = own.covariances if kind in ("full", "tied") else own.variances
        return cls(
            kind, own.weights, own.means, {"tied": spreads[0], "spherical": spreads[:, 0]}.get(kind, spreads)
        )

    @classmethod
    def estimated(cls, kind: str, values: Array, responsibilities: Array, added: Array) -> "Normals":
        """From responsibilities of rows × K, with `added` on the diagonal of each covariance."""
        masses = responsibilities.sum(axis=0) + 1e-14
        means, weights = responsibilities.T @ values / masses[:, None], masses / masses.sum()
        pairs = zip((responsibilities / masses).T, means, strict=True)
        if kind in ("full", "tied"):
            roots = (np.sqrt(shares)[:, None] * (values - mean) for shares, mean in pairs)
            whole = np.array([own.T @ own for own in roots]) + np.diag(added)
            return cls(kind, weights, means, whole if kind == "full" else np.tensordot(weights, whole, 1))
        variances = np.array([shares @ (values - mean) ** 2 for shares, mean in pairs]) + added
        return cls(kind, weights, means, variances if kind == "diag" else variances.mean(axis=1))

    def as_fit(self) -> Fit:
        components, columns = self.means.shape
        model: dict[str, Any] = {"type": "gaussian", "components": components, "covariance": self.kind}
        model |= {"columns": column_names(columns), "switching": {"type": "iid", "predictors": []}}
        parameters = {"weights": self.weights, "means": self.means}
        parameters |= spread_field(self.kind, self.covariances, components, columns)
        return Fit({"model": model, "parameters": parameters, "shares": self.weights.tolist()})

    def precision_roots(self) -> Array:
        """Upper triangular U with U·Uᵀ the precision or, of variances, 1 over their roots."""
        if self.kind in ("full", "tied"):
            return np.triu(np.linalg.inv(np.linalg.cholesky(self.covariances)).swapaxes(-1, -2))
        return 1 / np.sqrt(self.covariances)


_recent: WeakKeyDictionary[object, tuple[object, Fit]] = WeakKeyDictionary()


def recent_fit(estimator: object, normals: Normals) -> Fit:
    """`normals.as_fit()`, made anew only if the numbers have changed since this estimator last asked.

    It is no attribute, since scikit-learn forbids a prediction to change any.
    """
    numbers = normals.kind, [(own.shape, own.dtype, own.tobytes()) for own in normals[1:]]
    if (known := _recent.get(estimator)) is None or known[0] != numbers:
        copies = Normals(normals.kind, *(own.copy() for own in normals[1:]))
        known = _recent[estimator] = numbers, copies.as_fit()
    return known[1]
