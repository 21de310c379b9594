"""Using a fitted state-space model: predictions, streaming, forecasts, samples and reports."""

import json

import numpy as np
import pytest
from scipy.stats import norm

import emcore
from tests.emcore.checks import take
from tests.emcore.systems import driven_system, fitted, model_for, oracle, random_system, simulate


def known(system, data, covariance="diag"):
    return fitted(data, len(system["drift"]), covariance, fixed=system)


def close(expected):
    return pytest.approx(expected, rel=0, abs=1e-8)


@pytest.mark.parametrize("missing", [0, 0.003, 0.3])
@pytest.mark.parametrize("shape", [(1, 0, 1, "diag"), (3, 2, 2, "full"), (9, 1, 10, "diag")])
def test_predictions_equal_statsmodels(shape, missing):
    system = random_system(0, *shape)
    data = simulate(system, 400, missing=missing)
    fit, expected = known(system, data, shape[-1]), oracle(system, data)
    found = fit.predict(data)
    assert (fit.free_parameters, fit.log_likelihood) == (0, close(expected.llf_obs.sum()))
    assert np.nan_to_num(found.log_likelihood) == close(expected.llf_obs)
    assert found.smoothed_state == close(expected.smoothed_state.T)
    assert found.filtered_state == close(expected.filtered_state.T)
    assert found.smoothed_variance == close(np.diagonal(expected.smoothed_state_cov))
    assert found.filtered_variance == close(np.diagonal(expected.filtered_state_cov))
    assert found.expected["y0"] == close(expected.forecasts[0])


def test_a_gap_is_filled_with_its_conditional_mean():
    """That is the value at which the likelihood is highest, correlated noise included."""
    system = random_system(1, 2, 0, 3, "full")
    data = simulate(system, 30)
    data["y1"][7] = np.nan
    filled = known(system, data, "full").predict(data).imputed["y1"]
    low, high = (
        oracle(system, data | {"y1": filled + step * np.isnan(data["y1"])}).llf_obs.sum() for step in (-1, 1)
    )
    assert low == close(high) and (np.delete(filled, 7) == np.delete(data["y1"], 7)).all()


@pytest.fixture(scope="module")
def panel():
    """Two interleaved series, with lags of a number and of a text column."""
    data = simulate(driven_system(), 160, missing=0.1) | {"id": np.tile(["a", "b"], 80)}
    data["mode"] = np.random.default_rng(0).choice(["off", "on", "turbo"], 160)
    model = model_for(data, 1, lags={"u0": 2, "mode": [1]})
    fit = emcore.fit(data, model, sequence="id", starts=1)
    return data, emcore.Fit.from_dict(json.loads(json.dumps(fit.to_dict(), allow_nan=False)))


def test_lags_stay_within_a_series(panel):
    data, fit = panel
    assert fit.inputs == ["u0", "u0[-1]", "u0[-2]", "mode[-1]=on", "mode[-1]=turbo"]
    total = 0
    for own in (take(data, slice(first, None, 2)) for first in (0, 1)):
        u, mode = own["u0"], own["mode"][1:-1]
        inputs = {"u0": u[2:], "u1": u[1:-1], "u2": u[:-2], "u3": mode == "on", "u4": mode == "turbo"}
        total += oracle(fit.parameters, {"y0": own["y0"][2:], "y1": own["y1"][2:]} | inputs).llf_obs.sum()
    assert fit.log_likelihood == close(total)


def test_rows_fed_in_pieces_give_the_same_as_fed_whole(panel):
    data, fit = panel
    whole, state, pieces = fit.predict(data), "new", []
    for span in map(slice, [0, 1, 2, 3, 7, 8], [1, 2, 3, 7, 8, 160]):
        pieces.append(fit.predict(take(data, span), state))
        state = json.loads(json.dumps(pieces[-1].to_dict()["state"]))
    for key in ("filtered_state", "filtered_variance", "log_likelihood"):
        np.testing.assert_allclose(np.concatenate([own[key] for own in pieces]), whole[key], atol=1e-9)
    assert np.isnan(whole.filtered_state[:4]).all()
    future = {"u0": [0.5, 1, 2], "mode": ["on", "off", "on"]}
    assert fit.forecast(3, state=state, series="b", data=future).upper["y1"] == close(
        fit.forecast(3, series="b", data=future).upper["y1"]
    )


def test_a_wrong_state_is_refused(panel):
    data, fit = panel
    end = fit.state["series"][0]
    for state in (
        fit.state | {"fit": "another"},
        {"series": [end | {"mean": [1, 2]}]},
        {"series": [end | {"covariance": [[-1]]}]},
        {"series": [end | {"lagged": {}}]},
    ):
        with pytest.raises(emcore.InputError) as error:
            fit.predict(data, state)
        assert error.value.pointer.startswith("/state")


def test_a_forecast_is_the_filter_without_outputs():
    system = random_system(2, 2, 1, 2, "full")
    data = simulate(system, 60)
    fit = known(system, take(data, slice(50)), "full")
    found = fit.forecast(10, 0.8, data={"u0": data["u0"][50:]})
    data["y0"][50:] = data["y1"][50:] = np.nan
    expected = oracle(system, data)
    mean, deviation = expected.forecasts[1, 50:], np.sqrt(expected.forecasts_error_cov[1, 1, 50:])
    assert found.mean["y1"] == close(mean)
    assert found.lower["y1"] == close(norm.ppf(0.1, mean, deviation))
    assert fit.predict({"u0": data["u0"][50:]}, "end").expected["y1"] == close(mean)
    for future in (None, {"u0": [1.0]}, {"u0": [1.0, None]}):
        with pytest.raises(emcore.InputError, match="u0"):
            fit.forecast(2, data=future)


def test_a_sample_has_the_models_law():
    system = random_system(3, 2, 1, 2, "full")
    data = simulate(system, 5000)
    drawn = known(system, data, "full").sample(5000, data=data)
    assert list(drawn) == ["y0", "y1", "state_0", "state_1"]
    errors = oracle(system, data | drawn).standardized_forecasts_error
    assert errors @ errors.T / 5000 == pytest.approx(np.eye(2), abs=0.06)


def test_the_table_the_summary_and_the_plot(panel):
    data, fit = panel
    rows = {own.label: own.values for own in fit.estimates().rows}
    assert rows["state 0: effect of u0[-2]"] == [fit.parameters["input_effects"][0][2]]
    assert "State-space model, 1 state" in fit.summary() and "1 states" not in repr(fit)
    assert [axes.get_title("left") for axes in fit.plot(data).axes][:3] == ["y0", "y1", "State 0"]
    assert fit.predict(data).to_arrow().column_names[:4] == [
        "row",
        "id",
        "smoothed_state_0",
        "smoothed_variance_0",
    ]
    with pytest.raises(emcore.InputError, match="components"):
        fit.component_means(data)


def test_a_state_without_variance_can_be_handed_back():
    system = random_system(4, 3, 0, 3) | {"noise_covariance": np.zeros((3, 3))}
    data = simulate(system, 12)
    fit, state = known(system, data), "new"
    for row in range(12):
        state = fit.predict(take(data, slice(row, row + 1)), state).state
    assert state["series"][0]["mean"] == close(oracle(system, data).filtered_state[:, -1])


def test_cross_validation_chooses_the_order():
    fit = fitted(simulate(driven_system(), 200), [1, 2], criterion="cv", folds=2, starts=1)
    assert fit.model["states"] == 2 and fit.candidates[1]["cv"] < fit.candidates[0]["cv"]
    assert "chosen by CV" in fit.summary()
