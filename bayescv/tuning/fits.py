"""Each model's fit to all the rows, and the training error that goes beside a family's curve."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from bayescv.data.dataset import Dataset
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
    """Full-data fits by label. A Bayesian model's DataTree is built when first asked for."""

    def __init__(self, makers: dict[str, Callable[[], Any]]) -> None:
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


def _export(label: str, model: BayesianModel, study: Study) -> Any:
    with using_cores(study.runner.n_jobs):
        return model.export(study.full_fits({label: model})[label])


def fit_everything(
    given: Mapping[str, Any], models: Mapping[str, Model], members: set[str], study: Study
) -> tuple[Fits, dict[str, float]]:
    """Give the full fits, and the in-sample MSE of the models named in `members`."""
    data = study.data
    jobs = [
        Job(_fit_task, {label: model}, "the full fit", (data,), threads=uses_threads(model, data))
        for label, model in models.items()
        if isinstance(model, Learner)
    ]
    fitted = {k: v for result in study.runner.run(jobs, "Full fits") for k, v in result.items()}
    bayesian = {label: m for label, m in models.items() if isinstance(m, BayesianModel)}
    sampled = study.full_fits({k: m for k, m in bayesian.items() if k in members})

    makers: dict[str, Callable[[], Any]] = {}
    errors = {}
    for label, model in models.items():
        prediction = None
        with while_fitting(label, "the full fit"):
            if isinstance(model, Learner):
                makers[label] = partial(as_given, given[label], fitted[label])
                if label in members:
                    prediction = model.training_prediction(fitted[label], data)
            else:
                makers[label] = partial(_export, label, model, study)
                if label in sampled:
                    scorer = Scorer(model, sampled[label], frozenset())
                    prediction = scorer.reweighted(data.rows, None).get("prediction")
        if prediction is not None:
            squares = squared_error(data, data.rows, prediction)
            errors[label] = float(np.average(squares, weights=data.counts[data.rows]))
    return Fits(makers), errors
