"""Keeps a model of a plant up to date on a service: `python examples/retrain.py [URL]`.

Each month it refits from the model in use, and compares the two on the newest rows, which neither has
seen. The refit takes over the name only if it predicts them better. Callers know nothing but the name.
"""

import os
import sys

import numpy as np

import emservice

NAME = "plant"
MODEL = {"type": "regression", "components": 2, "target": "output", "predictors": ["load"]}


def month(number, rows, seed):
    """The plant has two modes. From the second month on, wear has lowered the gain of one of them."""
    random = np.random.default_rng([number, seed])
    load, boosted = random.uniform(1, 10, rows), random.random(rows) < 0.4
    gain = np.where(boosted, 3.0 if number < 2 else 2.5, 1.0)
    return {"load": load, "output": gain * load + random.normal(0, 0.3, rows)}


def retrain(client, training, newest):
    in_use = client.model(NAME)
    refit = client.submit(training, MODEL, init={"model": NAME})
    refit.result()
    old, new = (own.evaluate(newest)["log_likelihood"] for own in (in_use, refit))
    if new > old:
        in_use.promote(refit)
    else:
        refit.delete()
    return f"log-likelihood {old:.0f} in use, {new:.0f} refitted: {'promoted' if new > old else 'kept'}"


def main(url="http://127.0.0.1:8000"):
    with emservice.Client(url, key=os.environ.get("EMSERVICE_KEY")) as client:
        first = client.submit(month(1, 2000, seed=0), MODEL)
        first.result()
        client.model(NAME).promote(first)

        # The third month has few rows to learn from.
        for number, rows in ((2, 2000), (3, 20)):
            print(
                f"month {number}:", retrain(client, month(number, rows, seed=0), month(number, 500, seed=1))
            )

        answer = client.model(NAME).predict({"load": [8.0, 8.0], "output": [8.1, 19.9]})
        print(f"job {answer['job']} puts the rows in the modes {answer['component']}")


if __name__ == "__main__":
    main(*sys.argv[1:])
