"""Public data sets with known maxima. They are read from the folder that EMSERVICE_REFERENCE names."""

import json
import os
from pathlib import Path

import pandas as pd

FOLDER = os.environ.get("EMSERVICE_REFERENCE")


def cases(file):
    listed = json.loads(Path(FOLDER, file).read_text()) if FOLDER else []
    return {case["name"]: case for case in listed}


CASES = cases("cases.json") | cases("models.json")


def table(file):
    return pd.read_csv(Path(FOLDER, "data", file))


def reaches(fit, case):
    sound = fit.converged and all(own["code"] != "collapsed_component" for own in fit.warnings)
    counted = fit.free_parameters == case.get("free_parameters", fit.free_parameters)
    return sound and counted and fit.log_likelihood >= case["log_likelihood"] - 0.01
