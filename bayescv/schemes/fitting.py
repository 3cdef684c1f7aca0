"""Jobs that fit models on folds."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from bayescv.data.dataset import Dataset, Fold
from bayescv.errors import while_fitting
from bayescv.models.protocol import BayesianModel, Chains, Learner, Model, Sampled, Scored
from bayescv.running.runner import Job
from bayescv.schemes.base import Answer, Study, bayesian_job, fit_weighted
from bayescv.schemes.refitting import Repairs, score_held_out

CANNOT_REFIT = (
    "Stored draws cannot be refitted. Pass Bayes(model, idata), or give Bayes a refit function."
)
# From this size on, an estimator spends its time in NumPy, outside the GIL.
THREADED_SIZE = 500_000


def bayesian_task(
    models: dict[str, Any],
    where: str,
    counts: np.ndarray,
    fold: Fold,
    wanted: frozenset[str],
    repairs: Repairs,
    seed: int,
    including: np.ndarray | None = None,
    fit: Chains | None = None,
) -> dict[str, Scored]:
    """Fit one Bayesian model without a fold's test rows, unless `fit` is that, and score them."""
    ((label, model),) = models.items()
    weights = fold.weights(counts)
    with while_fitting(label, where):
        fit = fit or fit_weighted(model, weights, seed)
        sampled = Sampled(model, fit, weights, fold.test, Scored({}))
        held_out = fold.test_counts(counts)
        return {label: score_held_out(sampled, held_out, wanted, repairs, seed, including)}


def learner_task(
    models: dict[str, Any],
    where: str,
    data: Dataset,
    fold: Fold,
    wanted: frozenset[str],
    repairs: Repairs,
    seed: int,
) -> dict[str, Scored]:
    """Fit learners that share work on a fold, and score its test rows."""
    answers = type(next(iter(models.values()))).predict_together(models, where, data, fold, wanted)
    for label, answer in answers.items():
        if isinstance(answer, Sampled):
            with while_fitting(label, where):
                held_out = fold.test_counts(data.trials)
                answers[label] = score_held_out(answer, held_out, wanted, repairs, seed)
    return answers


def uses_threads(learner: Learner, data: Dataset) -> bool:
    """Tell whether a learner's fits gain from threads."""
    return learner.sampler is not None or (
        data.X is not None and np.prod(data.X.shape) >= THREADED_SIZE
    )


def fit_folds(
    models: Mapping[str, Model],
    folds: Sequence[Fold],
    study: Study,
    title: str,
    name_fold: Callable[[int], str],
    repairs: Repairs,
    joint: bool = False,
    cheaper: str = "Fewer folds, repeats or candidates would cost less.",
) -> dict[str, Answer]:
    """Fit every model on every fold."""
    data, wanted = study.data, study.wanted | ({"joint"} if joint else set())
    answers: dict[str, Any] = {label: [] for label in models}
    bundles: dict[Any, dict[str, Any]] = defaultdict(dict)
    for label, model in models.items():
        if isinstance(model, BayesianModel) and not model.can_refit:
            answers[label] = CANNOT_REFIT
        else:
            shared = model.bundle if isinstance(model, Learner) else None
            bundles[(label,) if shared is None else shared][label] = model

    jobs, job_folds = [], [*folds] * len(bundles)
    for bundle in bundles.values():
        label, first = next(iter(bundle.items()))
        settings = [
            (name_fold(n), (fold, wanted, repairs, study.seed)) for n, fold in enumerate(folds)
        ]
        if isinstance(first, BayesianModel):
            jobs += [
                bayesian_job(bayesian_task, label, first, at, data.trials, *args)
                for at, args in settings
            ]
        else:
            # An inner loop has no use for the count, which is costly for a selector.
            n_fits = sum(one.cost(data) for one in bundle.values()) if study.runner.outermost else 1
            threads = uses_threads(first, data)
            jobs += [
                Job(learner_task, bundle, at, (data, *args), n_fits, threads)
                for at, args in settings
            ]
    slow = any(model.sampler is not None for model in models.values())
    for fold, result in zip(job_folds, study.runner.run(jobs, title, cheaper, slow), strict=True):
        for label, scored in result.items():
            answers[label].append((fold, scored))
    return answers
