"""What the commands on files share: their exit status, their errors, and the files that they write."""

import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from emcore.errors import FitError, InputError
from emcore.notes import printable
from service.cli.fit_progress import Progress, progress_display

BAD_INPUT, FAILED, INTERRUPTED = 2, 1, 130


def exit_status(work: Callable[[Progress], None]) -> int:
    """Runs `work`. Whatever goes wrong is one line on standard error, after any notices on the file."""
    try:
        with progress_display() as progress, _cancelable(progress):
            work(progress)
    except KeyboardInterrupt:
        return _complain("Canceled.", INTERRUPTED)
    except InputError as error:
        hint = " Give --key, or set EMSERVICE_API_KEY." * (vars(error).get("status") == 401)
        return _complain(f"Error: {error}{hint}", BAD_INPUT)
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


def input_path(given: Path) -> Path:
    return Path("/dev/stdin") if str(given) == "-" else given


def output_format(kind: str, formats: Sequence[str], path: Path, source: Path) -> str:
    """Checked before the work, which may be long."""
    format = path.suffix.lower().lstrip(".")
    if format not in formats:
        endings = " or ".join(f".{ending}" for ending in formats)
        raise InputError(f"--{kind} takes a file that ends in {endings}, not {path.name!r}.")
    if not path.parent.is_dir():
        raise InputError(f"--{kind}: there is no folder {str(path.parent)!r}.")
    if path.exists() and source.exists() and path.samefile(source):
        raise InputError(f"--{kind} would overwrite the data. Choose another file.")
    return format


def write_whole(path: Path, pieces: Iterable[bytes]) -> None:
    """Or not at all."""
    partial = path.with_name(f".{path.name}.part")
    try:
        with partial.open("wb") as sink:
            sink.writelines(pieces)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
