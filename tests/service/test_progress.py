import pytest

from tests.support import jobs


def poll(server, job_id, **query):
    return server.http.get(f"/v1/jobs/{job_id}/progress", params=query).json()


@pytest.fixture(scope="module")
def selection(server):
    return jobs.fitted(server.http, jobs.small(model={"type": "gaussian", "components": [1, 2, 3]}))


def test_polling_with_after_gives_each_iteration_once(server, selection):
    everything = poll(server, selection["id"])["items"]
    assert {item["phase"] for item in everything} == {"search", "final"}
    pieces, after = [], 0
    while items := (page := poll(server, selection["id"], after=after, limit=37))["items"]:
        pieces, after = pieces + items, page["next"]
    assert pieces == everything and page["next"] == after
    assert everything[-1] == selection["progress"]
    run = everything[0]["run"]
    assert poll(server, selection["id"], run=run)["items"] == [one for one in everything if one["run"] == run]


def test_the_best_run_is_the_winners_trace(server, selection):
    best = poll(server, selection["id"], run="best")["items"]
    trace = selection["result"]["trace"]
    assert len(best) >= max(1, len(trace) - 1)
    assert [item["log_likelihood"] for item in best] == pytest.approx(trace[-len(best) :], abs=1e-8)


def test_events_replay_a_finished_job_and_resume_from_an_id(server, selection):
    path = f"/v1/jobs/{selection['id']}/events"
    reply = server.http.get(path)
    assert reply.headers["content-type"].startswith("text/event-stream")
    *iterations, last = stream = list(jobs.events(reply))
    assert [event["data"] for event in iterations] == poll(server, selection["id"])["items"]
    assert (last["event"], last["data"]["status"]) == ("status", "succeeded")
    assert list(jobs.events(server.http.get(path, headers={"Last-Event-ID": stream[4]["id"]}))) == stream[5:]


def test_events_arrive_while_the_job_runs_and_end_with_it(server):
    job_id = jobs.submit(server.http, jobs.lasting())
    statuses, iterations = [], []
    with server.http.stream("GET", f"/v1/jobs/{job_id}/events") as reply:
        for event in jobs.events(reply):
            if event["event"] == "status":
                statuses.append(event["data"]["status"])
            elif event["data"]["phase"] == "final":
                iterations.append(event["data"]["iteration"])
                if len(iterations) == 50:
                    server.http.post(f"/v1/jobs/{job_id}/cancel")
    assert statuses[-2:] == ["running", "canceled"]
    assert iterations == sorted(set(iterations))
