"""Named models in the store: what a name holds, and what it lets go."""

import random

import pytest

from emcore.errors import InputError
from tests.support.store import claim
from tests.worker.test_store import REPORT, SUCCESS, record_keys, submit, sweep_until
from worker.jobs.errors import Conflict, LimitError, NotFound
from worker.jobs.models import NAME_BYTES


def succeeded(store, owner="ann"):
    job_id = submit(store, owner)
    assert claim(store, job_id).succeed(*SUCCESS, REPORT)
    return job_id


def held(model):
    return [model.job, *(earlier.job for earlier in model.history)]


def stored_jobs(store):
    return {job.id for job in store.page("ann", None, None, 100, None)[0]}


def test_a_name_needs_a_result_of_its_own_owner(open_store):
    store = open_store()
    anns, bobs = succeeded(store), succeeded(store, "bob")
    with pytest.raises(InputError, match="no job"):
        store.models.point("ann", "m", bobs)
    with pytest.raises(Conflict, match="queued"):
        store.models.point("ann", "m", submit(store))
    store.models.point("ann", "m", anns)
    with pytest.raises(NotFound):
        store.models.get("bob", "m")
    store.models.point("bob", "m", bobs)
    store.models.delete("bob", "m")
    assert (store.models.current_job("ann", "m"), store.models.page("bob", 9, None)[0]) == (anns, [])
    with pytest.raises(LimitError, match="MAX_STORED_BYTES"):
        open_store(max_stored_bytes=NAME_BYTES).models.point("ann", "another", anns)


def test_any_moves_and_deletions_leave_the_last_ten_and_nothing_else(open_store):
    store, draw = open_store(), random.Random(0)
    jobs, wanted = [succeeded(store) for _ in range(25)], {}
    for _ in range(150):
        name, job_id, action = draw.choice(["a", "a:*", 'é/\\"']), draw.choice(jobs), draw.random()
        if action < 0.92:
            wanted[name] = [job_id, *(own for own in wanted.get(name, []) if own != job_id)][:10]
            assert held(store.models.point("ann", name, job_id)) == wanted[name]
        elif action < 0.93:
            store.models.delete("ann", name)
            wanted.pop(name, None)
        elif any(own[0] == job_id for own in wanted.values()):
            with pytest.raises(Conflict, match="answers with this job"):
                store.delete("ann", job_id)
        else:
            store.delete("ann", job_id)
            jobs.remove(job_id)
            wanted = {name: [one for one in own if one != job_id] for name, own in wanted.items()}
        assert {model.name: held(model) for model in store.models.page("ann", 9, None)[0]} == wanted

    expiring, kept = open_store(retention_seconds=0.001), set().union(*wanted.values())
    last = succeeded(store)
    sweep_until(expiring, lambda: last not in stored_jobs(store))
    assert stored_jobs(store) == kept
    for name in wanted:
        store.models.delete("ann", name)
    sweep_until(expiring, lambda: not stored_jobs(store))
    assert (record_keys(store), store.census().stored_bytes) == (set(), 0)
