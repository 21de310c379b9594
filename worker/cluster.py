"""Jobs on the Dask cluster at EMSERVICE_DASK_ADDRESS. Dask is imported only once a job needs it.

Each job has a connection of its own. When that closes, or its process dies, the scheduler drops its work.
"""

import pickle
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import pyarrow as pa

import emcore
from emcore import threads
from emcore.cluster import check_options
from emcore.data.cells import reads_as_number
from emcore.data.levels import declared_levels
from emcore.fitting import tasks

if TYPE_CHECKING:
    from distributed import Client

CONNECT_SECONDS = 5

Partition = Callable[[], pa.Table]
"""Reads some rows. It is sent to the cluster, and may be called any number of times."""


class Unreachable(Exception):
    """There is no scheduler at the address, or it was lost. To `spread`, one without workers is none."""


def refusal(options: emcore.Options) -> str | None:
    """Why a job that is too large for one worker cannot go to a cluster either."""
    try:
        check_options(options)
    except emcore.InputError as error:
        return str(error)
    model = options.mixture
    has_lags = any(lag for _, lag in model.needs().inputs)
    if options.sequence is None and (model.switches.regime.sequential or has_lags):
        return (
            "On a cluster each series must fit in one worker's memory, and without `sequence` all the rows "
            "are one series. Name the column of series as `sequence`, or fit fewer rows."
        )
    return None


@contextmanager
def _connected(address: str) -> Iterator["Client"]:
    from distributed import Client, KilledWorker
    from distributed.comm import CommClosedError

    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except OSError as error:
        raise Unreachable(f"No Dask scheduler answers at {address}.") from error
    try:
        with client.as_current():
            yield client
    except KilledWorker as error:
        message = "Several of the cluster's workers died on the same task. Give them more memory."
        raise emcore.FitError(message) from error
    except Exception as error:
        if isinstance(error, CancelledError | CommClosedError) or client.status != "running":
            raise Unreachable(f"The Dask scheduler at {address} was lost.") from error
        raise
    finally:
        client.close()


def _frame(partition: Partition, as_text: Collection[str]) -> Any:
    """Dates keep their Arrow type, where pandas would make an object of each."""
    import pandas as pd

    def kept(kind: pa.DataType) -> Any:
        return pd.ArrowDtype(kind) if pa.types.is_date(kind) else None

    table = partition()
    schema = pa.schema(own.with_type(pa.string()) if own.name in as_text else own for own in table.schema)
    return table.cast(schema).to_pandas(types_mapper=kept, ignore_metadata=True, split_blocks=True)


def _types(partition: Partition) -> tuple[Any, list[str]]:
    """A frame with no rows, and the columns to read as text: in pandas a category always declares an order,
    but an Arrow dictionary of words may only list them as they came."""
    arrow = partition()
    table = emcore.as_table(arrow)
    as_text = [
        name
        for name in table.names
        if table.kind(name) == "category"
        and not declared_levels(table, name)
        and not any(map(reads_as_number, table.labels(name)[1]))
    ]
    return _frame(arrow.schema.empty_table, as_text), as_text


def fit(address: str, partitions: Sequence[Partition], **arguments: Any) -> emcore.Fit:
    """Of rows that are too many for this process. `arguments` are those of `emcore.fit`."""
    import dask.dataframe as dd
    from dask import config

    from emcore.cluster.partitions import awaited

    # Left to itself, Dask takes any column of objects for text, such as one of booleans with a gap.
    with _connected(address) as client, config.set({"dataframe.convert-string": False}):
        types = client.submit(_types, partitions[0], pure=False)
        with threads.using(arguments.get("threads")):
            awaited([types])
        meta, as_text = types.result()
        frame = dd.from_map(_frame, partitions, as_text=as_text, meta=meta, enforce_metadata=False)
        return emcore.fit(frame, **arguments)


def _run(pickled: bytes, number: int) -> Any:
    """Dask cannot stop a running task, so it ends itself once nobody wants its answer."""
    from distributed import get_worker

    worker = get_worker()
    state = worker.state.tasks[worker.get_current_task()]

    def end_if_unwanted() -> None:
        if state.state == "cancelled":
            raise CancelledError

    with threads.using(1), tasks.pulsing(end_if_unwanted):
        return pickle.loads(pickled)(number)


def _mapped(
    client: "Client", task: Callable[[int], Any], numbers: Sequence[int]
) -> Generator[Any, None, None]:
    """The task holds the table. It is one key of the graph, so that it is sent once and outlives a worker."""
    import cloudpickle

    from emcore.cluster.partitions import awaited

    sent = client.submit(bytes, cloudpickle.dumps(task), key=f"task-{uuid4().hex}")
    futures = [client.submit(_run, sent, number, pure=False, priority=-number) for number in numbers]
    try:
        for future in futures:
            awaited([future], pulse=tasks.pulse)
            yield future.result()
    finally:
        for future in (*futures, sent):
            future.release()


def spread(address: str, data: Any, **arguments: Any) -> emcore.Fit:
    """`emcore.fit(data, **arguments)`, with its searches, folds and replicates on the cluster."""
    with _connected(address) as client, tasks.mapped_by(partial(_mapped, client)):
        if not client.nthreads():
            raise Unreachable(f"The Dask scheduler at {address} has no workers.")
        return emcore.fit(data, **arguments)
