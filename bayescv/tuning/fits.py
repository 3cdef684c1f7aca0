"""Each model's fit to all the rows, and the training error that goes beside a family's curve."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayescv.data.dataset import Dataset
from bayescv.data.inputs import snapshot
from bayescv.errors import while_fitting
from bayescv.models.protocol import BayesianModel, Learner, Model
from bayescv.running.cores import using_cores
from bayescv.running.runner import Job
from bayescv.schemes.base import Study
from bayescv.schemes.fitting import uses_threads
from bayescv.schemes.metrics import squared_error
from bayescv.schemes.scoring import Scorer
from bayescv.tuning.select import as_given


class Fits(Mapping[str, Any]):
    """Full-data fits by label. Each is made when it is first asked for."""

    def __init__(self, makers: Mapping[str, Callable[[], Any]]) -> None:
        self._makers = makers
        self._made: dict[str, Any] = {}

    def __getitem__(self, label: str) -> Any:
        if label not in self._made:
            self._made[label] = self._makers[label]()
        return self._made[label]

    def __iter__(self) -> Iterator[str]:
        return iter(self._makers)

    def __len__(self) -> int:
        return len(self._makers)

    def __contains__(self, label: object) -> bool:
        return label in self._makers

    def __repr__(self) -> str:
        return f"<Fits of {', '.join(self)}>"


def _fit_task(models: dict[str, Learner], where: str, data: Dataset) -> dict[str, Any]:
    ((label, learner),) = models.items()
    with while_fitting(label, where):
        return {label: learner.fit_all(data)}


def _fit_learners(learners: Mapping[str, Learner], study: Study) -> dict[str, Any]:
    data = study.data
    jobs = [
        Job(_fit_task, {label: model}, "the full fit", (data,), threads=uses_threads(model, data))
        for label, model in learners.items()
    ]
    return {k: v for result in study.runner.run(jobs, "Full fits") for k, v in result.items()}


def _full_fit(label: str, given: Any, model: Model, fitted: dict[str, Any], study: Study) -> Any:
    with using_cores(study.runner.n_jobs):
        if isinstance(model, BayesianModel):
            return model.to_tree(study.full_fits({label: model})[label])
        fitted = fitted if label in fitted else _fit_learners({label: model}, study)
        return as_given(given, fitted[label])


def fit_everything(
    given: Mapping[str, Any], models: Mapping[str, Model], members: set[str], study: Study
) -> tuple[Fits, dict[str, float]]:
    """Give the full fits, and the in-sample MSE of the models named in `members`."""
    data = study.data
    needed = {label: model for label, model in models.items() if label in members}
    fitted = _fit_learners({k: m for k, m in needed.items() if isinstance(m, Learner)}, study)
    sampled = study.full_fits({k: m for k, m in needed.items() if isinstance(m, BayesianModel)})
    errors = {}
    for label, model in needed.items():
        with while_fitting(label, "the full fit"):
            if isinstance(model, Learner):
                prediction = model.training_prediction(fitted[label], data)
            else:
                scorer = Scorer(model, sampled[label], frozenset())
                prediction = scorer.reweighted(data.rows, None).get("prediction")
        if prediction is not None:
            squares = squared_error(data, data.rows, prediction)
            errors[label] = float(np.average(squares, weights=data.trials[data.rows]))

    # The user may change their arrays before asking for a fit.
    later = replace(study, data=replace(data, X=snapshot(data.X)))
    makers = {k: partial(_full_fit, k, given[k], m, fitted, later) for k, m in models.items()}
    return Fits(makers), errors
