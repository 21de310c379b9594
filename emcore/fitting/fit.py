"""`fit`, from the user's arguments to the result."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any, Unpack

from emcore import cluster
from emcore import threads as pool
from emcore.data.table import Table, as_table
from emcore.driver.progress import Progress
from emcore.fitting.hints import FitOptions
from emcore.fitting.interface import Fitter
from emcore.fitting.kinds import fitter_of, kind_of
from emcore.fitting.result import Fit
from emcore.fitting.validation.effort import with_validation
from emcore.fitting.validation.fitter import CRITERIA, ValidatingFitter
from emcore.fitting.workload import Workload
from emcore.options import Options
from emcore.report.progress import is_watched, progress_bar
from emcore.search.journal import Journal
from emcore.spec import Spec, validated


def fit(
    data: Any,
    model: Mapping[str, Any] | Spec | None = None,
    *,
    threads: pool.Threads = None,
    on_iteration: Callable[[Progress], object] | None = None,
    resume: bytes | None = None,
    progress: bool = True,
    **fields: Unpack[FitOptions],
) -> Fit:
    """Fit a model by EM. `fields` are those of a job's spec.

    A Dask frame is fitted on the current Dask client, without being brought into this process.
    `threads` defaults to the cores that this process may use; a callable is asked at each pass over the data.
    `on_iteration` gets a `Progress`, and may raise to end the fit. `resume` takes one of its checkpoints.
    Without `on_iteration`, a long fit shows a bar on a terminal or in a notebook, unless `progress` is false.
    """
    options = validated(Options, fields if model is None else {**fields, "model": model})
    watching = (
        progress_bar() if progress and on_iteration is None and is_watched() else nullcontext(on_iteration)
    )
    with pool.using(threads), cluster.opened(data, options) as table, watching as report:
        fitter = _fitter(table, options)
        return Fit(fitter.result(Journal(report, fitter.identity, resume)))


def _fitter(table: Table, options: Options) -> Fitter:
    return (ValidatingFitter if options.criterion in CRITERIA else fitter_of)(table, options)


def check(data: Any, options: Options) -> None:
    """Raise the `InputError` that `fit` would, without fitting."""
    with pool.using(1), cluster.opened(data, options) as table:
        _fitter(table, options)


def measure(data: Any, options: Options, rows: int | None = None) -> Workload:
    """The size of the job, without building anything of that size. `data` may be a sample of `rows` rows."""
    table = as_table(data).spelled(options.named_columns)
    plain = kind_of(options.model.type).workload(table, options, rows or table.rows)
    return (
        with_validation(plain, table, options, rows or table.rows) if options.criterion in CRITERIA else plain
    )
