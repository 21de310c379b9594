"""What the form calls each field, and their order. A field that is not listed is offered all the same."""

from typing import Literal, NamedTuple

#: How a field is entered. `sizes` is a number or a range, and `guesses` are names with or without values.
Control = Literal["choice", "flag", "number", "sizes", "text", "names", "guesses", "json"]


class Words(NamedTuple):
    label: str
    hint: str = ""
    control: Control | None = None  # where the field's type does not settle it
    choices: dict[str, str] | None = None  # what they mean


_RANGE = "A number, or a range to choose from"
_LIKE_RESULT = "JSON, shaped like a result's parameters"

#: By their places in a job's spec. These are in view from the start.
COMMON = {
    "model/components": Words("Components", _RANGE, "sizes"),
    "model/states": Words("States", _RANGE, "sizes"),
    "model/switching/type": Words("Switching"),
    "model/family": Words("Distribution of the target"),
    "model/covariance": Words(
        "Covariance",
        choices={"diag": "independent noises", "full": "correlated noises", "spherical": "equal noises"},
    ),
    "model/covariance/list": Words("Structures to compare", "With commas between"),
    "model/factors": Words("Factors", f"{_RANGE}; 1 if blank", "sizes"),
    "model/trials": Words("Trials", "Of a binomial, unless a column gives them; 1 if blank", "number"),
    "model/zero_inflated": Words("Zero-inflated"),
    "model/degree": Words("Degree", "2 adds squares and products"),
    "model/formula": Words("Formula", "Such as a * exp(-b * x), where x[-1] is a lag"),
    "model/parameters": Words("Parameters", "Such as a, b or, with first guesses, a=1, b=0.5", "guesses"),
    "name": Words("Job name"),
    "standard_errors": Words("Standard errors"),
}

#: These are under "More options".
FURTHER = {
    "model/switching/predictors": Words(
        "What else drives the switching", "Lags such as y[-1], or columns that have another use"
    ),
    "model/switching/initial": Words("First row's component"),
    "model/subcomponents": Words("Subcomponents", "Makes each component a mixture of this many"),
    "model/form": Words(
        "Form", choices={"intercept": "lags act on the target", "mean": "Hamilton's, around each mean"}
    ),
    "model/shared": Words("Shared terms", "One coefficient for all; lags for those of the target", "names"),
    "model/intercept": Words("Intercept"),
    "model/presample": Words("Presample", "First rows of a series that are only conditioned on"),
    "model/zero_inflated/predictors": Words("Predictors of the zeros", "Columns, or lags such as y[-1]"),
    "criterion": Words(
        "Criterion",
        "Chooses among the candidates",
        choices={
            "icl": "favours clear clusters",
            "cv": "cross-validation",
            "bootstrap": "tests of K against K+1",
        },
    ),
    "folds": Words("Folds"),
    "replicates": Words("Replicates", "Of each test"),
    "weight_kind": Words("Kind of weights"),
    "solver": Words(
        "Solver",
        choices={
            "em": "exact M-steps",
            "gd-em": "gradient steps",
            "do-em": "one term at a time",
            "aa-do-em": "do-em, accelerated",
        },
    ),
    "inner_steps": Words("Inner steps", "Of the solver, in one M-step"),
    "acceleration": Words("Acceleration"),
    "starts": Words("Starts", "More make the best optimum surer"),
    "seed": Words("Seed"),
    "ranking": Words("Ranking", "How the search chooses among optima"),
    "tolerance": Words("Tolerance", "Stop when less log-likelihood is left to gain"),
    "max_iterations": Words("Most iterations"),
    "timeout_seconds": Words("Time limit", "In seconds"),
    "webhook": Words("Webhook", "A URL that is told when the job ends"),
    "init": Words("Start from", f'{_LIKE_RESULT}, or {{"job": "ID"}}'),
    "fixed": Words("Fixed values", f"{_LIKE_RESULT}; null is free"),
    "model/parts": Words("Parts", "JSON, for parts with settings of their own", "json"),
    "model/levels": Words("Baseline levels", 'JSON, such as {"region": ["north"]}'),
    "model/switching/levels": Words("Baseline levels of the switching", "JSON, likewise"),
    "model/switching/redundant": Words("Terms left out of the switching", "Such as region=north"),
}

#: The settings of an upload.
READING = {
    "decimal": Words("Decimal mark", choices={".": "point, as in 1.5", ",": "comma, as in 1,5"}),
    "sheet": Words("Sheet"),
    "header": Words("Header", "The line of names; 3-4 if units follow; or none"),
    "footer": Words("Footer", "How many last rows are no data; 0 keeps all"),
    "missing": Words("Missing", 'The only spellings that mean missing; "" for none'),
    "text": Words("Text", "Columns to leave as typed, with commas between"),
    "date_order": Words(
        "Date order", choices={"dmy": "day first", "mdy": "month first", "ymd": "year first"}
    ),
    "separator": Words("Separator"),
    "encoding": Words("Encoding", "Such as utf-8, windows-1250 or shift_jis"),
}
