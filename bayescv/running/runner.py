"""The one place where work is spread over threads, processes or a cluster."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from joblib import Parallel, delayed
from joblib.parallel import SequentialBackend, ThreadingBackend, get_active_backend

from bayescv.running.cache import Cache
from bayescv.running.cores import confine_worker
from bayescv.running.fingerprint import fingerprint
from bayescv.running.progress import MANY_FITS, progress_bar, warn_of_cost

# Worker processes take a few seconds to start and import.
WORTH_PROCESSES = 8.0
PACE_SECONDS = 0.3


@dataclass(frozen=True)
class Setup:
    """Work that some jobs would each wait for, and that any process here can do ahead for all."""

    key: str
    run: Callable[[], None]


@dataclass(frozen=True)
class Job:
    """A call of ``task(models, where, *args)``, which gives one result for each model.

    Attributes
    ----------
    task : callable
    models : dict
        Models that share work. Each is cached apart, whatever its label.
    where : str
        The fold, for error messages.
    args : tuple
    n_fits : int
        How many fits the job makes.
    threads : bool
        Whether the job releases the GIL for most of its time.
    setup : Setup or None
    """

    task: Callable[..., dict[str, Any]]
    models: dict[str, Any]
    where: str
    args: tuple = ()
    n_fits: int = 1
    threads: bool = False
    setup: Setup | None = None


def _attempt(setup: Setup) -> None:
    # The job that needs it will meet the same error, and can say whose it is.
    with suppress(Exception):
        setup.run()


def _work(index: int, job: Job, in_worker: bool = False) -> tuple[int, dict[str, Any]]:
    if in_worker:
        confine_worker()
    return index, job.task(job.models, job.where, *job.args)


@dataclass(frozen=True)
class Runner:
    """Runs jobs. The default one works in the calling thread, in silence, for inner loops."""

    n_jobs: int = 1
    progress: bool | None = False
    cache: Cache | None = None
    outermost: bool = False

    def run(
        self, jobs: Sequence[Job], title: str, cheaper: str = "", slow: bool = False
    ) -> list[dict[str, Any]]:
        """Give the jobs' results in order. `cheaper` is the advice if they are very many."""
        if not self.outermost:
            return [_work(index, job)[1] for index, job in enumerate(jobs)]
        keys = self._keys(jobs)
        results = [self._load(job_keys) for job_keys in keys]
        pending = {
            index: replace(job, models=models)
            for index, job in enumerate(jobs)
            if (models := {k: m for k, m in job.models.items() if k not in results[index]})
        }
        if not pending:
            return results
        n_fits = sum(job.n_fits for job in pending.values())
        many = n_fits >= MANY_FITS
        heading = f"{title} ({n_fits:,} fits)" if many else title
        with progress_bar(self.progress, heading, len(pending), slow or many) as bar:
            finished = self._spread(pending)
            for index, result in (
                _announcing(finished, pending, title, cheaper) if many else finished
            ):
                results[index] |= result
                if self.cache is not None:
                    for label, value in result.items():
                        self.cache.store(keys[index][label], value)
                bar.update()
        return results

    def _keys(self, jobs: Sequence[Job]) -> list[dict[str, str]]:
        if self.cache is None:
            return [{} for _ in jobs]
        shared = {id(x): x for job in jobs for x in (job.task, *job.args, *job.models.values())}
        digests = {identity: fingerprint(value) for identity, value in shared.items()}
        return [
            {
                label: "".join(digests[id(value)] for value in (job.task, model, *job.args))
                for label, model in job.models.items()
            }
            for job in jobs
        ]

    def _load(self, keys: dict[str, str]) -> dict[str, Any]:
        found = {label: self.cache.load(key) for label, key in keys.items() if self.cache}
        return {label: value for label, value in found.items() if value is not None}

    def _spread(self, jobs: dict[int, Job]) -> Iterator[tuple[int, Any]]:
        backend, backend_jobs = get_active_backend(prefer="threads")
        if isinstance(backend, ThreadingBackend | SequentialBackend):
            return self._locally(jobs)
        return _in_parallel(list(jobs.items()), n_jobs=backend_jobs or -1)

    def _set_up(self, setups: list[Setup]) -> None:
        """Compile side by side, if the first compilation shows that this pays for the workers."""
        if self.n_jobs == 1 or len(setups) < 3:
            return
        started = time.perf_counter()
        _attempt(setups[0])
        if (time.perf_counter() - started) * (len(setups) - 1) > WORTH_PROCESSES:
            Parallel(self.n_jobs, backend="loky")(delayed(_attempt)(setup) for setup in setups[1:])

    def _locally(self, jobs: dict[int, Job]) -> Iterator[tuple[int, Any]]:
        self._set_up(
            list({job.setup.key: job.setup for job in jobs.values() if job.setup}.values())
        )
        threaded = [item for item in jobs.items() if item[1].threads]
        if len(threaded) < 2 or self.n_jobs == 1:
            threaded = []
        serial = deque(item for item in jobs.items() if not (threaded and item[1].threads))
        started, n_done = time.perf_counter(), 0
        while serial:
            yield _work(*serial.popleft())
            n_done += 1
            elapsed = time.perf_counter() - started
            expected = elapsed / n_done * len(serial)
            if self.n_jobs > 1 and len(serial) > 1 and elapsed > 0.5 and expected > WORTH_PROCESSES:
                yield from _in_parallel(list(serial), n_jobs=self.n_jobs, backend="loky")
                break
        if threaded:
            yield from _in_parallel(threaded, n_jobs=self.n_jobs, backend="threading")


def _announcing(
    finished: Iterator[tuple[int, Any]], jobs: dict[int, Job], title: str, cheaper: str
) -> Iterator[tuple[int, Any]]:
    """Pass results on, and state the expected time as soon as the first ones show the pace."""
    n_fits, n_done, started = sum(job.n_fits for job in jobs.values()), 0, time.perf_counter()
    for index, result in finished:
        n_done += jobs[index].n_fits
        yield index, result
        if (elapsed := time.perf_counter() - started) > PACE_SECONDS:
            warn_of_cost(title, n_fits, elapsed * n_fits / n_done, cheaper)
            break
    yield from finished


def _in_parallel(jobs: list[tuple[int, Job]], **options: Any) -> Iterator[tuple[int, Any]]:
    calls = (delayed(_work)(index, job, True) for index, job in jobs)
    return Parallel(return_as="generator_unordered", **options)(calls)
