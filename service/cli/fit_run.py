"""Runs `emservice fit`: checks the flags, fits here or on a service, and writes the outputs."""

import json
import signal
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import emcore
from emcore.errors import FitError, InputError
from emcore.notes import printable
from service.cli.fit_notices import notices, reading_summary
from service.cli.fit_progress import Progress, progress_display
from service.cli.fit_spec import job_spec
from service.files.options import ReadOptions

if TYPE_CHECKING:
    from service.cli.fit_local import LocalFit
    from service.cli.fit_remote import RemoteFit

FORMATS = {"predictions": ("csv", "parquet"), "plot": ("png", "svg", "pdf")}
# Standard errors take a pass over the data for each parameter, so only small fits get them unasked.
SMALL_CELLS, SMALL_COLUMNS = 100_000, 20
BAD_INPUT, FAILED, INTERRUPTED = 2, 1, 130


def run(flags: Mapping[str, Any]) -> int:
    """The exit status. Whatever goes wrong is one line on standard error, after any notices on the file."""
    try:
        with progress_display() as progress, _cancelable(progress):
            _run(flags, progress)
    except KeyboardInterrupt:
        return _complain("Canceled.", INTERRUPTED)
    except InputError as error:
        return _complain(f"Error: {error}", BAD_INPUT)
    except FitError as error:
        return _complain(f"Error: {error}", FAILED)
    except MemoryError:
        return _complain("Error: out of memory. Try fewer rows, columns or components.", FAILED)
    except BrokenPipeError:
        raise  # the reader has had enough, and Typer ends quietly
    except OSError as error:
        return _complain(
            f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}", FAILED
        )
    return 0


@contextmanager
def _cancelable(progress: Progress) -> Iterator[None]:
    """Ctrl-C is a `KeyboardInterrupt`, even where compiled code turns it into another error."""

    def interrupt(number: int, frame: object) -> None:
        if not progress.canceled:  # a second one must not cut short the request that cancels a job
            progress.canceled = True
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    except Exception:
        if progress.canceled:
            raise KeyboardInterrupt from None
        raise


def _complain(message: str, status: int) -> int:
    print(printable(message), file=sys.stderr)
    return status


def _run(flags: Mapping[str, Any], progress: Progress) -> None:
    spec = job_spec(flags)
    file = Path("/dev/stdin") if str(flags["file"]) == "-" else flags["file"]
    outputs = {kind: _format(kind, flags[kind], file) for kind in FORMATS if flags[kind]}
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
                text += (
                    ""
                    if "standard_errors" in spec
                    else "\n\nAdd --standard-errors for the estimates' uncertainty."
                )
                text += reading_summary(fitter.reading, rows)
            except (InputError, FitError):
                _print_notices(fitter.reading)  # they may hold the cause
                raise
        try:
            for kind, format in outputs.items():
                progress.stage(f"Writing {flags[kind]}")
                _write(flags[kind], fitter.plot(format) if kind == "plot" else fitter.predictions(format))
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


def _format(kind: str, path: Path, source: Path) -> str:
    """Checked before the fit, which may be long."""
    format = path.suffix.lower().lstrip(".")
    if format not in FORMATS[kind]:
        endings = " or ".join(f".{ending}" for ending in FORMATS[kind])
        raise InputError(f"--{kind} takes a file that ends in {endings}, not {path.name!r}.")
    if not path.parent.is_dir():
        raise InputError(f"--{kind}: there is no folder {str(path.parent)!r}.")
    if path.exists() and source.exists() and path.samefile(source):
        raise InputError(f"--{kind} would overwrite the data. Choose another file.")
    return format


def _write(path: Path, pieces: Iterable[bytes]) -> None:
    """Whole or not at all."""
    partial = path.with_name(f".{path.name}.part")
    try:
        with partial.open("wb") as sink:
            sink.writelines(pieces)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
