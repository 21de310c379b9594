"""Which job a message starts: owners take turns, within the worker's memory."""

import random
import re
import time
from importlib.resources import files

import pytest

from tests.support.store import claim
from worker.jobs.lease import Lease, NoRoom
from worker.jobs.records import Failure
from worker.jobs.settings import MIB
from worker.jobs.store import Submission
from worker.jobs.sweeper import sweep


def submit(store, owner, lane="short", memory_bytes=0):
    return store.submit(Submission(owner, {}, {}, lane, {}, memory_bytes=memory_bytes))


def answer(store, lane="short"):
    """Take the lane's oldest message, as a worker would, and return the id of the job that it starts."""
    message = store.redis.rpop(store.key("celery", lane))
    lease = Lease.claim(store, lane, "worker", int(re.search(rb'"id": ?"\w+\.(\d+)"', message)[1]))
    return lease and lease.claimed.job_id


@pytest.mark.parametrize("lane", ["short", "long"])
def test_owners_take_turns_and_each_keeps_its_own_order(open_store, lane):
    store = open_store()
    ann = [submit(store, "ann", lane) for _ in range(5)]
    assert answer(store, lane) == ann[0]
    bob, cat = [submit(store, "bob", lane) for _ in range(2)], submit(store, "cat", lane)
    assert [answer(store, lane) for _ in range(7)] == [bob[0], cat, ann[1], bob[1], *ann[2:]]


def test_passing_another_job_makes_no_message_look_lost(open_store):
    store, choice = open_store(), random.Random(0)
    waiting = {submit(store, owner) for owner in sorted(choice.choices("abc", k=30))}
    time.sleep(2.1)
    waiting |= {submit(store, owner) for owner in "ddeef"}
    while waiting:
        waiting.remove(answer(store))
        if len(waiting) > 5:
            sweep(store)
    assert "requeues:message_lost" not in store.census().counters


def test_jobs_that_an_earlier_release_queued_or_took_are_handled(open_store):
    store = open_store()
    old = [submit(store, "ann") for _ in range(3)]
    store.redis.delete(store.key("line", "short", "ann"), store.key("turns", "short"))
    taken, new = submit(store, "bob"), submit(store, "bob")
    store.redis.zrem(store.key("queued", "short"), taken)
    assert {answer(store) for _ in range(5)} == {*old, new, None}


def test_a_job_waits_until_its_memory_is_free_but_short_jobs_go_on(open_store):
    store = open_store(memory_bytes=(512 + 1800) * MIB)  # 900 MiB for long jobs, and 1,000 for all
    first, second, third = (submit(store, "ann", "long", 500 * MIB) for _ in range(3))
    lease = claim(store, first, "long")
    with pytest.raises(NoRoom):
        claim(store, second, "long")
    assert claim(store, submit(store, "ann", "short", 90 * MIB))
    assert claim(store, second, "long", worker="another").claimed.job_id == second
    lease.fail(Failure(code="internal", message=""), {"spent_seconds": 0})
    assert claim(store, third, "long").claimed.job_id == third


def test_every_command_of_a_step_is_among_the_rights_that_are_checked():
    sources = {path.name: path.read_text() for path in files("worker.jobs").joinpath("steps").iterdir()}
    checked = set(re.findall(r"[A-Z]+", sources.pop("rights.lua")))
    assert set(re.findall(r"redis\.call\('(\w+)'", "".join(sources.values()))) <= checked
