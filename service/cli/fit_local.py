"""A fit in this process."""

import gc
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import emcore
from emcore.fitting.ahead import compiling_ahead
from emcore.options import Options
from emcore.spec import validated
from service.cli.fit_progress import Progress


class _WithoutPandas:
    """Arrow imports pandas if it can, which takes longer than a small fit and serves nothing here."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def without_pandas() -> None:
    sys.meta_path.insert(0, _WithoutPandas())


class LocalFit:
    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        without_pandas()
        # Until the first iteration, objects come from imports, and looking for garbage among them is
        # a quarter of a small fit's time.
        gc.disable()

    def load(self, file: Path, **how: Any) -> tuple[int, int]:
        """Reads the file, and returns its rows and columns. A user's own file has no size limit."""
        from service.files.reader import read_table, reading_of

        self.table = read_table(file, name=file.name, max_bytes=sys.maxsize, **how)
        self.reading = reading_of(self.table)
        return self.table.shape

    def fit(self, spec: dict[str, Any]) -> dict[str, Any]:
        self.spec = {
            field: value for field, value in spec.items() if field not in ("name", "timeout_seconds")
        }
        validated(Options, self.spec)
        limit = spec.get("timeout_seconds") or float("inf")
        if not isinstance(limit, int | float):
            raise emcore.InputError("timeout_seconds: expected a number.")
        deadline = time.monotonic() + limit

        def on_iteration(step: Any) -> None:
            if not gc.isenabled():
                gc.freeze()
                gc.enable()
            self.progress.step = step
            if self.progress.canceled:
                raise KeyboardInterrupt
            if time.monotonic() > deadline:
                raise emcore.FitError(f"The fit took longer than its timeout_seconds of {limit:g}.")

        with compiling_ahead(spec["model"]):
            self.fitted = emcore.fit(self.table, on_iteration=on_iteration, **self.spec)
        return self.fitted.to_dict()

    def predictions(self, format: str) -> Iterator[bytes]:
        from service.files.writers import csv_chunks, parquet_chunks

        table = self.fitted.predict(self.table, state="initial").to_arrow()
        return csv_chunks(table) if format == "csv" else parquet_chunks(table)

    def plot(self, format: str) -> Iterator[bytes]:
        yield self.fitted.render(self.table, format)

    def close(self) -> None:
        gc.freeze()  # spares the collection at exit
