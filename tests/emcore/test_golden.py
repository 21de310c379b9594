"""Recorded maxima with all that follows from them, so that a change of structure cannot change an answer.

After a change that is meant to move them, `python -m tests.emcore.test_golden` records them anew.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import emcore
from tests.emcore.checks import take
from tests.emcore.derivatives import flat
from tests.emcore.simulate import case

FILE = Path(__file__).with_name("golden.json")
RECORDED = json.loads(FILE.read_text())
KEYS = [tuple(key.split()) for key in RECORDED]


def numbers(tree):
    """But for `variances`, which repeat the diagonals of the covariances."""
    leaves = flat(tree).items()
    return [value for path, value in leaves if isinstance(value, float) and "variances" not in path]


def answers(family, regime):
    own = case(family, regime, gaps=True)
    fit = emcore.fit(own.data, **own.spec, init=own.truth, tolerance=1e-11, standard_errors=True)
    clean = take(case(family, regime).data, slice(4))
    seen = fit.predict(clean)
    ahead = fit.forecast(2, state=seen.state or "new", data=clean).to_dict()
    return {
        "criteria": [fit.log_likelihood, fit.bic, fit.icl],
        "parameters": numbers(fit.parameters),
        "standard_errors": numbers(fit.standard_errors),
        "predictions": numbers(fit.predict(take(own.data, slice(4))).to_dict()),
        "forecast": numbers(ahead),
    }


@pytest.mark.parametrize(("family", "regime"), KEYS)
def test_the_answers_are_those_recorded(family, regime):
    wanted, actual = RECORDED[f"{family} {regime}"], answers(family, regime)
    assert actual["criteria"][:2] == pytest.approx(wanted["criteria"][:2], rel=1e-9)
    for name, values in wanted.items():
        assert actual[name] == pytest.approx(values, rel=1e-4, abs=1e-5), name


if __name__ == "__main__":
    lines = []
    for key in KEYS:
        found = answers(*key)
        short = {name: [float(f"{value:.6g}") for value in values] for name, values in found.items()}
        short["criteria"] = np.round(found["criteria"], 8).tolist()
        lines.append(f'"{" ".join(key)}": {json.dumps(short, separators=(",", ":"))}')
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
