"""What the engine's design promises, beyond what import-linter holds."""

import pickle

import numpy as np
import pytest

import emcore
from emcore.fitting.preparation import prepare
from tests.emcore.checks import through_json
from tests.emcore.simulate import FAMILIES, REGIMES, case


def size(statistics):
    return sum(map(size, statistics)) if isinstance(statistics, tuple) else np.size(statistics)


@pytest.mark.parametrize("regime", REGIMES)
@pytest.mark.parametrize("family", FAMILIES)
def test_statistics_do_not_grow_with_the_rows(family, regime):
    own, sizes = case(family, regime), set()
    for copies in (1, 100):
        data = {name: np.tile(column, copies) for name, column in own.data.items()}
        ready = prepare(emcore.as_table(data), emcore.Options(**own.spec, init=own.truth))
        sizes.add(size(ready.base.expect(ready.init)[0]))
    assert len(ready.base.rows.chunks) > 1
    assert len(sizes) == 1


def test_a_fit_can_be_pickled_after_use():
    own = case("mixed", "markov")
    fit = emcore.fit(own.data, **own.spec, starts=1)
    wanted = fit.predict(own.data).to_dict()
    assert pickle.loads(pickle.dumps(fit)).predict(own.data).to_dict() == wanted


@pytest.mark.parametrize(("kind", "key"), [("gaussian", "covariances"), ("student_t", "scales")])
@pytest.mark.parametrize("covariance", ["diag", "spherical"])
def test_wide_diagonal_results_hold_only_variances(kind, key, covariance):
    data = np.random.default_rng(0).normal(size=(60, 201)) + 3 * (np.arange(60) % 2)[:, None]
    model = {"type": kind, "components": 2, "covariance": covariance}
    narrow, wide = (emcore.fit(own, model, starts=1) for own in (data[:, :200], data))
    assert {key, "variances"} <= set(narrow.to_dict()["parameters"])
    assert key not in wide.to_dict()["parameters"]
    for fit in (narrow, wide):
        whole = [np.diag(own) for own in fit.parameters.variances]
        assert np.array_equal(getattr(fit.parameters, key), whole)
        assert np.array_equal(fit.parameters[key], whole)
    restored = emcore.Fit.from_dict(through_json(wide.to_dict()))
    assert restored.predict(data).log_likelihood.sum() == pytest.approx(wide.log_likelihood)
    assert np.isfinite(restored.forecast(1).upper["x200"]).all()
    assert emcore.fit(data, model, init=wide.parameters).trace[0] == pytest.approx(wide.log_likelihood)
    disagreeing = dict(narrow.parameters) | {"variances": 2 * narrow.parameters.variances}
    with pytest.raises(emcore.InputError, match="disagree"):
        emcore.fit(data[:, :200], model, init=disagreeing)
