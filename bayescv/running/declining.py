"""Work that is worth trying, and whose failure must not end the call."""

import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager

from bayescv.errors import BayesCVWarning, FitError, InputError

# Refusals, failures of a plain fit, and requests to stop.
_FOR_THE_USER = (InputError, FitError, BayesCVWarning, CancelledError)


@contextmanager
def declining() -> Iterator[None]:
    """Give up the work inside if it fails. The cause goes to the ``bayescv`` logger."""
    try:
        yield
    except _FOR_THE_USER:
        raise
    except Exception:
        logging.getLogger("bayescv").info("A repair or a check gave up.", exc_info=True)
