"""Telling work in other threads that its result is no longer wanted. Ctrl-C reaches only one."""

import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar

_stop: ContextVar[threading.Event | None] = ContextVar("stop", default=None)


@contextmanager
def stopped_by(event: threading.Event) -> Iterator[None]:
    """Make `raise_if_stopped` in this thread answer to an event."""
    token = _stop.set(event)
    try:
        yield
    finally:
        _stop.reset(token)


def raise_if_stopped() -> None:
    """End this thread's job if the run was interrupted, or has failed. Long loops call this."""
    event = _stop.get()
    if event is not None and event.is_set():
        raise CancelledError
