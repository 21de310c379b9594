"""From a file that has been received to a dataset."""

from typing import IO, Any

from service.files.reader import TooLarge, describe, read_table
from service.tables import check_shape
from service.workspace import Workspace
from worker.jobs.dataset_records import Dataset
from worker.jobs.store import Store


def add(store: Store, owner: str, hints: dict[str, Any], file: IO[bytes]) -> Dataset:
    file.seek(0)
    settings = store.settings
    try:
        table = read_table(file, max_bytes=settings.max_upload_bytes, **hints)
    except TooLarge:
        what = "The file unpacks to too many bytes"
        raise settings.limit_error("max_upload_bytes", what, status=413) from None
    check_shape(settings, table.num_rows, table.num_columns, pointer="")
    return store.datasets.add(owner, hints["name"] or None, table, describe(table))


def add_apart(workspace: Workspace, owner: str, hints: dict[str, Any], descriptor: int) -> Dataset:
    """`add`, in a process of the pool."""
    with open(descriptor, "rb", closefd=False) as file:
        return add(workspace.store, owner, hints, file)
