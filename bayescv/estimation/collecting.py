"""From the values of hold-outs to one value and one score for each observation."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from bayescv.data.dataset import HoldOut
from bayescv.metrics.base import Metric
from bayescv.models.protocol import Diagnostics
from bayescv.results.outcome import Outcome, Scores
from bayescv.schemes.base import Plan
from bayescv.stats.montecarlo import standard_error
from bayescv.stats.pointwise import MEAN, SUM, Merger, Pointwise


def collect(
    hold_outs: Sequence[HoldOut],
    values: Pointwise,
    news: Diagnostics,
    plan: Plan,
    metrics: Mapping[str, Metric],
) -> Outcome:
    """Score `values`, which run through the hold-outs in order, and average over repeats."""
    data, design = plan.data, plan.design
    rows = np.concatenate([hold_out.test for hold_out in hold_outs])
    trials = np.concatenate([data.test_trials(hold_out) for hold_out in hold_outs])
    folds = np.repeat(np.arange(len(hold_outs)), [len(hold_out.test) for hold_out in hold_outs])
    found = {name: metric.score(values, data, rows) for name, metric in metrics.items()}
    tests = {name: scores for name, scores in found.items() if scores is not None}

    if design.overlap:
        forecasts = Merger(folds, trials, len(hold_outs))
        values = values.merged("forecast", forecasts)
        for name, scores in tests.items():
            tests[name] = forecasts(scores, SUM if metrics[name].scale.is_total else MEAN)
        rows, trials = rows[:: design.overlap + 1], trials[:: design.overlap + 1]

    repeats, elpd_mcse = Merger(rows, trials, len(data.trials)), 0.0
    if (influence := values.influence) is not None:
        errors = standard_error(influence)
        if design.joint and data.groups is not None:
            errors *= np.bincount(data.groups, data.trials)[data.groups[rows]]
        values = replace(values, elpd_mcse=errors)
        weights = repeats.shares * design.trials[rows]
        elpd_mcse = float(standard_error(np.einsum("i,ib->b", weights, np.nan_to_num(influence))))

    all_scores = {}
    for name, scores in tests.items():
        metric, means = metrics[name], repeats(scores, MEAN)
        all_scores[name] = Scores(metric.pool(means, data, design.trials))
        if design.repeats is not None and not metric.scale.is_pooled:
            all_scores[name] = _with_spread(means, scores, repeats, folds, plan)
    kept = replace(values, influence=None, lppd=None, crps=None, misclassified=None)
    merged = kept.merged("repeats", repeats)
    return Outcome(
        merged, all_scores, elpd_mcse, news.choices, news.n_draws, news.k_threshold, news.n_fits
    )


def _with_spread(
    means: np.ndarray, scores: np.ndarray, repeats: Merger, folds: np.ndarray, plan: Plan
) -> Scores:
    """Add how the scores vary over folds, over repeats, and among one row's trials."""
    design, rows, trials = plan.design, repeats.places, repeats.trials
    assert design.repeats is not None
    with np.errstate(invalid="ignore"):
        departures = scores - means[rows]
    passes = design.repeats[folds]
    scatter = None
    if plan.hold_outs[0].taken is not None:
        # Trials of one row fall in different folds, and so differ a little in their scores.
        scatter = np.zeros((len(means), design.n_folds))
        scatter[rows, folds] = np.sqrt(trials) * departures / design.n_repeats
    return Scores(
        means,
        by_fold=np.bincount(folds, trials * scores) / np.bincount(folds, trials),
        # Departures leave out which rows a repeat happened to test.
        by_repeat=np.bincount(passes, trials * departures) / np.bincount(passes, trials),
        scatter=scatter,
    )
