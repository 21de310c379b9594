"""Runs `emservice predict`. The rows are scored in this process, so only the model comes from a service."""

import json
import os
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

import pyarrow as pa

import emcore
from emcore.errors import InputError
from emcore.notes import printable
from service.batch.reading import read_blocks
from service.batch.scoring import Scoring
from service.cli.fit_local import without_pandas
from service.cli.fit_notices import notices
from service.cli.fit_progress import Progress
from service.cli.outcome import input_path, output_format, write_whole
from service.files.options import ReadOptions, items
from service.files.writers import csv_chunks, parquet_chunks


def run(flags: Mapping[str, Any], progress: Progress) -> None:
    without_pandas()
    file, output = input_path(flags["file"]), flags["output"]
    format = output_format("output", ("csv", "parquet"), output, file)
    if "TMPDIR" not in os.environ:  # the default folder is often small, or in memory
        tempfile.tempdir = str(output.parent.absolute())
    pa.set_cpu_count(min(pa.cpu_count(), 2))  # each of Arrow's threads keeps some of what it has freed
    result = _fetched(flags, progress) if flags["url"] else _saved(Path(flags["model"]))
    emcore.Fit.from_dict(result)  # which checks it, before a long read
    progress.stage(f"Reading {file.name}")
    blocks = read_blocks(file, **{field.name: flags[field.name] for field in fields(ReadOptions)})
    lines = notices(blocks.reading)
    try:
        progress.stage("Scoring")
        asked = None if flags["fields"] is None else items([flags["fields"]])
        scoring = Scoring(result, blocks, flags["state"], fields=asked)
        tables = scoring.tables()
        progress.stage(f"Writing {output}")
        write_whole(output, (csv_chunks if format == "csv" else parquet_chunks)(next(tables), tables))
        lines += [printable(f"Warning ({code}): {own['message']}") for code, own in scoring.warnings.items()]
    finally:  # a notice may hold the cause of an error
        progress.stop()
        sys.stderr.writelines(f"{line}\n" for line in lines)


def _saved(path: Path) -> dict[str, Any]:
    """A result, or a whole job as the API shows it."""
    try:
        saved = json.loads(path.read_bytes())
    except FileNotFoundError:
        raise InputError(
            f"There is no file {str(path)!r}. A model's name or a job's id needs --url."
        ) from None
    except ValueError as error:
        raise InputError(f"{path} is not a saved result, as it is not valid JSON: {error}.") from None
    return (saved.get("result") or saved) if isinstance(saved, dict) else {}


def _fetched(flags: Mapping[str, Any], progress: Progress) -> dict[str, Any]:
    """Once, so that one job scores every row even if the name moves."""
    from emservice import NotFound
    from service.cli.fit_remote import client_for

    name = flags["model"]
    with client_for(flags["url"], flags["key"], progress) as client:
        for find in (client.model(name).job, lambda: client.job(name)):
            with suppress(NotFound):
                job = find()
                progress.stage(f"Waiting for job {job.id}")
                return job.result().to_dict()
    raise InputError(f"The service has no model and no job called {name!r}.")
