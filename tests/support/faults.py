"""The fault run: jobs go in while processes are killed and paused, and every one must come out right."""

import random
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.support import forks, jobs
from tests.support.processes import Redis, Server, Worker, wait_for

LEASE_SECONDS = 1.5


@dataclass
class Outcome:
    accepted: int
    faults: Counter
    lost: int
    stuck: int
    wrong: int
    extra_endings: int
    resumed: int


class Cluster:
    """A Redis, two APIs and two workers, with the faults that can befall them."""

    def __init__(self, folder: Path, stack: ExitStack, seed: int) -> None:
        def started(process):
            stack.callback(process.kill)
            return process

        self.random = random.Random(seed)
        self.redis = started(Redis(folder / "redis", "--appendfsync", "always"))
        settings = {
            "program": forks.emservice,
            "redis_url": self.redis.url,
            "lease_seconds": LEASE_SECONDS,
            "checkpoint_seconds": 0.05,
            "max_attempts": 100,  # an unlucky job may be hit by many faults
        }
        self.apis = [started(Server(folder / f"api-{n}", role="api", **settings)) for n in range(2)]
        self.workers = [started(Worker(folder / f"worker-{n}", **settings)) for n in range(2)]
        self.heal()

    def heal(self) -> None:
        for api in self.apis:
            api.ready()
        wait_for(lambda: all(len(worker.pool()) >= 2 for worker in self.workers))

    def kill_pool_children(self) -> None:
        for child in self.random.choice(self.workers).pool():
            with suppress(psutil.NoSuchProcess):
                child.kill()

    def kill_worker(self) -> None:
        worker = self.random.choice(self.workers)
        worker.stop(signal.SIGKILL)
        worker.start()

    def kill_api(self) -> None:
        api = self.random.choice(self.apis)
        api.kill()
        api.start()

    def kill_redis(self) -> None:
        self.redis.kill()
        time.sleep(self.random.uniform(0, LEASE_SECONDS))
        self.redis.start()

    def pause_worker(self) -> None:
        worker = self.random.choice(self.workers)
        worker.signal_family(signal.SIGSTOP)
        time.sleep(2 * LEASE_SECONDS)
        worker.signal_family(signal.SIGCONT)

    def submit(self, spec: dict, key: str) -> str:
        """As a careful client would: repeat under one Idempotency-Key until the job is accepted."""

        def attempt():
            reply = random.choice(self.apis).http.post(
                "/v1/jobs", json=spec, headers={"Idempotency-Key": key}
            )
            assert reply.status_code in (202, 503), reply.text
            return reply.status_code == 202 and reply.json()["id"]

        return wait_for(attempt, pause=0.1)


FAULTS = ("kill_pool_children", "pause_worker", "kill_worker", "kill_redis", "kill_api")


def _specs() -> list[dict]:
    """Quick searches, and fits long enough for a fault to land in them."""
    choice = {"model": {"type": "gaussian", "components": [1, 2, 3, 4], "switching": "markov"}}
    return [jobs.small(0), jobs.lasting_for(0.7, 1), jobs.small(2, **choice), jobs.lasting_for(0.3, 3)]


def fault_run(folder: Path, count: int, rounds: int, seed: int = 0) -> Outcome:
    """Submit `count` jobs, in bursts, across `rounds` rounds of every kind of fault."""
    specs = _specs()
    undisturbed = [jobs.local_result(spec) for spec in specs]
    with ExitStack() as stack, ThreadPoolExecutor(2) as clients:
        cluster = Cluster(folder, stack, seed)
        plan = [fault for _ in range(rounds) for fault in cluster.random.sample(FAULTS, len(FAULTS))]
        submissions = []

        def submit(number: int) -> str:
            time.sleep(0.05)  # so that the fault finds requests in flight
            return cluster.submit(specs[number % len(specs)], f"job-{number}")

        for done, fault in enumerate(plan, 1):
            burst = range(len(submissions), count * done // len(plan))
            submissions += [clients.submit(submit, number) for number in burst]
            time.sleep(cluster.random.uniform(0.2, 0.4))
            getattr(cluster, fault)()
            cluster.heal()
        ids = [submission.result() for submission in submissions]

        http = cluster.apis[0].http
        with suppress(TimeoutError):
            wait_for(
                lambda: all(jobs.get(http, one)["status"] not in ("queued", "running") for one in ids),
                60 + count,
                1,
            )
        found = [jobs.get(http, one) for one in ids]
        ended = [(number, job) for number, job in enumerate(found) if job.get("finished_at")]
        statuses = ("succeeded", "failed", "canceled")
        endings = sum(jobs.metric(http, "jobs_finished_total", status=status) for status in statuses)
        return Outcome(
            accepted=len(set(ids)),
            faults=Counter(plan),
            lost=sum(job["status"] == 404 for job in found),
            stuck=sum(job["status"] in ("queued", "running") for job in found),
            wrong=sum(job["result"] != undisturbed[number % len(specs)] for number, job in ended),
            extra_endings=int(endings) - len(ended),
            resumed=sum(job["attempts"] > 1 for _, job in ended),
        )
