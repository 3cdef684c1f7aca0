"""Work that is worth trying, and whose failure must not end the call."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager

from bayescv.errors import BayesCVWarning, FitError, InputError
from bayescv.running.cores import map_blocks

SPARE_FAILURES = 3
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


def attempts[R](attempt: Callable[[int], R | None], numbers: Sequence[int]) -> dict[int, R]:
    """Give the results of the attempts that succeed, and stop if most of them fail."""

    def guarded(number: int) -> R | None:
        with declining():
            return attempt(number)
        return None

    order, found, n_tried = _spread_first(numbers), dict[int, R](), 0
    while n_tried < len(order) and (lead := 2 * len(found) - n_tried) > -SPARE_FAILURES:
        # Waves grow with the lead of the successes, and are the same on any number of cores.
        wave = order[n_tried : n_tried + max(1, 4 * lead)]
        results = zip(wave, map_blocks(guarded, wave), strict=True)
        found |= {number: result for number, result in results if result is not None}
        n_tried += len(wave)
    return {number: found[number] for number in numbers if number in found}


def _spread_first(numbers: Sequence[int]) -> list[int]:
    """Put the last, the middle and the first ahead, since neighbours tend to be alike."""
    return list(dict.fromkeys([*numbers[::-1][:: max(1, (len(numbers) - 1) // 2)], *numbers]))
