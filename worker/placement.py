"""Where a job's fit runs: in this process, or with its rows or its selection on a Dask cluster."""

import logging
from importlib import import_module
from typing import Any

import emcore
from worker import cluster
from worker.jobs.errors import Conflict, StartupError
from worker.jobs.lease import Inputs
from worker.jobs.settings import Settings

log = logging.getLogger(__name__)


def load_dask(settings: Settings) -> None:
    """Before the forks, so that no job pays for it in time or in memory."""
    try:
        for module in ("dask.dataframe", "distributed") if settings.dask_address else ():
            import_module(module)
    except ImportError:
        raise StartupError("EMSERVICE_DASK_ADDRESS needs Dask: pip install 'emservice[cluster]'.") from None


def fit(inputs: Inputs, address: str | None, **steering: Any) -> "emcore.Fit":
    """`steering` has the arguments of `emcore.fit` that are not in a spec."""
    arguments = inputs.options | steering
    if inputs.cluster == "rows":
        if address is None:
            raise Conflict("The job is too large for a worker, and this one has no EMSERVICE_DASK_ADDRESS.")
        return cluster.fit(address, inputs.data.partitions(inputs.options.get("sequence")), **arguments)
    if inputs.cluster == "selection" and address:
        return cluster.spread(address, inputs.data.whole(), **arguments)
    return emcore.fit(inputs.data.whole(), **arguments)
