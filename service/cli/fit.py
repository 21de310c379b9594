"""`emservice fit`. What is heavy is imported on use, so that `--help` is quick."""

from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand


def _flag(metavar: str | None, help: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, show_default=False, **more)


Text = str | None
Names = list[str] | None


def fit(
    file: Annotated[
        Path, typer.Argument(help="CSV, TSV, xlsx, xls, ods, Parquet, NPY or JSON Lines; - is stdin.")
    ],
    components: Annotated[
        Text, _flag("K", "A number, or a choice such as 1-6 or 2,4,8.", "--components", "-k")
    ] = None,
    switching: Annotated[Text, _flag("KIND", "iid (a mixture), markov (a chain) or panel.")] = None,
    subcomponents: Annotated[int | None, _flag("N", "In each component of a chain or panel.")] = None,
    switching_predictors: Annotated[Names, _flag("A,B", "Columns that govern the switching.")] = None,
    zero_predictors: Annotated[Names, _flag("A,B", "Columns that govern a regression's extra zeros.")] = None,
    initial: Annotated[Text, _flag("KIND", "A chain's start: estimated or stationary.")] = None,
    spec: Annotated[Path | None, _flag("FILE", "A job spec in JSON. Flags override its fields.")] = None,
    keep: Annotated[Names, _flag("A,B", "Columns never fitted, and copied into predictions.")] = None,
    time: Annotated[Text, _flag("COLUMN", "Dates or numbers that order each series' rows.")] = None,
    sequence: Annotated[Text, _flag("COLUMN", "Names each row's series.")] = None,
    weights: Annotated[Text, _flag("COLUMN", "Each row's count, or its relative weight.")] = None,
    weight_kind: Annotated[Text, _flag("KIND", "counts or relative. Default: counts, if whole.")] = None,
    labels: Annotated[Text, _flag("COLUMN", "Each row's known component, where it has one.")] = None,
    header: Annotated[Text, _flag("LINE", "The line of names; 3-4 if units follow; or none.")] = None,
    footer: Annotated[int | None, _flag("N", "How many last rows are no data; 0 keeps all.")] = None,
    missing: Annotated[Names, _flag("NA,-99", "The only spellings that mean missing; '' for none.")] = None,
    text: Annotated[Names, _flag("A,B", "Columns to leave as typed.")] = None,
    date_order: Annotated[Text, _flag("ORDER", "dmy, mdy or ymd, where dates leave doubt.")] = None,
    encoding: Annotated[Text, _flag("NAME", "Of a text file, such as windows-1250.")] = None,
    separator: Annotated[Text, _flag("MARK", "Between cells: , ; : | tab, space or none.")] = None,
    decimal: Annotated[Text, _flag("MARK", "The decimal mark, . or , where the file leaves doubt.")] = None,
    sheet: Annotated[Text, _flag("NAME", "A workbook's sheet. Default: the first with a table.")] = None,
    solver: Annotated[Text, _flag("NAME", "auto, em, gd-em, do-em or aa-do-em.")] = None,
    ranking: Annotated[Text, _flag("NAME", "evidence (default) or likelihood: chooses an optimum.")] = None,
    criterion: Annotated[Text, _flag("NAME", "bic (default), aic, icl, cv or bootstrap.")] = None,
    folds: Annotated[int | None, _flag("N", "Of the criterion cv. Default: 5.")] = None,
    replicates: Annotated[int | None, _flag("N", "Of each bootstrap test. Default: 199.")] = None,
    starts: Annotated[int | None, _flag("N", "How many starts to try.")] = None,
    seed: Annotated[int | None, _flag("N", "Of the starts. Default: 0.")] = None,
    tolerance: Annotated[float | None, _flag("X", "Log-likelihood left to gain at the end.")] = None,
    max_iterations: Annotated[int | None, _flag("N", "Stop here, converged or not.")] = None,
    acceleration: Annotated[Text, _flag("NAME", "auto, none, squarem, anderson or aitken.")] = None,
    inner_steps: Annotated[int | None, _flag("N", "Sweeps or gradient steps in one M-step.")] = None,
    standard_errors: Annotated[bool | None, _flag(None, "Default: on in the summary of a small fit.")] = None,
    as_json: Annotated[bool, _flag(None, "Print the result alone, as JSON.", "--json")] = False,
    predictions: Annotated[Path | None, _flag("FILE", "Write each row's answer: .csv or .parquet.")] = None,
    plot: Annotated[Path | None, _flag("FILE", "Draw the fit: .png, .svg or .pdf.")] = None,
    url: Annotated[Text, _flag("URL", "Run on this service, not in this process.")] = None,
    key: Annotated[Text, _flag("SECRET", "The service's API key.", envvar="EMSERVICE_API_KEY")] = None,
    name: Annotated[Text, _flag("TEXT", "The job's name. Default: the file's.")] = None,
) -> None:
    """Fit a model to a file, and print the estimates."""
    # Only a list of the flags that are no family's. `FitCommand` completes it, and runs it.


def _model_flags() -> list[Parameter]:
    """`--type`, and a flag for each field of any family."""
    from emcore.model.catalogue import catalogue
    from service.cli.fit_spec import FORMS

    known = catalogue()
    kinds = f"{', '.join(known.families)}. Default: the first that has the fields given."
    annotations: dict[str, Any] = {"type": Annotated[Text, _flag("NAME", kinds)]}
    for name, field in known.fields.items():
        many = "array" in field.types or "object" in field.types
        choices = f" One of {', '.join(field.choices)}." if len(field.choices) > 1 else ""
        if field.types == ["boolean"]:
            annotations[name] = Annotated[bool | None, _flag(None, field.description)]
        else:
            form = FORMS[name].example if name in FORMS else "A,B" if many else "VALUE"
            annotations[name] = Annotated[Names if many else Text, _flag(form, field.description + choices)]
    return [
        Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=None, annotation=own)
        for name, own in annotations.items()
    ]


class FitCommand(TyperCommand):
    """The model's flags follow from the engine's families, which load only once this command is chosen."""

    def make_context(self, *arguments: Any, **more: Any) -> Any:
        from service.cli.fit_run import run

        def whole(**flags: Any) -> None:
            raise typer.Exit(run(flags))

        file, components, *others = signature(fit).parameters.values()
        parameters = [file, components, *_model_flags(), *others]
        vars(whole)["__signature__"] = signature(fit).replace(parameters=parameters)
        whole.__annotations__ = {own.name: own.annotation for own in parameters}
        app = typer.Typer(add_completion=False, rich_markup_mode=None)
        app.command(help=fit.__doc__)(whole)
        return typer.main.get_command(app).make_context(*arguments, **more)
