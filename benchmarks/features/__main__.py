"""Every feature through Python, HTTP and the command line, beside its peers: `python -m benchmarks.features`.

Fits are whole, with default options. The table goes to standard output at the end, and each time to
standard error as it is taken. It needs the `test` and `bench` extras and Redis, and an idle machine.
"""

import argparse
import json
import pickle
import subprocess
import sys
import time
from functools import partial
from math import nan
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import pandas as pd

import emcore
import emservice
from benchmarks.features.cases import FEATURES, FORECAST_STEPS
from benchmarks.features.peers import Timing, run_script
from benchmarks.service import serving
from benchmarks.table import USUAL_TARGET, Unavailable, count, duration
from benchmarks.timing import best_of, timed
from tests.support.processes import EMSERVICE

SIZES = (500, 10_000, 100_000)
TRAINING_ROWS = 500
PEER_SECONDS = 5, 15
"""The least and the most that a peer gets. Between these it gets 2.2 times our time, to settle the target."""
SAME_HEIGHT = 0.5
LEGEND = f"""Each cell has our time in Python, and then how many times as fast as the fastest peer we are in \
Python / over HTTP / as a command. **Bold** misses {USUAL_TARGET}×. No peer is a service, so HTTP, with its \
upload, stands against the peer's plain call. A command, from a CSV file, stands against the peer's whole \
script. Where there is no peer, the cell has our three times.

Each peer makes one start, with its default stopping, and ours search. † The peer's log-likelihood ends more \
than {SAME_HEIGHT} lower than ours; ‡ as much higher; state spaces, `cv` and `bootstrap` are not compared. \
> The peer was stopped unfinished."""


class Ours(NamedTuple):
    python: float
    http: float
    command: float | None
    log_likelihood: float = nan


def note(text):
    print(text, file=sys.stderr, flush=True)


def command(folder, *words):
    return timed(subprocess.check_output, [EMSERVICE, *words], cwd=folder)


def time_fit(problem, frame, client, file):
    (python, fit), (http, served) = (
        best_of(partial(own, frame, **problem.spec), alone=0.3) for own in (emcore.fit, client.fit)
    )
    file.with_name("spec.json").write_text(json.dumps(problem.spec))
    seconds, printed = command(file.parent, "fit", file, "--spec", "spec.json", "--json")
    np.testing.assert_allclose(
        [served.log_likelihood, json.loads(printed)["log_likelihood"]], fit.log_likelihood
    )
    is_selection = np.ndim(problem.model.get("components")) > 0
    return Ours(python, http, seconds, -fit.bic / 2 if is_selection else fit.log_likelihood)


def time_method(feature, frame, client, file):
    """Of a model that is fitted to other rows. It is left beside the file, for the command and the peer."""
    training = feature.problem(TRAINING_ROWS)
    job = client.submit(training.data, **training.spec)
    fit = job.result()
    calls = {
        "predict": (
            lambda: fit.predict(frame).probabilities,
            lambda: job.predict(frame, fields=["probabilities"]),
        ),
        "evaluate": (lambda: fit.evaluate(frame), lambda: job.evaluate(frame)),
        "forecast": (lambda: fit.forecast(FORECAST_STEPS), lambda: job.forecast(FORECAST_STEPS)),
    }
    python, http = (best_of(call, alone=0.3)[0] for call in calls[feature.method])
    file.with_name("model.pickle").write_bytes(pickle.dumps(feature.peer_model(training, fit)))
    if feature.method != "predict":
        return Ours(python, http, None)
    file.with_name("model.json").write_text(json.dumps(fit.to_dict()))
    return Ours(python, http, command(file.parent, "predict", "model.json", file, "-o", "answer.csv")[0])


def time_peers(feature, problem, file, ours):
    limit = np.clip(1.1 * USUAL_TARGET * (ours.command or ours.http + 2), *PEER_SECONDS)
    size = np.max(problem.model.get("components") or problem.model["states"])
    for peer in feature.peers:
        try:
            own = run_script(peer, feature.script, file, size, limit)
        except Unavailable as reason:
            note(f"    {peer} {reason}")
            continue
        gain = ours.log_likelihood - own.log_likelihood
        ending = "stopped" if not own.finished else "" if np.isnan(gain) else f"{gain:.2f} lower"
        note(f"    {peer}: call {duration(own.call)}, script {duration(own.command)}  {ending}")
        yield own


def ratio(seconds, theirs, peer: Timing):
    times = theirs / seconds
    text = f"{'' if peer.finished else '>'}{times:.{0 if times >= 10 else 1 if times >= 0.1 else 2}f}"
    return f"**{text}**" if times < USUAL_TARGET and peer.finished else text


def cell(ours, peers):
    if not peers:
        return " / ".join(map(duration, filter(None, ours[:3])))
    call, script = (min(peers, key=attrgetter(way)) for way in ("call", "command"))
    ratios = [ratio(ours.python, call.call, call), ratio(ours.http, call.call, call)]
    ratios += [ratio(ours.command, script.command, script)] if ours.command else []
    gain = ours.log_likelihood - call.log_likelihood
    mark = " †" if gain > SAME_HEIGHT else " ‡" if gain < -SAME_HEIGHT else ""
    return f"{duration(ours.python)}: {' / '.join(ratios)}{mark}"


def measure(feature, rows, client, file):
    problem = feature.problem(rows)
    frame = pd.DataFrame(problem.data).round(6)
    frame.to_csv(file, index=False)
    if feature.method == "fit":
        ours = time_fit(problem, frame, client, file)
    else:
        ours = time_method(feature, frame, client, file)
    note(f"{feature.name}, {count(rows)} rows: {cell(ours, [])}")
    return cell(ours, list(time_peers(feature, problem, file, ours)))


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.features", description=__doc__)
    parser.add_argument(
        "--only", nargs="+", default=[""], metavar="TEXT", help="features with any of these in the name"
    )
    parser.add_argument("--rows", nargs="+", type=int, default=SIZES, help="the sizes")
    parser.add_argument("--minutes", type=float, default=np.inf, help="after this, no further cell is begun")
    options = parser.parse_args()
    features = [own for own in FEATURES if any(text.lower() in own.name.lower() for text in options.only)]
    cells, began = {}, time.monotonic()
    emcore.warm_up()
    with serving() as server, emservice.Client(server.url) as client:
        for rows in options.rows:
            for feature in (own for own in features if rows <= own.most_rows):
                is_late = time.monotonic() - began > 60 * options.minutes
                cells[feature, rows] = (
                    "not run" if is_late else measure(feature, rows, client, server.folder / "data.csv")
                )
    print(f"| feature | peer | {' | '.join(f'{count(rows)} rows' for rows in options.rows)} |")
    print("| --- " * (2 + len(options.rows)) + "|")
    for own in features:
        line = [
            own.name,
            ", ".join(own.peers) or "none",
            *(cells.get((own, rows), "") for rows in options.rows),
        ]
        print(f"| {' | '.join(line)} |")
    print(f"\n{LEGEND}\n\n`emservice --help` takes {duration(command('.', '--help')[0])}.")
    note(f"That took {time.monotonic() - began:.0f} s.")


if __name__ == "__main__":
    main()
