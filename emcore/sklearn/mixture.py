"""Any mixture or chain of the engine, as a scikit-learn estimator."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from emcore.arrays import Array
from emcore.data.sources import Columns, split_columns
from emcore.data.table import as_table
from emcore.errors import InputError
from emcore.fitted.predictions import Predictions
from emcore.fitting.fit import fit
from emcore.sklearn.checks import checked
from emcore.spec import as_list

_FIELD = "model__"


class Mixture(DensityMixin, BaseEstimator):
    """`emcore.fit(X, model, **options)`, whose result is `fit_`.

    Each option is a parameter, and so is each field of the model, as in `model__components`. `y` is read only
    as a regression's target, where X lacks that.
    """

    def __init__(self, model: Mapping[str, Any], **options: Any) -> None:
        self.model = model
        self.__dict__.update(options)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        own = {name: value for name, value in vars(self).items() if "_" not in (name[0], name[-1])}
        has_fields = deep and isinstance(self.model, Mapping)
        return own | ({_FIELD + name: value for name, value in self.model.items()} if has_fields else {})

    def set_params(self, **params: Any) -> Self:
        """A wrong name is found by `fit`."""
        fields = {
            name.removeprefix(_FIELD): params.pop(name) for name in list(params) if name.startswith(_FIELD)
        }
        self.__dict__.update(params)
        self.model = {**self.model, **fields} if fields else self.model
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _data(self, X: Any, y: Any, reset: bool) -> Any:
        """A table with names goes to the engine as it is, so that it may hold text, dates and gaps."""
        if issparse(X) or not (isinstance(X, Mapping) or hasattr(X, "columns")):
            check = partial(validate_data, ensure_min_samples=2) if reset else checked
            X = check(self, X, ensure_all_finite="allow-nan")
        elif reset and not isinstance(X, Mapping):
            validate_data(self, X, skip_check_array=True)
        if y is None or "target" not in self.model:
            return X
        columns, targets = split_columns(X), as_list(self.model["target"])
        given = dict(zip(targets, np.asarray(y).reshape(len(y), -1).T, strict=True))
        return Columns.of((given | columns).items(), replace(columns.layout, unnamed=False))

    def fit(self, X: Any, y: Any = None) -> Self:
        if "states" in self.model:
            raise InputError("A state space has no components to predict. Use `emcore.fit`.", "model", "type")
        self.fit_ = fit(self._data(X, y, reset=True), **self.get_params(deep=False))
        self.converged_, self.n_iter_ = self.fit_.converged, max(self.fit_.iterations, 1)
        return self

    def _predictions(self, X: Any, y: Any) -> Predictions:
        if "fit_" not in vars(self):
            check_is_fitted(self)
        return self.fit_.predict(self._data(X, y, reset=False))

    def fit_predict(self, X: Any, y: Any = None) -> Array:
        return self.fit(X, y).predict(X, y)

    def predict(self, X: Any, y: Any = None) -> Array:
        """Each row's likeliest component."""
        return self._predictions(X, y).component

    def predict_proba(self, X: Any, y: Any = None) -> Array:
        return self._predictions(X, y).probabilities

    def score_samples(self, X: Any, y: Any = None) -> Array:
        """Each row's log-likelihood, or NaN if it does not count."""
        return self._predictions(X, y).log_likelihood

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-likelihood of the rows that count, by their weights."""
        terms, data = self.score_samples(X, y), as_table(self._data(X, y, reset=False))
        name, counts = self.fit_.roles["weights"], ~np.isnan(terms)
        if not counts.any():
            raise InputError("No row can be scored: each lacks its outcomes or an input.", "data")
        return float(np.average(terms[counts], weights=data.numbers(name)[counts] if name in data else None))
