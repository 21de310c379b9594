"""Runs `emservice fit`: checks the flags, fits here or on a service, and writes the outputs."""

import json
import sys
from collections.abc import Mapping
from contextlib import closing
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import emcore
from emcore.errors import FitError, InputError
from service.cli.fit_notices import notices, reading_summary
from service.cli.fit_progress import Progress
from service.cli.fit_spec import job_spec
from service.cli.outcome import exit_status, input_path, output_format, write_whole
from service.files.options import ReadOptions

if TYPE_CHECKING:
    from service.cli.fit_local import LocalFit
    from service.cli.fit_remote import RemoteFit

FORMATS = {"predictions": ("csv", "parquet"), "plot": ("png", "svg", "pdf")}
# Standard errors take a pass over the data for each parameter, so only small fits get them unasked.
SMALL_CELLS, SMALL_COLUMNS = 100_000, 20


def run(flags: Mapping[str, Any]) -> int:
    return exit_status(lambda progress: _run(flags, progress))


def _run(flags: Mapping[str, Any], progress: Progress) -> None:
    spec = job_spec(flags)
    file = input_path(flags["file"])
    outputs = {kind: output_format(kind, FORMATS[kind], flags[kind], file) for kind in FORMATS if flags[kind]}
    how = {field.name: flags[field.name] for field in fields(ReadOptions)}
    ReadOptions.parse(**how)  # before a long upload
    with closing(_fitter(flags, progress)) as fitter:
        progress.stage(f"Reading {file.name}")
        rows, columns = fitter.load(file, **how)
        fitted = len(spec["model"].get("columns") or range(columns))
        if not flags["as_json"] and rows * fitted <= SMALL_CELLS and fitted <= SMALL_COLUMNS:
            spec.setdefault("standard_errors", True)
        progress.stage("Starting the fit")
        if flags["as_json"]:
            _print_notices(fitter.reading)
            text = json.dumps(fitter.fit(spec), allow_nan=False)
        else:
            try:
                text = emcore.Fit.from_dict(fitter.fit(spec)).summary()
                if "standard_errors" not in spec:
                    text += "\n\nAdd --standard-errors for the estimates' uncertainty."
                text += reading_summary(fitter.reading, rows)
            except (InputError, FitError):
                _print_notices(fitter.reading)  # they may hold the cause
                raise
        try:
            for kind, format in outputs.items():
                progress.stage(f"Writing {flags[kind]}")
                write_whole(
                    flags[kind], fitter.plot(format) if kind == "plot" else fitter.predictions(format)
                )
        finally:  # a file that cannot be written does not cost the result
            progress.stop()
            encoding = sys.stdout.encoding or "utf-8"
            print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def _print_notices(reading: Mapping[str, Any] | None) -> None:
    for line in notices(reading):
        print(line, file=sys.stderr)


def _fitter(flags: Mapping[str, Any], progress: Progress) -> "LocalFit | RemoteFit":
    if flags["url"]:
        from service.cli.fit_remote import RemoteFit

        return RemoteFit(flags["url"], flags["key"], progress)
    from service.cli.fit_local import LocalFit

    return LocalFit(progress)
