"""`compare`: check everything, run, assemble."""

import os
import warnings
from collections.abc import Mapping
from typing import Any

from bayescv.comparison.notices import absent_rows, input_findings
from bayescv.comparison.options import (
    check_options,
    checked_metrics,
    core_count,
    ranking_by,
    with_test_set,
)
from bayescv.comparison.recording import outcomes_of, settings_of, with_findings
from bayescv.data.alignment import Inputs
from bayescv.estimation.confirming import evaluate_all
from bayescv.estimation.costs import allot, by_urgency, expect_fits
from bayescv.estimation.full_fits import FullFits, training_errors
from bayescv.estimation.obstacles import check_default_schemes, check_plan
from bayescv.estimation.study import Study
from bayescv.findings import warn_of
from bayescv.models.options import Context
from bayescv.models.shared_data import adapt_to_shared_rows, shared_data
from bayescv.results.record import Record
from bayescv.results.result import Result
from bayescv.running.caching.cache import Cache
from bayescv.running.cores import using_cores
from bayescv.running.runner import Runner
from bayescv.schemes.resolving import make_plans
from bayescv.stats.draws import Need
from bayescv.tuning.family import flatten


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
        follow it. By default it is ELPD if all models have finite, comparable ones, else the error
        rate if some classifier gives only labels, and else MSE.
    test : array-like or tuple, optional
        Rows that no scheme or fit sees: their positions, a mask, or ``(X_test, y_test)``, with
        ``groups_test`` after those if there are groups. They are scored once, as the scheme
        ``"test"``.
    sampler : dict, optional
        ``draws`` (1,000), ``tune`` (500), ``chains`` (4), ``target_accept`` (0.8) and
        ``max_treedepth`` (10), for the full fit and every refit. Also ``adaptation``, which is
        ``"diag"`` or ``"low_rank"``, and ``initvals``, a dict of starting values by variable name.
        With ``method="nuts"`` in place of ``"auto"``, every posterior comes from a sampler run,
        and none from moved draws or a Laplace proposal.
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
    check_options(unit, response, seed, sampler, max_fits)
    runner = Runner(core_count(n_jobs), progress, None if cache is None else Cache(cache), True)
    given, families = flatten(models)
    given = ranking_by(given, metrics, rank_by)
    inputs, test = with_test_set(Inputs(X, y, groups, sample_weight, response), test, given)
    context = Context.of(inputs, int(seed), unit, sampler)

    # Threads that silence a library's warnings can leave the filters changed; this restores them.
    with warnings.catch_warnings(), using_cores(runner.n_jobs):
        # Read and check everything, before any fit.
        adapted, shared = adapt_to_shared_rows(given, context, inputs)
        all_data = shared_data(adapted, inputs, shared)
        all_metrics = checked_metrics(metrics, rank_by, adapted, all_data)
        data, plans = make_plans(cv, test, all_data, context.seed)
        if cv is None:
            check_default_schemes(adapted, data)
        for plan in plans:
            check_plan(adapted, plan)
        budgets = allot(adapted, plans, max_fits, runner)
        expect_fits(adapted, plans, budgets, runner)

        # Score each model under each scheme.
        study = Study(data, runner, context.seed, budgets)
        in_turn = by_urgency(plans) if budgets else plans
        evaluations = evaluate_all(adapted, in_turn, all_metrics, study, Need.PIT | Need.INTERVALS)
        members = {label: adapted[label] for family in families.values() for label in family}
        train_mse = training_errors(members, study)

    # Assemble the record, and look it over as a whole.
    record = Record(
        models=tuple(adapted),
        designs={plan.label: plan.design for plan in plans},
        outcomes=outcomes_of(evaluations),
        labels=data.labels,
        positions=data.positions,
        target=data.target,
        classes=data.kind.scored_classes,
        metrics={name: metric.scale_on(data) for name, metric in all_metrics.items()},
        families=families,
        train_mse=train_mse,
        settings=settings_of(given, adapted, families, inputs.y, study, rank_by),
    )
    noticed = [
        *absent_rows(all_data, shared, context.sample_weight),
        *input_findings(adapted, plans),
    ]
    record = with_findings(record, noticed, evaluations, adapted)
    warn_of(record.findings, stacklevel=3)
    return Result(record, FullFits(adapted, study), inputs.X)
