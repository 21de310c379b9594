"""The one place that tells the kinds of model apart."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from emcore.data.table import Table
from emcore.fitting.interface import Fitted, Fitter
from emcore.fitting.mixture_fitted import FittedMixture
from emcore.fitting.mixture_fitter import MixtureFitter
from emcore.fitting.state_space.fitter import StateSpaceFitter
from emcore.fitting.state_space.workload import state_space_workload
from emcore.fitting.workload import Workload, mixture_workload
from emcore.options import Options
from emcore.statespace.fitted import FittedStateSpace


@dataclass(frozen=True)
class Kind:
    workload: Callable[[Table, Options, int], Workload]  # for so many rows like those of the table
    fitter: Callable[[Table, Options], Fitter]
    fitted: Callable[[Mapping[str, Any]], Fitted]
    required: tuple[str, ...]  # the fields of a result that `fitted` cannot do without


_MIXTURE = Kind(mixture_workload, MixtureFitter, FittedMixture, ("parameters", "shares"))
_OTHERS = {"state_space": Kind(state_space_workload, StateSpaceFitter, FittedStateSpace, ("parameters",))}


def kind_of(model_type: str) -> Kind:
    """Every family makes mixtures and chains, which are one kind."""
    return _OTHERS.get(model_type, _MIXTURE)


def fitter_of(table: Table, options: Options) -> Fitter:
    return kind_of(options.model.type).fitter(table, options)


def fitted_of(result: Mapping[str, Any]) -> Fitted:
    return kind_of(result["model"]["type"]).fitted(result)
