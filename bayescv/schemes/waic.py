"""WAIC from the full fit."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bayescv.data.dataset import Dataset, Fold
from bayescv.errors import while_fitting
from bayescv.models.protocol import Learner, Model, Scored
from bayescv.results import outcome
from bayescv.schemes.base import Answer, Plan, Scheme, Study, task_of
from bayescv.schemes.scoring import Scorer

NO_POSTERIOR = (
    "WAIC needs a posterior over everything that learns from y, and this model has none. "
    "Read its K-fold or LOO row."
)
NO_GROUPS = "WAIC stands in for leaving out a row, not a group. Read the K-fold or LOO row."


@dataclass(frozen=True)
class WAIC(Scheme):
    """The widely applicable information criterion, on the ELPD scale. It gives no MSE."""

    def plan(self, data: Dataset, seed: int) -> Plan:
        """Describe the design; nothing is held out."""
        return _WAICPlan(data)


class _WAICPlan(Plan):
    def __init__(self, data: Dataset) -> None:
        size = int(data.trials.sum())
        self.design = outcome.Design(
            kind="waic",
            description="the widely applicable information criterion (WAIC)",
            task=task_of(data),
            counts=data.trials,
            train_sizes=(size, size),
            n_folds=0,
        )

    def run(self, name: str, models: Mapping[str, Model], study: Study) -> dict[str, Answer]:
        data = study.data
        if data.groups is not None:
            return dict.fromkeys(models, NO_GROUPS)
        bayesian = study.bayesian_forms(models)
        fits = study.full_fits(bayesian)
        answers: dict[str, Answer] = dict.fromkeys(models, NO_POSTERIOR)
        for label, model in models.items():
            scored = Scored({})
            with while_fitting(label, "the full fit"):
                if label in bayesian:
                    scorer = Scorer(bayesian[label], scored.note(fits[label]), frozenset())
                    scored.columns = scorer.waic(data.rows)
                elif isinstance(model, Learner):
                    scored.columns = model.closed_form_waic(data) or {}
            if scored.columns:
                scored.columns["source"] = np.full(len(data.rows), outcome.WAIC)
                answers[label] = [(Fold(data.rows), scored)]
        return answers
