"""WAIC, which holds nothing out."""

from dataclasses import dataclass

from bayescv.data.dataset import Dataset
from bayescv.results.outcome import Design
from bayescv.schemes.base import Plan, Scheme, task_of


@dataclass(frozen=True)
class WAIC(Scheme):
    """The widely applicable information criterion, on the ELPD scale. It gives no MSE."""

    def plan(self, data: Dataset, seed: int) -> Plan:
        """Describe the design."""
        size = int(data.trials.sum())
        design = Design(
            description="the widely applicable information criterion (WAIC)",
            task=task_of(data),
            trials=data.trials,
            train_sizes=(size, size),
            n_folds=0,
            in_sample=True,
        )
        return Plan("waic", data, [], design)
