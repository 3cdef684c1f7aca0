"""`compare`: check everything, run, assemble."""

import os
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from joblib import cpu_count

from bayescv.data.alignment import Inputs
from bayescv.data.appending import append_test_set, is_table
from bayescv.data.dataset import Dataset
from bayescv.data.inputs import count_rows
from bayescv.data.response_kind import CLASSES, NUMBERS
from bayescv.data.shared_rows import SharedRows
from bayescv.data.weights import read_weights
from bayescv.errors import InputError
from bayescv.estimation.costs import allot, by_urgency, expect_fits
from bayescv.estimation.evaluation import evaluate
from bayescv.estimation.full_fits import FullFits, training_errors
from bayescv.estimation.levels import unseen_levels
from bayescv.estimation.obstacles import check_default_schemes, check_plan
from bayescv.estimation.study import Study
from bayescv.estimation.time_order import leaks_in_time
from bayescv.findings import Finding, counted, listing, warn_of
from bayescv.metrics import BUILT_IN, read_metrics
from bayescv.metrics.base import Metric
from bayescv.metrics.classes import scores_classes
from bayescv.models.bayesian.sampling import sampler_settings
from bayescv.models.describing import carries_data, describe_model
from bayescv.models.options import Context, table_of
from bayescv.models.protocol import Model, leaves
from bayescv.models.shared_data import adapt_to_shared_rows, shared_data
from bayescv.results.record import Record
from bayescv.results.result import Result
from bayescv.results.review import review
from bayescv.running.cache import Cache
from bayescv.running.cores import using_cores
from bayescv.running.runner import Runner
from bayescv.running.versions import imported_versions
from bayescv.schemes.base import Plan
from bayescv.schemes.resolving import make_plans
from bayescv.stats.draws import Need
from bayescv.tuning.family import flatten
from bayescv.tuning.members import members_among
from bayescv.tuning.select import choosing_by


def compare(
    models: Mapping[str, Any],
    X: Any = None,
    y: Any = None,
    *,
    cv: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    unit: str | None = None,
    response: str | None = None,
    metrics: Any = None,
    rank_by: str | None = None,
    test: Any = None,
    sampler: Mapping[str, Any] | None = None,
    max_fits: int | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
    cache: str | os.PathLike[str] | None = None,
) -> Result:
    """Score models on held-out data, by ELPD and MSE, under one or several schemes.

    Parameters
    ----------
    models : dict
        Labels and models: scikit-learn estimators, PyMC or Bambi models, ArviZ DataTrees,
        `Bayes`, `Rebuild`, `Select`, or a `family`, whose members get labels such as
        ``label[degree=3]``.
    X : array-like of shape (n_samples, n_features), optional
        NumPy, pandas or polars. Only estimators need it.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs), optional
        Only estimators need it. The data inside Bayesian models must agree with it.
    cv : scheme or dict of schemes, optional
        An integer K, a scikit-learn splitter, a list of (train, test) pairs, `Folds`, `LOO`,
        `WAIC` or `LFO`. The default is ``{"kfold": 10, "loo": LOO(), "waic": WAIC()}``.
    groups : array-like of shape (n_samples,), optional
        Every scheme, inner ones too, holds out whole groups, and standard errors are clustered.
    sample_weight : array-like of shape (n_samples,), optional
        Sampling weights, for every fit and every score. Only their ratios matter, and a row of
        weight 0 is left out.
    unit : {"row", "trial"}, optional
        What is held out of a binomial response. Required if any row has several trials.
    response : {"numbers", "classes"}, optional
        What y holds. It is needed only if the models disagree, as a classifier and a regressor
        of ratings do, or if stored draws do not show it.
    metrics : str, dict or list, optional
        Further scores: ``"rmse"``, ``"mae"``, ``"r2"`` (or ``"q2"``), ``"bias"``, ``"sep"``,
        ``"rpd"``, ``"error_rate"``, ``"brier"``, ``"log_score"`` or ``"crps"``; a scikit-learn
        scorer or its name, such as ``"roc_auc"``; or ``{name: loss}``, where
        ``loss(y, prediction)`` gives one value a row.
    rank_by : str, optional
        The metric that decides: the verdict, `Result.select`, the printed order, plots and reports
        follow it. By default it is ELPD if all models have comparable ones, else the error rate if
        some classifier gives only labels, and else MSE.
    test : array-like or tuple, optional
        Rows that no scheme or fit sees: their positions, a mask, or ``(X_test, y_test)``, with
        ``groups_test`` after those if there are groups. They are scored once, as the scheme
        ``"test"``.
    sampler : dict, optional
        ``draws`` (1,000), ``tune`` (500), ``chains`` (4), ``target_accept`` (0.8) and
        ``max_treedepth`` (10), for the full fit and every refit. Also ``adaptation``, which is
        ``"diag"`` or ``"low_rank"``, and ``initvals``, a dict of starting values by variable name.
    max_fits : int, optional
        The most sampler runs for each Bayesian model, over all schemes: folds, repairs and retries
        all count. What is left undone is marked, and a finding says how many more it needs.
    seed : int, default 0
        The same call gives the same numbers, whatever `n_jobs` is.
    n_jobs : int, optional
        The cores to use; by default all of them, where that helps.
    progress : bool, optional
        Whether to show progress; by default, in a terminal or a notebook.
    cache : path, optional
        A folder that keeps each finished fit, so that a repeated call does only what is new.

    Returns
    -------
    Result

    Raises
    ------
    InputError
        Before any sampling, if the input cannot be scored correctly.
    FitError
        If a model fails on some fold.

    Warns
    -----
    BayesCVWarning
        For each kind of serious finding, `ParetoKWarning` among them.
    """
    _check_options(unit, response, seed, sampler, max_fits)
    runner = Runner(_core_count(n_jobs), progress, None if cache is None else Cache(cache), True)
    given, families = flatten(models)
    if rank_by is not None:
        deciding = _deciding(metrics, rank_by)
        given = {label: choosing_by(model, deciding) for label, model in given.items()}
    if is_table(test):
        if own := [label for label, model in given.items() if carries_data(model)]:
            raise InputError(
                f"Model {own[0]!r} carries its own data, which lack the test rows. Pass it as "
                "Rebuild(function); or build it on all rows, and pass the test rows' positions."
            )
        X, y, groups, sample_weight, test = append_test_set(X, y, groups, sample_weight, test)
    inputs, weights = Inputs(X, y, groups, sample_weight, response), read_weights(sample_weight)
    n_rows = next((count_rows(rows) for rows in (y, X, groups) if rows is not None), None)
    context = Context(
        int(seed), unit, sampler, n_rows, table_of(X, y), weights, y=y, response=response
    )

    # Threads that silence a library's warnings can leave the filters changed; this restores them.
    with warnings.catch_warnings(), using_cores(runner.n_jobs):
        # Read and check everything, before any fit.
        adapted, shared = adapt_to_shared_rows(given, context, inputs)
        all_data = shared_data(adapted, inputs, shared)
        all_metrics = _checked_metrics(metrics, rank_by, adapted, all_data)
        data, plans = make_plans(cv, test, all_data, context.seed)
        if cv is None:
            check_default_schemes(adapted, data)
        for plan in plans:
            check_plan(adapted, plan)
        budgets = allot(adapted, plans, max_fits, runner)
        expect_fits(adapted, plans, budgets, runner)

        # Score each model under each scheme.
        study = Study(data, runner, context.seed, budgets)
        evaluations = {
            plan.label: evaluate(adapted, plan, all_metrics, study, Need.PIT)
            for plan in (by_urgency(plans) if budgets else plans)
        }
        members = {label: adapted[label] for family in families.values() for label in family}
        train_mse = training_errors(members, study)

    # Assemble the record, and look it over as a whole.
    record = Record(
        models=tuple(adapted),
        designs={plan.label: plan.design for plan in plans},
        outcomes={
            (model, scheme): outcome
            for scheme, evaluation in evaluations.items()
            for model, outcome in evaluation.outcomes.items()
        },
        labels=data.labels,
        positions=data.positions,
        target=data.target,
        classes=data.kind.scored_classes,
        metrics={name: metric.scale_on(data) for name, metric in all_metrics.items()},
        families=families,
        train_mse=train_mse,
        settings=_settings(adapted, study)
        | _described(given, adapted, y)
        | {"rank_by": rank_by, "members": members_among(given, adapted)},
    )
    findings = [finding for evaluation in evaluations.values() for finding in evaluation.findings]
    if not record.outcomes:
        raise InputError(f"No model can be scored under this cv. {findings[0]}")
    if not any(model.has_density for _, model in leaves(adapted)):
        # Among point regressors, nobody misses an ELPD.
        findings = [finding for finding in findings if finding.code != "no_density"]
    findings = [
        *_absent_rows(all_data, shared, weights),
        *_input_findings(adapted, plans),
        *findings,
    ]
    findings += list(review(record, findings))
    record = replace(record, findings=tuple(dict.fromkeys(findings)))
    warn_of(record.findings, stacklevel=3)
    return Result(record, FullFits(adapted, study), X)


def _check_options(
    unit: str | None,
    response: str | None,
    seed: int,
    sampler: Mapping[str, Any] | None,
    max_fits: int | None,
) -> None:
    if max_fits is not None and not (isinstance(max_fits, Integral) and max_fits >= 0):
        raise InputError(f"max_fits must be a whole number, 0 or more, not {max_fits!r}.")
    if unit not in (None, "row", "trial"):
        raise InputError(f"unit must be 'row' or 'trial', not {unit!r}. For groups, pass groups=.")
    if response not in (None, NUMBERS, CLASSES):
        raise InputError(f"response must be 'numbers' or 'classes', not {response!r}.")
    if not (isinstance(seed, Integral) and 0 <= seed < 2**32):
        raise InputError(f"seed must be a whole number from 0 to 2**32 - 1, not {seed!r}.")
    sampler_settings(sampler)


def _core_count(n_jobs: int | None) -> int:
    if n_jobs is None:
        return cpu_count()
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs must be a number of cores, or -1 for all, not {n_jobs!r}.")
    return int(n_jobs) if n_jobs > 0 else max(1, cpu_count() + 1 + int(n_jobs))


def _deciding(metrics: Any, rank_by: str) -> Any:
    """Give the metric that `rank_by` names, in a form that `Select` takes."""
    if not isinstance(rank_by, str):
        raise InputError(
            "rank_by must be a metric's name. Pass a function in metrics={name: loss}."
        )
    metric = read_metrics(metrics).get(rank_by)
    return rank_by if metric in (None, BUILT_IN.get(rank_by)) else {rank_by: metric}


def _checked_metrics(
    given: Any, rank_by: str | None, models: dict[str, Model], data: Dataset
) -> dict[str, Metric]:
    metrics = read_metrics(["elpd", "mse"]) | read_metrics(given)
    if rank_by is not None and rank_by not in metrics:
        metrics |= read_metrics(rank_by)
    has_labels = any(m.is_classifier and not m.has_density for _, m in leaves(models))
    if has_labels and scores_classes(data):
        # Nothing else can rank a classifier that gives only labels against the others.
        metrics |= read_metrics("error_rate")
    for metric in metrics.values():
        metric.check(data)
    return metrics


def _absent_rows(
    data: Dataset, shared: SharedRows | None, weights: np.ndarray | None
) -> Iterator[Finding]:
    """Yield the rows of the table that are in no fit and no score."""
    is_weightless = np.zeros(len(data.labels), dtype=bool) if weights is None else weights == 0
    is_missing = ~is_weightless & (shared is None)
    is_missing[data.positions] = False
    if shared is not None:
        yield shared.finding
    for code, lack, marked in (
        ("missing_response", "no response", is_missing),
        ("zero_weight", "a weight of 0", is_weightless),
    ):
        if absent := data.labels[marked].tolist():
            rows = f"{counted(len(absent), 'row')} ({listing(absent)})"
            yield Finding(code, None, f"{rows} have {lack} and are not scored.", tuple(absent))


def _input_findings(models: dict[str, Model], plans: list[Plan]) -> Iterator[Finding]:
    """Yield what was noticed about the models and the data before any fit."""
    kind = plans[0].data.kind
    if kind.classes is not None and kind.holds == NUMBERS:
        message = "MSE treats the labels as numbers, as you asked, and is not the Brier score."
        yield Finding("classes_as_numbers", None, message)
    for label, model in leaves(models):
        yield from (replace(finding, model=label) for finding in model.findings)
    yield from leaks_in_time(models, plans)
    yield from unseen_levels(models, plans)


def _settings(models: dict[str, Model], study: Study) -> dict[str, Any]:
    return {
        "seed": study.seed,
        "unit": study.data.unit,
        "samplers": {label: dict(m.sampler) for label, m in models.items() if m.sampler},
        "candidates": {k: list(m.candidates) for k, m in models.items() if m.candidates},
        "versions": imported_versions(),
    }


def _described(given: Mapping[str, Any], models: dict[str, Model], y: Any) -> dict[str, Any]:
    own = (response.name for _, leaf in leaves(models) if (response := leaf.own_response()))
    name = getattr(y, "name", None) or next(own, None)
    return {
        "response": None if name in (None, "") else str(name),
        "outputs": [str(column) for column in getattr(y, "columns", ())],
        "descriptions": {label: describe_model(model) for label, model in given.items()},
    }
