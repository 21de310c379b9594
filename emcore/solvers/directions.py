"""A least-squares problem in which some coefficients are fixed: a smaller one, along the free directions."""

from collections.abc import Callable, Mapping

import numpy as np

from emcore.arrays import Array
from emcore.parameters.held import Held, Pinned
from emcore.solvers.problem import OWN, SHARED, LeastSquares


def directions_of(held: Held | None) -> Array | None:
    """The free directions of one block of coefficients. None if nothing in it is fixed."""
    return held.directions if isinstance(held, Pinned) else None


def unfixed_directions(components: int, roles: Array) -> Array:
    """(K·P)×free: each component's own terms move alone, and a shared term moves in all of them at once."""
    each = np.eye(len(roles))
    own = np.kron(np.eye(components), each[:, roles == OWN])
    return np.hstack([own, np.tile(each[:, roles == SHARED], (components, 1))])


def joint_directions(held: Mapping[str, Held], spans: Mapping[str, slice], roles: Array) -> Array | None:
    """The free directions (K×S×free) of a step in several blocks, each in its span of the S `roles`."""
    if not held:
        return None
    components, pieces = len(next(iter(held.values())).mask), []
    for key, span in spans.items():
        if (own := directions_of(held.get(key))) is None:
            own = unfixed_directions(components, roles[span])
        pieces.append(np.zeros((components, len(roles), own.shape[-1])))
        pieces[-1][:, span] = own.reshape(pieces[-1][:, span].shape)
    return np.concatenate(pieces, axis=2)


def along(directions: Array, problem: LeastSquares) -> tuple[LeastSquares, Callable[[Array], Array]]:
    """The smaller problem, and the way back from its step. Each run of a stack is one of its components.

    Its coefficients are scaled to one curvature, for the sake of gradient descent.
    """
    (_, outcomes, terms), (components, *_, free) = problem.gradient.shape, directions.shape
    directions = directions.reshape(components, outcomes, terms, free)
    curved = problem.gram.reshape(-1, components, 1, terms, terms) @ directions
    curved = problem.precisions @ curved.reshape(-1, outcomes, terms * free)
    flat = directions.reshape(-1, free)
    gram = flat.T @ curved.reshape(-1, len(flat), free)
    gradient = (problem.precisions @ problem.gradient).reshape(-1, 1, len(flat)) @ flat
    units = 1 / np.sqrt(np.abs(np.einsum("kii->ki", gram))[:, None] + 1e-100)
    gram *= units * units.transpose(0, 2, 1)
    smaller = LeastSquares(gram, gradient * units, np.ones((len(gram), 1, 1)), np.full(free, OWN))
    return smaller, lambda step: ((step * units) @ flat.T).reshape(problem.gradient.shape)
