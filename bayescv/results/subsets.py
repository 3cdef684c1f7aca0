"""Scores of some of the tested rows. A pooled metric is computed again on those rows alone."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from bayescv.data.dataset import Dataset
from bayescv.data.response_kind import ResponseKind
from bayescv.metrics import BUILT_IN
from bayescv.metrics.base import Metric, NoScore, Tests
from bayescv.metrics.folds import FoldMetric
from bayescv.results.outcome import Design, Outcome, Predictions, Scores
from bayescv.results.ranking import Ranking
from bayescv.results.record import Record
from bayescv.stats.pointwise import MEAN, Merger, Pointwise


def by_repeat(design: Design, outcome: Outcome) -> Predictions:
    """Give each repeat's predictions from the merged values, which do not know their folds."""
    each = outcome.values.prediction_by_repeat
    if each is None:
        each = outcome.values.filled("prediction")[:, None]
    rows, repeats = np.nonzero(~np.isnan(each).any(axis=2))
    tests = Tests(rows, design.trials[rows], None)
    return Predictions(Pointwise(prediction=each[rows, repeats]), tests)


def predictions_of(record: Record, cv: str, outcome: Outcome) -> Predictions | None:
    """Give a model's prediction in each test; None if an older file has only their average."""
    if outcome.predictions is not None:
        return outcome.predictions
    design = record.designs[cv]
    has_dealt_trials = design.repeats is not None and record.settings["unit"] == "trial"
    lacks_repeats = design.n_repeats > 1 and outcome.values.prediction_by_repeat is None
    if design.horizon > 1 or has_dealt_trials or lacks_repeats:
        return None
    return by_repeat(design, outcome)


def can_score_again(record: Record, cv: str, metric: str) -> bool:
    """Tell whether the result holds what it takes to score some of the rows by a metric."""
    scale = record.metrics[metric]
    reads_tests = scale.reads_tests(record.designs[cv].horizon)
    return not scale.is_pooled or all(
        _metric_of(record, metric, outcome) is not None
        and (not reads_tests or _read_by(record, cv, metric, outcome) is not None)
        for outcome in record.under(cv).values()
        if metric in outcome.scores
    )


def traces_units(record: Record, cv: str, metric: str, model: str) -> bool:
    """Tell whether a model's pointwise scores show what each unit does to its score."""
    scores = record.outcomes[model, cv].scores[metric]
    if scores.metric is None or (read := scores.predictions) is None:
        return True
    return scores.metric.traces_units(read.values, _dataset(record, cv), read.tests)


def ranking_within(
    record: Record,
    cv: str,
    metric: str,
    trials: np.ndarray,
    among: Collection[str] | None = None,
    with_errors: bool = True,
) -> Ranking:
    """Rank the models, or some of them, on so many trials of each observation."""
    inside, scale = replace(record.designs[cv], trials=trials), record.metrics[metric]
    outcomes = {m: one for m, one in record.under(cv).items() if among is None or m in among}
    if scale.is_pooled:
        data = _dataset(record, cv)
        for model, outcome in outcomes.items():
            if metric in outcome.scores:
                pooled = _pooled(record, cv, metric, outcome, data, inside, with_errors)
                scores = {} if pooled is None else {metric: Scores(pooled)}
                outcomes[model] = replace(outcome, scores=scores)
    return Ranking(outcomes, inside, metric, scale)


def _metric_of(record: Record, name: str, outcome: Outcome) -> Metric | None:
    """Give a pooled metric. An older file has only its name and its scale."""
    if (kept := outcome.scores[name].metric) is not None:
        return kept
    built_in = BUILT_IN.get(name)
    if built_in is None or isinstance(built_in, FoldMetric):
        return None
    return built_in if built_in.scale == record.metrics[name] else None


def _read_by(record: Record, cv: str, name: str, outcome: Outcome) -> Predictions | None:
    return outcome.scores[name].predictions or predictions_of(record, cv, outcome)


def _pooled(
    record: Record,
    cv: str,
    name: str,
    outcome: Outcome,
    data: Dataset,
    inside: Design,
    with_errors: bool,
) -> np.ndarray | None:
    """Give a pooled metric's pointwise values on some trials; None where it is undefined."""
    metric = _metric_of(record, name, outcome)
    assert metric is not None
    if not metric.scale.reads_tests(inside.horizon):
        return metric.pool(outcome.of("mse").pointwise, data, inside.of_means.masses)
    read = _read_by(record, cv, name, outcome)
    assert read is not None
    forecasts = read.tests.forecasts(inside.weights)
    owners = read.tests.rows if forecasts is None else read.tests.rows[forecasts.origins]
    places = np.flatnonzero(inside.tested[owners])
    owners, tests = owners[places], read.tests.take(places)
    tests = replace(tests, trials=tests.trials * inside.trials[owners] / data.trials[owners])
    score = metric.score_tests if with_errors else metric.score_without_errors
    try:
        scores = score(read.values.take(places), data, tests)
    except NoScore:
        return None
    if scores is None:
        return None
    data = tests.as_recorded(data)
    if (forecasts := tests.forecasts(inside.weights)) is not None:
        scores, tests = forecasts(scores, MEAN), tests.take(forecasts.first)
    means = Merger(tests.rows, tests.trials, len(inside.trials))(scores, MEAN)
    return metric.pool(means, data, inside.of_means.masses)


def _dataset(record: Record, cv: str) -> Dataset:
    """Rebuild as much of the data set as a metric reads."""
    design, target = record.designs[cv], record.target
    kind: ResponseKind = record.settings.get("kind") or ResponseKind()
    y, codes = target[:, 0] if record.n_outputs == 1 else target, None
    if kind.classes is not None and kind.targets is not None:
        codes = target.argmax(axis=1) if kind.has_indicators else kind.targets[:, 0].searchsorted(y)
        y = kind.classes[codes]
    return Dataset(
        None,
        y,
        target,
        record.labels,
        record.positions,
        design.trials,
        np.flatnonzero(design.tested),
        weights=design.weights,
        kind=kind,
        codes=codes,
    )
