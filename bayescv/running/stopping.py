"""Telling work in other threads that its result is no longer wanted. Ctrl-C reaches only one."""

import threading
from concurrent.futures import CancelledError
from contextvars import ContextVar

# The event that this thread's job answers to.
stop_signal: ContextVar[threading.Event | None] = ContextVar("stop", default=None)


def raise_if_stopped() -> None:
    """End this thread's job if the run was interrupted, or has failed. Long loops call this."""
    event = stop_signal.get()
    if event is not None and event.is_set():
        raise CancelledError
