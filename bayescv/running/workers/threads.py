"""Running jobs in threads, which stop when the run does."""

import threading
from collections.abc import Generator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed, wait
from typing import Any

from joblib import parallel_config

from bayescv.running.cores import using_cores
from bayescv.running.jobs import Job
from bayescv.running.settings import as_caller
from bayescv.running.stopping import stop_signal

# A sampler stops within a draw. An estimator's fit cannot be stopped, and is left to finish.
SECONDS_TO_STOP = 2.0


def in_threads(jobs: Mapping[int, Job], n_threads: int) -> Generator[tuple[int, Any]]:
    """Give each job's index and result as it finishes."""
    stop = threading.Event()

    def work(index: int) -> tuple[int, Any]:
        stop_signal.set(stop)
        # An estimator with an n_jobs of its own must not start processes from every thread.
        with using_cores(1), parallel_config(backend="threading"):
            return index, jobs[index].run()

    pool, task = ThreadPoolExecutor(n_threads), as_caller(work)
    futures = []
    try:
        for index in jobs:
            futures.append(pool.submit(task, index))
        for future in as_completed(futures):
            yield future.result()
    finally:
        stop.set()
        pool.shutdown(wait=False, cancel_futures=True)
        wait([future for future in futures if future.running()], SECONDS_TO_STOP)
