"""Using a fitted model: posteriors, Viterbi paths, forecasts and samples.

Each side is asked for one thing, such as the probabilities.
"""

from functools import partial

import numpy as np
import pandas as pd

import emcore
from benchmarks import baseline, peers
from benchmarks.problems import Shape
from benchmarks.table import Group, Row, beside_peers, count
from benchmarks.timing import best_of, plain_steps
from tests.emcore.simulate import ARX_MODEL, ARX_TERMS, switching_arx

PATHS = 10_000


def fitted(shape, scale):
    problem = shape.simulate(scale)
    return problem, plain_steps(problem, 3)


def library(problem, fit):
    """The name of the library that has this model, and a function that gives it at our parameters."""
    if "initial" in fit.parameters:
        return "hmmlearn", lambda: peers.hmmlearn_at(problem.model, fit.parameters, 1)

    def mixture():
        peer = peers.scikit_learn_at(problem.model, fit.parameters, 0)
        peer.covariances_ = fit.parameters.covariances  # it sets them in an M-step only
        return peer.fit(problem.values[:1000])

    return "scikit-learn", mixture


def agreement(seconds, ours, theirs, tolerance):
    gap = np.abs(ours - theirs).max()
    return seconds, gap <= tolerance, f"answers differ by {gap:.0e}"


def predict(shape, rows=None, field="probabilities", form=np.asarray):
    def measure(scale):
        problem, fit = fitted(shape, scale)
        (name, make), values = library(problem, fit), form(problem.values[:rows])
        seconds, answer = best_of(lambda: fit.predict(values, "initial")[field], least=3)

        def rival():
            peer = make()
            theirs, found = best_of(
                lambda: (peer.predict if field == "component" else peer.predict_proba)(values)
            )
            return agreement(theirs, answer, found, 1e-6)

        return beside_peers(seconds, {name: rival})

    work = "predict" if field != "component" else "Viterbi" if shape.switching == "markov" else "labels"
    return Row(f"{work}{f' {rows} row' if rows else ''}{' of a frame' * (form is frame)}: {shape}", measure)


def frame(values):
    return pd.DataFrame(values).add_prefix("x")


def estimator(shape):
    """`emcore.sklearn.GaussianMixture`, with the attributes of scikit-learn's own."""

    def measure(scale):
        from emcore.sklearn import GaussianMixture

        problem, fit = fitted(shape, scale)
        peer, ours = library(problem, fit)[1](), GaussianMixture(shape.components)
        vars(ours).update({name: own for name, own in vars(peer).items() if name.endswith("_")})
        seconds, answer = best_of(lambda: ours.predict(problem.values), least=3)
        theirs = partial(best_of, lambda: peer.predict(problem.values))
        return beside_peers(seconds, {"scikit-learn": lambda: agreement(*theirs(), answer, 0)})

    return Row(f"labels by the estimator: {shape}", measure)


def predict_beside_numpy(shape):
    def measure(scale):
        problem, fit = fitted(shape, scale)
        seconds, answer = best_of(lambda: fit.predict(problem.data).probabilities, least=3)

        def posterior():
            family = baseline.emission(problem.model, problem.data)
            switching = baseline.Switching(problem.model["switching"], problem.data)
            family.start(fit.parameters)
            switching.start(fit.parameters)
            return switching.infer(family.log_densities())[1].T

        return beside_peers(seconds, {"NumPy": lambda: agreement(*best_of(posterior), answer, 1e-6)})

    return Row(f"predict: {shape}", measure)


def sample(shape, rows):
    def measure(scale):
        problem, fit = fitted(shape, scale)
        name, make = library(problem, fit)

        def rival():
            peer = make()
            return best_of(lambda: peer.sample(rows))[:1]

        return beside_peers(best_of(lambda: fit.sample(rows), least=3)[0], {name: rival})

    return Row(f"sample {count(rows)} rows: {shape}", measure)


def simulated_forecast(fit, past, future):
    """The mean and the central 90% at each step, of paths drawn side by side."""
    rng, found = np.random.default_rng(0), []
    lines = np.array([[line["y"][term] for term in ARX_TERMS] for line in fit.parameters["coefficients"]])
    bounds, noise = (
        fit.parameters.transition.cumsum(axis=1)[:, :-1],
        np.sqrt(fit.parameters.covariances.ravel()),
    )
    modes = rng.choice(len(lines), PATHS, p=fit.state["series"][0]["probabilities"])
    (older, last), u = past["y"][-2:], np.concatenate([past["u"][-2:], future["u"]])
    for t in range(len(future["u"])):
        modes = (rng.random((PATHS, 1)) > bounds[modes]).sum(axis=1)
        constant, a1, a2, b1, b2 = lines[modes].T
        mean = constant + a1 * last + a2 * older + b1 * u[t + 1] + b2 * u[t]
        older, last = last, mean + noise[modes] * rng.normal(size=PATHS)
        found.append((last.mean(), *np.quantile(last, [0.05, 0.95])))
    return np.transpose(found)


def forecast(steps):
    def measure(_):
        past, future = switching_arx(0), {"u": np.random.default_rng(1).choice([-1.0, 1.0], steps)}
        fit = emcore.fit(past, model=ARX_MODEL)
        seconds, answer = best_of(lambda: fit.forecast(steps, data=future), least=3)

        def rival():
            theirs, (mean, lower, upper) = best_of(lambda: simulated_forecast(fit, past, future))
            gap = (np.abs(answer.mean["y"] - mean) / (upper - lower)).max()
            return theirs, gap < 0.1, f"means differ by {gap:.1%} of the interval"

        return beside_peers(seconds, {f"NumPy, {count(PATHS)} paths,": rival})

    return Row(f"forecast {steps} steps: switching ARX, K=4", measure)


MIXTURE, CHAIN = Shape("gaussian", 200_000, 7, 7), Shape("gaussian", 200_000, 3, 7, "markov")
SMALL, SHORT = Shape("gaussian", 500, 3, 3), Shape("gaussian", 500, 3, 3, "markov")
GROUP = Group(
    "Predictions",
    [
        predict(SMALL, rows=1),
        predict(SMALL, rows=1, form=frame),
        predict(SMALL),
        predict(SMALL, field="component"),
        estimator(SMALL),
        predict(MIXTURE),
        predict(Shape("gaussian", 2_000_000, 7, 7, separated=True)),
        predict(SHORT, rows=1),
        predict(SHORT),
        predict(CHAIN),
        predict(Shape("gaussian", 20_000, 3, 50, "markov")),
        predict(Shape("gaussian", 2_000_000, 1, 3, "markov")),
        predict(SHORT, field="component"),
        predict(CHAIN, field="component"),
        predict(Shape("gaussian", 20_000, 3, 50, "markov"), field="component"),
        predict(Shape("gaussian", 2_000_000, 1, 3, "markov"), field="component"),
        predict_beside_numpy(Shape("regression", 100_000, 5, 3, "gated")),
        predict_beside_numpy(Shape("mixed", 100_000, 9, 7)),
        forecast(10),
        forecast(100),
        sample(SMALL, 1),
        sample(MIXTURE, 500),
        sample(MIXTURE, 200_000),
        sample(CHAIN, 5000),
    ],
)
