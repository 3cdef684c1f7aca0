"""The unit of work."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from bayescv.running.stopping import raise_if_stopped
from bayescv.running.workers.usercode import UserCode


@dataclass(frozen=True)
class Setup:
    """Work that some jobs would each wait for, and that any process here can do ahead for all."""

    key: str
    run: Callable[[], None]


@dataclass(frozen=True)
class Job:
    """A call of ``task(models, where, *args)``, which gives one result for each model.

    Attributes
    ----------
    task : callable
    models : dict
        Models that share work. Each is cached apart, whatever its label.
    where : str
        The fold, for error messages.
    args : tuple
    n_fits : int
        How many fits the job makes of each model.
    threads : bool
        Whether the job releases the GIL for most of its time.
    setup : Setup or None
    """

    task: Callable[..., dict[str, Any]]
    models: dict[str, Any]
    where: str
    args: tuple = ()
    n_fits: int = 1
    threads: bool = False
    setup: Setup | None = None

    def run(self) -> dict[str, Any]:
        """Make the call, in this thread."""
        raise_if_stopped()
        return self.task(self.models, self.where, *self.args)


def code_of_models(jobs: Iterable[Job]) -> Mapping[int, UserCode]:
    """Give, by each model's identity, its code together with that of the tasks and arguments."""
    jobs = list(jobs)
    common = UserCode.of([(job.task, job.args) for job in jobs])
    models = {id(model): model for job in jobs for model in job.models.values()}
    return {key: UserCode.joined([common, UserCode.of(model)]) for key, model in models.items()}
