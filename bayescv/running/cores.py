"""How many cores the current piece of work may use."""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache
from itertools import batched

import numpy as np
from threadpoolctl import ThreadpoolController

from bayescv.running.settings import as_caller
from bayescv.running.stopping import raise_if_stopped

# Each hand-over makes threads wait for the GIL, so blocks go out in runs. These stay short and
# many for each core, so that all finish together and an interrupt is soon obeyed.
MAX_RUN_LENGTH, MIN_RUNS = 6, 16

_allowed: ContextVar[int] = ContextVar("cores", default=1)


def allowed_cores() -> int:
    """Give the cores that the caller may use for chains or blocks of rows."""
    return _allowed.get()


@lru_cache(maxsize=1)
def _native_pools(n_modules: int) -> ThreadpoolController:
    """Look for BLAS and OpenMP libraries, again after any import that may have brought one."""
    return ThreadpoolController()


class _SharedLimit:
    """Holds the pools that all threads share to one thread, until the last caller has left.

    threadpoolctl lets only the thread that set a limit lift it, so a thread of its own does both.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._n_callers = 0

    @contextmanager
    def held(self, pools: ThreadpoolController) -> Iterator[None]:
        with self._lock:
            if self._n_callers == 0:
                is_set, self._released = threading.Event(), threading.Event()
                arguments = pools, is_set, self._released
                self._keeper = threading.Thread(target=self._keep, args=arguments, daemon=True)
                self._keeper.start()
                is_set.wait()
            self._n_callers += 1
        try:
            yield
        finally:
            with self._lock:
                self._n_callers -= 1
                if self._n_callers == 0:
                    self._released.set()
                    self._keeper.join()

    @staticmethod
    def _keep(
        pools: ThreadpoolController, is_set: threading.Event, released: threading.Event
    ) -> None:
        with pools.limit(limits=1):
            is_set.set()
            released.wait()


_shared_limit = _SharedLimit()


@cache
def _keep_freed_memory() -> None:
    # glibc hands freed memory back to the system after each block or fold, and faults it in again
    # for the next, until it has seen one large array freed. That can double the time of a call.
    np.empty(30 * 2**20, dtype="uint8")


@contextmanager
def allowing_cores(count: int) -> Iterator[None]:
    """Allow `count` cores for chains and blocks, and leave other libraries their own threads."""
    _keep_freed_memory()
    token = _allowed.set(count)
    try:
        yield
    finally:
        _allowed.reset(token)


@contextmanager
def using_cores(count: int) -> Iterator[None]:
    """Allow `count` cores, and keep OpenMP and any BLAS but Accelerate to one thread.

    Their rounding depends on their thread count, so results would otherwise vary with n_jobs.
    """
    pools = _native_pools(len(sys.modules))
    # OpenMP, and some builds of BLAS, have a limit for each thread.
    with allowing_cores(count), _shared_limit.held(pools), pools.limit(limits=1):
        yield


def map_blocks[T, R](function: Callable[[T], R], blocks: Sequence[T]) -> Iterator[R]:
    """Apply a function that releases the GIL to each block, in order, on the allowed cores."""
    if allowed_cores() == 1 or len(blocks) < 4:
        for block in blocks:
            raise_if_stopped()
            yield function(block)
        return

    def on_one_core(run: tuple[T, ...]) -> list[R]:
        with using_cores(1):
            return [function(block) for block in run]

    length = min(max(1, len(blocks) // (MIN_RUNS * allowed_cores())), MAX_RUN_LENGTH)
    pool = ThreadPoolExecutor(allowed_cores())
    try:
        for results in pool.map(as_caller(on_one_core), batched(blocks, length)):
            yield from results
    finally:
        pool.shutdown(cancel_futures=True)
