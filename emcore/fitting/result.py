"""A fitted model. It is its result and nothing more, so one read back from JSON behaves the same."""

import json
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from emcore import threads as pool
from emcore.arrays import Array
from emcore.data.table import as_table
from emcore.errors import InputError
from emcore.fitted.model import Predictor
from emcore.fitted.predictions import Predictions

_REQUIRED = ("model", "parameters", "shares")


class Estimates(Mapping[str, Any]):
    """The result's `parameters`. By key they are as in JSON; as attributes, numeric ones are arrays."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = values

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._values:
            raise AttributeError(f"This model has no parameter {name!r}.")
        if name == "parts":
            return [Estimates(part) for part in self._values[name]]
        try:
            return np.array(self._values[name], dtype=np.float64)
        except TypeError:
            return self._values[name]

    def __repr__(self) -> str:
        return f"Estimates({self._values!r})"


class Fit:
    """Each field of the result is an attribute."""

    def __init__(self, result: dict[str, Any]) -> None:
        self._result = result

    @classmethod
    def from_dict(cls, result: Mapping[str, Any]) -> "Fit":
        """From `to_dict()`, or from the result of a job."""
        for key in _REQUIRED:
            if not isinstance(result, Mapping) or key not in result:
                raise InputError(f"This is not the result of a fit: it has no {key!r}.", key)
        return cls(dict(result))

    def to_dict(self) -> dict[str, Any]:
        return json.loads(json.dumps(self._result))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._result:
            raise AttributeError(f"A fit has no field {name!r}.")
        value = self._result[name]
        return Estimates(value) if name in ("parameters", "standard_errors") and value is not None else value

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._result]

    def __repr__(self) -> str:
        model, ending = self.model, "converged" if self.converged else "not converged"
        what = f"{model['type']}, {model['components']} components, {model['switching']['type']}"
        return f"<Fit: {what}, log-likelihood {self.log_likelihood:.4f}, {ending}>"

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self._result)

    def predict(self, data: Any, state: Any = "new", *, threads: pool.Threads = None) -> Predictions:
        """`state` is "new", "initial", "end", or the `state` of earlier predictions."""
        with pool.using(threads):
            return self._predictor.predict(as_table(data), state)

    def component_means(self, data: Any) -> Array:
        """rows × components × outcomes: what each component alone expects."""
        with pool.using(None):
            return self._predictor.component_means(as_table(data))

    def free_energy(self, data: Any, q: Any) -> float:
        """F(q) = E_q[ln p(x, z)] + H(q) of a mixture, for responsibilities `q` of shape rows × components."""
        from emcore.fitted.free_energy import free_energy

        with pool.using(None):
            return free_energy(self._predictor, as_table(data), q)

    def forecast(
        self,
        steps: int,
        level: float = 0.9,
        state: Any = "end",
        series: Any = None,
        data: Any = None,
        seed: int = 0,
    ) -> Any:
        """The predictive mean and central interval of each outcome, for each of the next `steps` rows."""
        from emcore.fitted.forecast import forecast

        with pool.using(None):
            return forecast(self._predictor, steps, level, state, series, data, seed)

    def sample(self, rows: int, seed: int = 0, *, data: Any = None, state: Any = "new") -> dict[str, Array]:
        """Simulated columns, and the `component` of each row. `data` gives the predictors."""
        from emcore.fitted.forecast import sample

        with pool.using(None):
            return sample(self._predictor, rows, seed, data, state)
