"""`compare`: check everything, run, assemble."""

import os
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from joblib import cpu_count

from bayescv.data.dataset import Dataset
from bayescv.data.inputs import numeric_head
from bayescv.errors import InputError
from bayescv.findings import Finding, lagged_response, warn_of
from bayescv.models.bayesian.sampling import sampler_settings
from bayescv.models.estimators.forecasts import describe_value
from bayescv.models.options import Context
from bayescv.models.protocol import BayesianModel, Model
from bayescv.result import Result
from bayescv.results.outcome import Outcome
from bayescv.results.record import Record
from bayescv.results.review import review
from bayescv.running.cache import Cache
from bayescv.running.cores import using_cores
from bayescv.running.runner import Runner
from bayescv.running.versions import imported_versions
from bayescv.schemes.base import Plan, Study
from bayescv.schemes.collecting import collect
from bayescv.schemes.diagnosis import diagnose, read_high_k
from bayescv.schemes.final import set_aside
from bayescv.schemes.metrics import Metrics
from bayescv.schemes.resolving import check_plan, make_plans
from bayescv.stats.patterns import response_lag
from bayescv.tuning.family import flatten
from bayescv.tuning.fits import fit_everything
from bayescv.tuning.nested import Selector, leaves, shared_data
from bayescv.tuning.select import adapt_all


def compare(
    models: Mapping[str, Any],
    X: Any = None,
    y: Any = None,
    *,
    cv: Any = None,
    groups: Any = None,
    unit: str | None = None,
    metrics: Any = None,
    test: Any = None,
    sampler: Mapping[str, Any] | None = None,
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
        `Bayes`, `Select`, or a `family`, whose members get labels such as ``label[degree=3]``.
    X : array-like of shape (n_samples, n_features), optional
        NumPy, pandas or polars. Only estimators need it.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs), optional
        Only estimators need it. The data inside Bayesian models must agree with it.
    cv : scheme or dict of schemes, optional
        An integer K, a scikit-learn splitter, a list of (train, test) pairs, `Folds`, `LOO`,
        `WAIC` or `LFO`. The default is ``{"kfold": 10, "loo": LOO(), "waic": WAIC()}``.
    groups : array-like of shape (n_samples,), optional
        Every scheme, inner ones too, holds out whole groups, and standard errors are clustered.
    unit : {"row", "trial"}, optional
        What is held out of a binomial response. Required if any row has several trials.
    metrics : str, dict or list, optional
        Further scores: ``"mae"``, ``"r2"`` (or ``"q2"``), ``"error_rate"``, ``"brier"``,
        ``"log_score"``, ``"crps"``, or ``{name: loss}`` where ``loss(y, prediction)`` gives one
        value a row.
    test : array-like, optional
        Positions or a mask of rows that no scheme or fit sees. They are scored once, as the
        scheme ``"test"``.
    sampler : dict, optional
        ``draws`` (1,000), ``tune`` (500), ``chains`` (4), ``target_accept`` (0.8) and
        ``max_treedepth`` (10), for the full fit and every refit.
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
    _check_options(unit, seed, sampler)
    seed, further = int(seed), Metrics.parse(metrics)
    runner = Runner(_core_count(n_jobs), progress, None if cache is None else Cache(cache), True)
    given, families = flatten(models)
    n_rows = next((size for rows in (y, X, groups) for size in np.shape(rows)), None)

    # Threads that silence a library's warnings can leave the filters changed; this restores them.
    with warnings.catch_warnings(), using_cores(runner.n_jobs):
        adapted = adapt_all(given, Context(seed, unit, sampler, n_rows))
        all_data = shared_data(adapted, X, y, groups)
        further.check(all_data)
        data, plans = _plan(cv, test, all_data, adapted, seed)

        study = Study(data, runner, seed, further, further.wanted | {"log_lik", "cdf"})
        outcomes: dict[tuple[str, str], Outcome] = {}
        findings = list(_input_findings(adapted, data, plans))
        for name, plan in plans.items():
            scope = replace(study, data=all_data) if plan.design.kind == "test" else study
            findings += _run(name, plan, adapted, scope, outcomes)
        if not outcomes:
            reasons = (str(f) for f in findings if f.code == "not_computed")
            raise InputError(f"No model can be scored under this cv. {next(reasons)}")
        members = {label for family in families.values() for label in family}
        fits, train_mse = fit_everything(given, adapted, members, study)

    record = Record(
        models=tuple(adapted),
        designs={name: plan.design for name, plan in plans.items()},
        outcomes=outcomes,
        labels=data.labels,
        positions=data.positions,
        target=data.target,
        classes=_scored_classes(data),
        metrics=tuple(further.losses),
        families=_storable(families),
        train_mse=train_mse,
        settings=_settings(adapted, study),
    )
    record = replace(record, findings=tuple(dict.fromkeys([*findings, *review(record)])))
    warn_of(record.findings, stacklevel=3)
    return Result(record, fits, X)


def _check_options(unit: str | None, seed: int, sampler: Mapping[str, Any] | None) -> None:
    if unit not in (None, "row", "trial"):
        raise InputError(f"unit must be 'row' or 'trial', not {unit!r}. For groups, pass groups=.")
    if not (isinstance(seed, Integral) and 0 <= seed < 2**32):
        raise InputError(f"seed must be a whole number from 0 to 2**32 - 1, not {seed!r}.")
    sampler_settings(sampler)


def _core_count(n_jobs: int | None) -> int:
    if n_jobs is None:
        return cpu_count()
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs must be a number of cores, or -1 for all, not {n_jobs!r}.")
    return int(n_jobs) if n_jobs > 0 else max(1, cpu_count() + 1 + int(n_jobs))


def _plan(
    cv: Any, test: Any, all_data: Dataset, models: dict[str, Model], seed: int
) -> tuple[Dataset, dict[str, Plan]]:
    """Give the data less any test set, and every scheme laid over it and checked."""
    data, final = (all_data, None) if test is None else set_aside(all_data, test)
    plans = make_plans(cv, data, seed)
    for plan in plans.values():
        check_plan(plan, models, data)
    if final is not None:
        if "test" in plans:
            raise InputError("With test=, the label 'test' is taken. Give that scheme another.")
        for label, model in models.items():
            if isinstance(model, BayesianModel) and not model.can_refit:
                raise InputError(
                    f"Model {label!r} is stored draws, which have seen the test rows. "
                    "Pass Bayes(model, idata), or leave out test."
                )
        check_plan(final, models, all_data)
        plans["test"] = final
    return data, plans


def _run(
    name: str, plan: Plan, models: dict[str, Model], study: Study, outcomes: dict
) -> Iterator[Finding]:
    """Run one scheme, add its outcomes, and yield its findings."""
    answers = plan.run(name, models, study)
    for label, model in models.items():
        parts = answers.pop(label)
        if isinstance(parts, str):
            yield Finding("not_computed", label, parts, cv=name)
            continue
        outcome = outcomes[label, name] = collect(parts, plan.design, study.data, study.metrics)
        found = list(diagnose(model, outcome, [part[1] for part in parts], plan.design, study.data))
        found += read_high_k(outcome, plan.design, study.count_parameters(label))
        for finding in found:
            of_model = finding.code in ("no_density", "no_mean")
            yield replace(finding, model=label, cv=None if of_model else name)


def _input_findings(
    models: dict[str, Model], data: Dataset, plans: dict[str, Plan]
) -> Iterator[Finding]:
    """Yield what was noticed about the models and the data before any fit."""
    if data.classes is not None and _scored_classes(data) is None:
        message = (
            "Some models predict numbers and others classes, so MSE treats the labels as numbers "
            "and is not the Brier score. For that, compare only the models of classes."
        )
        yield Finding("classes_as_numbers", None, message)
    unordered = [name for name, plan in plans.items() if plan.looks_ahead]
    found = [
        replace(finding, model=label)
        for label, model in leaves(models)
        if isinstance(model, BayesianModel)
        for finding in model.findings
    ]
    lags = {k: getattr(m, "lag", None) for k, m in leaves(models)}
    found += [replace(lagged_response(lag), model=k) for k, lag in lags.items() if lag]
    if data.X is not None and data.X.shape[0] == len(data.target):
        lag = response_lag(numeric_head(data.X), data.target[:, 0])
        found += [] if lag is None else [lagged_response(lag)]
    yield from (finding for finding in found if unordered or finding.code != "lagged_response")
    message = (
        "The rows are indexed by time, but training uses rows later than those tested, which "
        "flatters a forecast. Use LFO(min_train) or TimeSeriesSplit; if time does not matter, "
        "reset the index."
    )
    yield from (Finding("time_order", None, message, cv=cv) for cv in unordered if data.is_timed)


def _scored_classes(data: Dataset) -> list[str] | None:
    if data.classes is None or not np.isin(data.target, (0, 1)).all():
        return None
    return [str(name) for name in data.classes[-data.target.shape[1] :]]


def _storable(families: dict[str, dict[str, dict[str, Any]]]) -> dict:
    """Keep parameters that are numbers or text as they are, and describe the others."""

    def plain(value: Any) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        return value if isinstance(value, int | float | str) else describe_value(value)

    return {
        name: {label: {k: plain(v) for k, v in point.items()} for label, point in members.items()}
        for name, members in families.items()
    }


def _settings(models: dict[str, Model], study: Study) -> dict[str, Any]:
    return {
        "seed": study.seed,
        "unit": study.data.unit,
        "samplers": {label: dict(m.sampler) for label, m in models.items() if m.sampler},
        "draws": study.draw_counts(),
        "candidates": {k: list(m.candidates) for k, m in models.items() if isinstance(m, Selector)},
        "versions": imported_versions(),
    }
