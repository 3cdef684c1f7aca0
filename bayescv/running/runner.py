"""The one place where work is spread over threads, processes or a cluster."""

import time
from collections import defaultdict, deque
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from joblib import delayed
from joblib.parallel import SequentialBackend, ThreadingBackend, get_active_backend

from bayescv.running.caching.cache import Cache
from bayescv.running.caching.recall import Place, Recall
from bayescv.running.jobs import Job, Setup
from bayescv.running.pace import Pace
from bayescv.running.progress import progress_bar
from bayescv.running.workers.processes import in_processes, worker_pool
from bayescv.running.workers.threads import in_threads

# Worker processes take a few seconds to start and import.
WORTH_PROCESSES = 8.0
SECONDS_TO_JUDGE = 0.5

# Each job's index and result, as it finishes.
Finished = Generator[tuple[int, dict[str, Any]]]


@dataclass(frozen=True)
class Runner:
    """Runs jobs. The default one works in the calling thread, in silence, for inner loops."""

    n_jobs: int = 1
    progress: bool | None = False
    cache: Cache | None = None
    outermost: bool = False
    pace: Pace = field(default_factory=Pace)

    def run(self, jobs: Sequence[Job], title: str, slow: bool = False) -> list[dict[str, Any]]:
        """Give the jobs' results in order."""
        if not self.outermost:
            return [job.run() for job in jobs]
        places = [(index, label) for index, job in enumerate(jobs) for label in job.models]
        values: dict[Place, Any] = {}
        recall = Recall(self.cache, jobs) if self.cache is not None and jobs else None

        def compute(wanted: Iterable[Place], heading: str) -> None:
            with closing(self._watched(_cut_down(jobs, wanted), heading, slow)) as done:
                for index, result in done:
                    for label, value in result.items():
                        values[index, label] = value
                        if recall is not None:
                            recall.record((index, label), value)

        if recall is not None:
            compute(recall.to_test(), f"{title} (testing the cache)")
            for index, label in recall.trusted().keys() - values.keys():
                self.pace.cancel(label, jobs[index].n_fits)
            values.update(recall.trusted())
        compute([place for place in places if place not in values], title)
        return [{k: values[index, k] for k in job.models} for index, job in enumerate(jobs)]

    def _watched(self, jobs: dict[int, Job], title: str, slow: bool) -> Finished:
        """Run jobs under a progress bar, and note how long they take."""
        if not jobs:
            return
        backend, backend_jobs = get_active_backend(prefer="threads")
        if isinstance(backend, ThreadingBackend | SequentialBackend):
            self._set_up(list({j.setup.key: j.setup for j in jobs.values() if j.setup}.values()))
            finished = self._locally(jobs)
        else:
            finished = in_processes(jobs, worker_pool(backend_jobs or -1, backend))
        last = time.perf_counter()
        with (
            progress_bar(self.progress, title, len(jobs), slow) as bar,
            closing(finished),
        ):
            for index, result in finished:
                seconds, job = time.perf_counter() - last, jobs[index]
                yield index, result
                bar.update()
                self.pace.record(dict.fromkeys(job.models, job.n_fits), seconds)
                last = time.perf_counter()

    def _set_up(self, setups: list[Setup]) -> None:
        """Compile side by side, if the first compilation shows that this pays for the workers."""
        if not setups:
            return
        started = time.perf_counter()
        _attempt(setups[0])
        is_long = (time.perf_counter() - started) * (len(setups) - 1) > WORTH_PROCESSES
        if self.n_jobs > 1 and len(setups) > 2 and is_long:
            list(worker_pool(self.n_jobs)(delayed(_attempt)(setup) for setup in setups[1:]))

    def _locally(self, jobs: dict[int, Job]) -> Finished:
        threaded = {index: job for index, job in jobs.items() if job.threads}
        if len(threaded) < 2 or self.n_jobs == 1:
            threaded = {}
        serial = deque(item for item in jobs.items() if item[0] not in threaded)
        started, n_done = time.perf_counter(), 0
        while serial:
            index, job = serial.popleft()
            yield index, job.run()
            n_done += 1
            elapsed = time.perf_counter() - started
            is_long = (
                elapsed > SECONDS_TO_JUDGE and elapsed / n_done * len(serial) > WORTH_PROCESSES
            )
            if self.n_jobs > 1 and len(serial) > 1 and is_long:
                yield from in_processes(dict(serial), worker_pool(self.n_jobs))
                break
        if threaded:
            yield from in_threads(threaded, self.n_jobs)


def _cut_down(jobs: Sequence[Job], places: Iterable[Place]) -> dict[int, Job]:
    """Give the jobs of some places, each with only the models that are wanted of it."""
    models: dict[int, dict[str, Any]] = defaultdict(dict)
    for index, label in places:
        models[index][label] = jobs[index].models[label]
    return {index: replace(jobs[index], models=wanted) for index, wanted in models.items()}


def _attempt(setup: Setup) -> None:
    # The job that needs it will meet the same error, and can say whose it is.
    with suppress(Exception):
        setup.run()
