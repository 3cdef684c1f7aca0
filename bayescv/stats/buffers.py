"""Faster broadcasting along rows of draws."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np


@contextmanager
def unbuffered() -> Iterator[None]:
    """Let NumPy work through long rows where they lie.

    It copies a broadcast operand into a buffer of 8,192 entries if the rows are shorter than that,
    which can triple the time. Keep sums outside, since their rounding may depend on the buffer.
    """
    # The size is restored together with the handling of errors, and belongs to this thread.
    with np.errstate():
        np.setbufsize(512)
        yield
