from types import SimpleNamespace

from tests.support.store import claim
from worker.jobs import progress
from worker.jobs.store import Submission

REPORT = {"spent_seconds": 0}


def iterate(recorder, iterations):
    for iteration in iterations:
        recorder.add(
            SimpleNamespace(phase="final", run=0, components=2, iteration=iteration, log_likelihood=1.0)
        )


def running(store):
    return claim(store, store.submit(Submission("ann", {}, {}, "short", {})))


def stored(store, lease, after=0):
    return [step.iteration for step in progress.read(store, lease.claimed.job_id, after, 10**6)]


def test_a_very_long_job_keeps_its_start_its_end_and_a_bounded_middle(open_store):
    store = open_store()
    lease, recorder = running(store), progress.Recorder(200, 0, 0)
    iterate(recorder, range(1, 300_001))
    lease.report(REPORT | recorder.unsent(last=True))
    iterations = stored(store, lease)
    assert iterations[:100] == list(range(1, 101))
    assert iterations[-1] == 300_000
    assert 110 < len(iterations) <= 200


def test_a_batch_sent_again_or_a_resumed_fit_repeats_nothing(open_store):
    store = open_store()
    lease, recorder = running(store), progress.Recorder(200, 0, 0)
    iterate(recorder, range(1, 6))
    lease.report(REPORT | recorder.unsent())  # stored, but the reply was lost
    iterate(recorder, range(6, 9))
    lease.report(REPORT | recorder.unsent())
    resumed = progress.Recorder(200, count=3, recorded=8)
    iterate(resumed, range(4, 12))
    lease.report(REPORT | resumed.unsent())
    assert stored(store, lease) == list(range(1, 12))
    assert stored(store, lease, after=7) == [8, 9, 10, 11]
