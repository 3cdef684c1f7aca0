"""How many cores the current piece of work may use."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

_allowed: ContextVar[int] = ContextVar("cores", default=1)


def allowed_cores() -> int:
    """Give the cores that the caller may use for chains or blocks of rows."""
    return _allowed.get()


@cache
def _native_pools() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def using_cores(count: int) -> Iterator[None]:
    """Allow `count` cores, and keep BLAS and OpenMP to one thread.

    Their rounding depends on their thread count, so results would otherwise vary with n_jobs.
    """
    token = _allowed.set(count)
    try:
        with _native_pools().limit(limits=1):
            yield
    finally:
        _allowed.reset(token)


def confine_worker() -> None:
    """Keep a worker's BLAS and OpenMP to one thread, for good: other jobs share the process."""
    _native_pools().limit(limits=1)


def map_blocks[T, R](function: Callable[[T], R], blocks: Sequence[T]) -> Iterator[R]:
    """Apply a function that releases the GIL to each block, in order, on the allowed cores."""
    # glibc hands freed memory back to the system after each block, and faults it in again for
    # the next, until it has seen one large array freed. That doubles the time of a first call.
    np.empty(30 * 2**20, dtype="uint8")
    if allowed_cores() == 1 or len(blocks) < 4:
        yield from map(function, blocks)
        return
    pool = ThreadPoolExecutor(allowed_cores())
    try:
        yield from pool.map(function, blocks)
    finally:
        pool.shutdown(cancel_futures=True)
