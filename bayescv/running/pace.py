"""Early notice of a long call."""

import time
import warnings
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path

from bayescv.errors import CostWarning
from bayescv.findings import counted

PACKAGE = str(Path(__file__).parents[1])
LONG_SECONDS = 60.0
# The first moments of a call say little about its pace.
SECONDS_TO_JUDGE = 0.3
# A model's first fit may spend this long on imports and compiling.
WARM_UP_SECONDS = 20.0


class Pace:
    """Knows the fits still to come, and warns once those made so far show that they take long."""

    def __init__(self) -> None:
        self._left: Counter[str] = Counter()
        self._done: Counter[str] = Counter()
        self._seconds: dict[str, float] = defaultdict(float)
        self._warm: set[str] = set()
        self._advice: dict[str, tuple[int, str]] = {}
        self._started, self._announced_end = time.perf_counter(), LONG_SECONDS / 2

    def expect(self, label: str, n_fits: int, cheaper: str) -> None:
        """Learn of further fits of a model, and of a cheaper choice."""
        self._left[label] += n_fits
        self._advice[label] = max(self._advice.get(label, (0, "")), (n_fits, cheaper))
        self._look()

    def cancel(self, label: str, n_fits: int) -> None:
        """Learn that some expected fits are not needed, or come from the cache."""
        self._left[label] = max(0, self._left[label] - n_fits)

    def record(self, n_fits: Mapping[str, int], seconds: float) -> None:
        """Learn how long some models' fits took together."""
        for label, count in n_fits.items():
            if label in self._warm or seconds > WARM_UP_SECONDS:
                self._done[label] += count
                self._seconds[label] += seconds * count / sum(n_fits.values())
            self._warm.add(label)
            self.cancel(label, count)
        self._look()

    def _look(self) -> None:
        elapsed = time.perf_counter() - self._started
        if elapsed < SECONDS_TO_JUDGE or not self._done:
            return
        ahead = {k: self._left[k] * self._seconds[k] / n for k, n in self._done.items()}
        seconds, slowest = sum(ahead.values()), max(ahead, key=ahead.__getitem__)
        # Speak again only if the call turns out to be twice as long as was said.
        if seconds > LONG_SECONDS / 2 and elapsed + seconds > 2 * self._announced_end:
            self._announced_end = elapsed + seconds
            message = (
                f"This call needs about {counted(self._left.total(), 'more fit')}, which will take "
                f"about {_duration(seconds)}, most of it for {slowest!r}. "
                f"{self._advice[slowest][1]}"
            )
            warnings.warn(message, CostWarning, skip_file_prefixes=(PACKAGE,))


def _duration(seconds: float) -> str:
    if seconds < 120:
        return counted(seconds, "second")
    return counted(seconds / 60, "minute") if seconds < 7200 else counted(seconds / 3600, "hour")
