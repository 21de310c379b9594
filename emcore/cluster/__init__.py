"""Fits and predictions on a Dask frame. Dask itself is imported only once such a frame is met.

The fit runs in the caller's process as ever, on an excerpt of the rows that stands for them all. Whatever
must see every row asks for a `total`, which is one task for each partition.
"""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

from emcore.data.sources import is_dask_frame
from emcore.data.table import Table, as_table
from emcore.errors import InputError
from emcore.fitted.model import FittedModel
from emcore.options import Options


def _check_type(model_type: str) -> None:
    if model_type == "state_space":
        raise InputError(
            "A 'state_space' model cannot run on a cluster. Give it rows that fit in one machine's memory, "
            "such as some of the series.",
            *("model", "type"),
        )


def _as_frame(data: Any) -> Any:
    return data.to_frame("x0" if data.name is None else data.name) if data.ndim == 1 else data


def check_options(options: Options) -> None:
    """Refuse what cannot be fitted in partitions, whatever the data."""
    _check_type(options.model.type)
    if options.criterion in ("cv", "bootstrap"):
        raise InputError(
            f"The criterion {options.criterion!r} needs the whole table in one machine's memory. Use 'bic', "
            "'aic' or 'icl', or fit a sample of the rows.",
            "criterion",
        )


@contextmanager
def opened(data: Any, options: Options) -> Iterator[Table]:
    """The table to fit. Of a Dask frame it is a `Glimpse`, and the cluster is freed when the block ends."""
    if not is_dask_frame(data):
        yield as_table(data)
        return
    check_options(options)
    from emcore.cluster.glimpse import FrameGlimpse, columns_to_read
    from emcore.cluster.partitions import Partitions

    frame = _as_frame(data)
    with closing(Partitions(frame, columns_to_read(frame, options), options.named_columns)) as partitions:
        partitions.load()
        yield FrameGlimpse.of(partitions, options)


def predicted(result: Mapping[str, Any], data: Any, state: Any) -> Any:
    """The flat table of a result's predictions for a Dask frame, as a lazy Dask frame."""
    _check_type(result["model"]["type"])
    from emcore.cluster.predictions import lazy_predictions

    return lazy_predictions(FittedModel(result), _as_frame(data), state)
