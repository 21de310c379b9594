"""Public data sets with known maxima. They are read from the folder that EMSERVICE_REFERENCE names."""

import json
import os
from pathlib import Path

import pandas as pd

FOLDER = os.environ.get("EMSERVICE_REFERENCE")
_BUILT = 13
"""`models.json` numbers its groups of cases. The later ones are of models that emservice does not have."""


def _cases(file):
    listed = json.loads(Path(FOLDER, file).read_text()) if FOLDER else []
    return {case["name"]: case for case in listed if case.get("issue", 0) <= _BUILT}


CASES = _cases("cases.json") | _cases("models.json")


def table(file):
    return pd.read_csv(Path(FOLDER, "data", file))


def reaches(fit, case):
    sound = fit.converged and all(own["code"] != "collapsed_component" for own in fit.warnings)
    counted = fit.free_parameters == case.get("free_parameters", fit.free_parameters)
    return sound and counted and fit.log_likelihood >= case["log_likelihood"] - 0.01
