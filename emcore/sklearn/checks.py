"""scikit-learn's checks of new data, which on a small array take longer than the prediction."""

from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from emcore.arrays import Array
from emcore.data.sources import is_float_frame


def _plain_values(estimator: Any, X: Any) -> Array | None:
    """Those of an array or a pandas frame of floats, if it has the names of the fitted data."""
    names = vars(estimator).get("feature_names_in_")
    if type(X) is np.ndarray:
        return X if names is None and X.dtype == np.float64 else None
    if names is None or not is_float_frame(X) or X.columns.tolist() != names.tolist():
        return None
    return np.asarray(X.to_numpy())


def checked(estimator: Any, X: Any, **options: Any) -> Array:
    """`validate_data` with these options, for a fitted estimator. What would surely pass goes by it."""
    values = _plain_values(estimator, X)
    is_shaped = values is not None and values.shape[1:] == (vars(estimator).get("n_features_in_"),)
    if values is not None and is_shaped and 0 < values.size == np.count_nonzero(np.isfinite(values)):
        return values
    return np.asarray(validate_data(estimator, X, reset=False, **options))
