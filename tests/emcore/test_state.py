"""A returned state holds what its requests touched, continues any series, and belongs to one fit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import emcore
from tests.emcore.checks import through_json
from tests.emcore.simulate import case

OWN = case("arx", "markov")
FIT = emcore.fit(OWN.data, **OWN.spec)


def rows(*units):
    return {"unit": list(units), "y": [0.5 * unit for unit in units], "x": [1.0] * len(units)}


def test_it_holds_the_touched_series_and_continues_the_others():
    state, pieces = "end", []
    for unit in (3, 7, 3, 99, 11):
        latest = FIT.predict(rows(unit), state)
        state = through_json(latest.state)
        pieces.append(latest.filtered[0])
    assert sorted(own["name"] for own in state["series"]) == ["11", "3", "7", "99"]
    assert_allclose(pieces, FIT.predict(rows(3, 7, 3, 99, 11), "end").filtered)
    ahead = {"steps": 1, "series": 5, "data": {"x": [1.0]}}
    assert FIT.forecast(state=state, **ahead).to_dict() == FIT.forecast(**ahead).to_dict()


def test_a_fresh_state_does_not_continue_the_fitted_data():
    state = FIT.predict(rows(3)).state
    assert FIT.predict(rows(7), state).component[0] == -1  # its presample


def test_another_fit_refuses_it_unless_it_names_none():
    other = emcore.fit(OWN.data, **OWN.spec, max_iterations=1)
    for state in (FIT.state, FIT.predict(rows(3), "end").state):
        assert emcore.Fit.from_dict(through_json(FIT.to_dict())).predict(rows(3), state).component[0] >= 0
        with pytest.raises(emcore.InputError, match="another fit"):
            other.predict(rows(3), state)
    unnamed = {"start": "new", "series": FIT.state["series"]}
    assert np.isfinite(other.predict(rows(3), unnamed).log_likelihood).all()
