"""`emservice predict`. What is heavy is imported on use, so that `--help` is quick."""

import dataclasses
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from service.cli.fit import fit
from service.files.options import ReadOptions


def predict(
    model: Annotated[
        str, typer.Argument(help="A saved result, as from `fit --json`. With --url, a name or a job's id.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="Each row's answer: .csv or .parquet.")],
    state: Annotated[
        Literal["new", "initial", "end"], typer.Option(help="Where series start. `end` continues the fit's.")
    ] = "new",
    fields: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="Work out only these, such as `component`. Default: all."),
    ] = None,
    url: Annotated[str | None, typer.Option(help="Fetch the model from this service.")] = None,
    **shared: Any,
) -> None:
    """Score a file of any size with a fitted model."""
    from service.cli.outcome import exit_status
    from service.cli.predict_run import run

    flags = shared | {"model": model, "output": output, "state": state, "fields": fields, "url": url}
    raise typer.Exit(exit_status(lambda progress: run(flags, progress)))


def _share_flags_of_fit() -> None:
    """The file, the key and the settings for reading are described once, for `emservice fit`."""
    model, *own, _ = signature(predict).parameters.values()
    file, *flags = (
        signature(fit).parameters[name]
        for name in ("file", "key", *(own.name for own in dataclasses.fields(ReadOptions)))
    )
    parameters: list[Parameter] = [model, file, *own, *flags]
    vars(predict)["__signature__"] = signature(predict).replace(parameters=parameters)
    predict.__annotations__ = {own.name: own.annotation for own in parameters}


_share_flags_of_fit()
