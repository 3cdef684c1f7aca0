"""A cap on one model's sampler runs.

The runs that its schemes cannot do without are set aside beforehand. Retries and repairs then
ask for spare ones, from however deep inside a fit they are.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from bayescv.running.jobs import Job
from bayescv.running.runner import Runner


@dataclass
class Budget:
    """What one model may still spend.

    Attributes
    ----------
    label : str
    max_fits, spare : int
    runner : Runner
        Makes each sampler run as a job of its own, so that the cache can give it back under a
        larger budget.
    shortfalls : dict
        For each scheme that is out of reach, how many more runs it needs.
    covers_full_fit : bool
    """

    label: str
    max_fits: int
    spare: int
    runner: Runner
    shortfalls: dict[str, int] = field(default_factory=dict)
    covers_full_fit: bool = False


_current: ContextVar[Budget | None] = ContextVar("budget", default=None)


@contextmanager
def spending(budget: Budget | None) -> Iterator[None]:
    """Charge the sampler runs of this thread to a budget."""
    token = _current.set(budget)
    try:
        yield
    finally:
        _current.reset(token)


def spare_fits() -> float:
    """Give the runs that retries and repairs may still make."""
    return math.inf if (budget := _current.get()) is None else budget.spare


def take_spare(wanted: int = 1) -> int:
    """Ask for spare runs, and give how many are granted."""
    if (budget := _current.get()) is None:
        return wanted
    granted = min(wanted, budget.spare)
    budget.spare -= granted
    return granted


def give_back(n_runs: int) -> None:
    """Make runs that were set aside, and are not needed after all, spare."""
    if (budget := _current.get()) is not None:
        budget.spare += n_runs


def without_sampling() -> AbstractContextManager[None]:
    """Grant no spare runs, so that only the repairs that need none are made."""
    return spending(Budget("", 0, 0, Runner()))


def run_sampler(task: Callable[..., dict[str, Any]], model: Any, *args: Any) -> Any:
    """Give the result of ``task({label: model}, where, *args)``, which makes one run."""
    if (budget := _current.get()) is None:
        return task({"": model}, "", *args)[""]
    job = Job(task, {budget.label: model}, "", args, setup=model.compilation)
    return budget.runner.run([job], f"Sampling {budget.label!r}", slow=True)[0][budget.label]
