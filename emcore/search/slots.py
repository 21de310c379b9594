"""Which of a start's clusters goes to which component, where `labels` tell the components apart."""

import numpy as np
import scipy

from emcore.arrays import Array
from emcore.data.rows import Rows
from emcore.model.model import Model
from emcore.search.starts import Start


def placed(model: Model, start: Start) -> Start:
    """With its clusters in the order that suits the components best, and labelled rows in their own."""
    if not model.rows.levels:
        return start
    lines, near, _ = start
    if not start.is_placed:
        order = scipy.optimize.linear_sum_assignment(_agreement(model.rows, lines).T, maximize=True)[1]
        lines, near = lines[order], near and model.emission_part(near, order)
    return Start(model.rows.with_labels(lines), near, is_placed=True)


def _agreement(rows: Rows, lines: Array) -> Array:
    """clusters × components: the weight of the cluster's rows that are labelled as the component."""
    return np.array([np.bincount(rows.known_slots + 1, own, len(lines) + 1)[1:] for own in lines])
