"""scikit-learn's `GaussianMixture`, fitted and scored by the engine."""

import warnings
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn import mixture
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from emcore.arrays import Array
from emcore.driver.progress import Progress
from emcore.driver.steering import Steering
from emcore.errors import InputError
from emcore.fitted.predictions import Predictions
from emcore.fitting.fit import fit
from emcore.fitting.result import Fit
from emcore.sklearn.checks import checked
from emcore.sklearn.normals import KINDS, Normals, column_names, inverses, recent_fit, spread_field

_RIDGE = 1e-6
"""Without `reg_covar`, the share of each column's variance that is added where covariances are singular."""


class GaussianMixture(mixture.GaussianMixture):
    """As in scikit-learn. Where `tol`, `max_iter`, `n_init` and `reg_covar` are None, the engine's own
    stopping rule, search and floors apply.

    The engine leaves out columns that are constant or follow from others, and adds nothing to a covariance.
    So with such columns, or with `reg_covar`, its fit is the start of scikit-learn's regularised iteration.
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float | None = None,
        reg_covar: float | None = None,
        max_iter: int | None = None,
        n_init: int | None = None,
        init_params: str = "kmeans",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
    ) -> None:
        super().__init__(
            n_components,
            covariance_type=covariance_type,
            tol=tol,
            reg_covar=reg_covar,
            max_iter=max_iter,
            n_init=n_init,
            init_params=init_params,
            weights_init=weights_init,
            means_init=means_init,
            precisions_init=precisions_init,
            random_state=random_state,
            warm_start=warm_start,
            verbose=verbose,
            verbose_interval=verbose_interval,
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.array_api_support = False
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        self._check_arguments()
        values = validate_data(self, X, dtype=np.float64, ensure_min_samples=max(2, self.n_components))
        init, kind = self._init(values.shape[1]), self.covariance_type
        found = None if len(init) == 3 and self.reg_covar else self._searched(values, init, kind)
        if found and not self.reg_covar and len(found.model["columns"]) == values.shape[1]:
            normals, trace, converged = Normals.of(kind, found), found.trace, found.converged
            for own in (own for own in found.warnings if own["code"] == "collapsed_component"):
                warnings.warn(own["message"], ConvergenceWarning, stacklevel=2)
        else:
            normals, trace, converged = self._regularised(values, self._responsibilities(values, init, found))
        self.weights_, self.means_, self.covariances_ = normals[1:]
        self.precisions_cholesky_ = normals.precision_roots()
        self.precisions_ = inverses(kind, normals.covariances)
        self.lower_bounds_ = [own / len(values) for own in trace[1:] or trace]
        self.lower_bound_ = self.lower_bounds_[-1]
        self.n_iter_ = len(self.lower_bounds_)
        self.converged_ = converged
        if not converged and self.max_iter != 0:
            warnings.warn(
                "The fit did not converge. Raise max_iter or tol.", ConvergenceWarning, stacklevel=2
            )
        return self

    def fit_predict(self, X: Any, y: Any = None) -> Array:
        return self.fit(X).predict(X)

    def predict(self, X: Any) -> Array:
        return self._predictions(X).component

    def predict_proba(self, X: Any) -> Array:
        return self._predictions(X).probabilities

    def score_samples(self, X: Any) -> Array:
        return self._predictions(X).log_likelihood

    def _predictions(self, X: Any) -> Predictions:
        """The engine's predictions from the fitted attributes as they are now, since users set them."""
        if "covariances_" not in vars(self):
            check_is_fitted(self)
        normals = Normals(
            self.covariance_type, *map(np.asarray, (self.weights_, self.means_, self.covariances_))
        )
        return recent_fit(self, normals).predict(checked(self, X, dtype=np.float64))

    def _check_arguments(self) -> None:
        if self.covariance_type not in KINDS:
            raise ValueError(f"covariance_type must be one of {KINDS}, not {self.covariance_type!r}.")
        if self.init_params != "kmeans":
            raise ValueError(
                f"init_params={self.init_params!r} cannot be honoured: the search begins with k-means, "
                "and then tries other kinds of start by itself. Leave it out, or give means_init."
            )
        for name in ("n_components", "verbose_interval"):
            check_scalar(vars(self)[name], name, Integral, min_val=1)
        for name, kind, least in (
            ("tol", Real, 0),
            ("reg_covar", Real, 0),
            ("max_iter", Integral, 0),
            ("n_init", Integral, 1),
        ):
            if vars(self)[name] is not None:
                check_scalar(vars(self)[name], name, kind, min_val=least)

    def _init(self, columns: int) -> dict[str, Array]:
        """Any of `weights`, `means` and `covariances`, in scikit-learn's shapes."""
        count, kind = self.n_components, self.covariance_type
        if self.warm_start and hasattr(self, "precisions_"):
            given = self.weights_, self.means_, self.precisions_
        else:
            given = self.weights_init, self.means_init, self.precisions_init
        spreads = dict(
            zip(
                KINDS,
                [(count, columns, columns), (columns, columns), (count, columns), (count,)],
                strict=True,
            )
        )
        shapes, init = {"weights": (count,), "means": (count, columns), "precisions": spreads[kind]}, {}
        for (name, shape), own in zip(shapes.items(), given, strict=True):
            if own is not None:
                init[name] = np.asarray(own, np.float64)
                if init[name].shape != shape:
                    raise ValueError(
                        f"The initial {name} should have the shape {shape}, not {init[name].shape}."
                    )
        if "precisions" in init:
            init["covariances"] = inverses(kind, init.pop("precisions"))
        return init

    def _stopping(self, rows: int) -> Steering:
        given = {
            "tolerance": self.tol and self.tol * rows,
            "max_iterations": self.max_iter and int(self.max_iter),
        }
        return Steering(**{name: own for name, own in given.items() if own is not None})

    def _searched(self, values: Array, init: dict[str, Array], kind: str) -> Fit | None:
        """The engine's fit. None if there are too few rows for it, or if no column varies."""
        count, names, state = int(self.n_components), column_names(values.shape[1]), self.random_state
        model = {"type": "gaussian", "components": count, "covariance": kind, "columns": names}
        options: dict[str, Any] = self._stopping(len(values)).model_dump()
        options["starts"] = int(self.n_init) if self.n_init else "auto"
        options["seed"] = (
            int(state or 0)
            if isinstance(state, Integral | None)
            else check_random_state(state).randint(2**31)
        )
        try:
            if init:  # it may speak only of the columns that the engine keeps
                kept = fit(values, model | {"components": 1}, max_iterations=0).model["columns"]
                options["init"] = _for_columns(init, kind, count, len(names), list(map(names.index, kept)))
            return fit(values, model, on_iteration=self._report if self.verbose else None, **options)
        except InputError as error:
            if error.pointer not in ("/model/components", "/data"):
                raise
            return None

    def _report(self, step: Progress) -> None:
        if step.log_likelihood is not None and step.iteration % self.verbose_interval == 0:
            print(f"Start {step.run}, iteration {step.iteration}: log-likelihood {step.log_likelihood:.5f}")

    def _responsibilities(self, values: Array, init: dict[str, Array], found: Fit | None) -> Array:
        """The responsibilities that the regularised iteration begins with."""
        if found is None and len(init) == 3:
            found = Normals(self.covariance_type, **init).as_fit()
        if found is None:
            found = self._searched(
                values, {name: init[name] for name in init if name != "covariances"}, "spherical"
            )
        if found is None:
            return np.eye(self.n_components)[np.arange(len(values)) % self.n_components]
        return found.predict(values).probabilities

    def _regularised(self, values: Array, responsibilities: Array) -> tuple[Normals, list[float], bool]:
        """scikit-learn's iteration. Its ridge can make a step lose, so the driver cannot run it."""
        added, stopping = np.full(values.shape[1], self.reg_covar or 0.0), self._stopping(len(values))
        if self.reg_covar is None:
            added += _RIDGE * np.where(np.ptp(values, axis=0) > 0, values.var(axis=0), 1.0)
        trace, converged = [-np.inf], False
        while not converged and len(trace) <= max(stopping.max_iterations, 1):
            normals = Normals.estimated(self.covariance_type, values, responsibilities, added)
            predictions = normals.as_fit().predict(values)
            responsibilities = predictions.probabilities
            trace.append(float(predictions.log_likelihood.sum()))
            converged = abs(trace[-1] - trace[-2]) < stopping.tolerance
        return normals, trace, converged


def _for_columns(
    init: dict[str, Array], kind: str, count: int, columns: int, kept: list[int]
) -> dict[str, Array]:
    """The engine's `init` for the `kept` columns, from one in scikit-learn's shapes."""
    own = {name: value[:, kept] if name == "means" else value for name, value in init.items()}
    if "covariances" in own:
        ((name, spreads),) = spread_field(kind, own.pop("covariances"), count, columns).items()
        own[name] = spreads[:, kept][..., kept] if name == "covariances" else spreads[:, kept]
    return own
