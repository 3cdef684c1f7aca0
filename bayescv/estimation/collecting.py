"""From the values of hold-outs to one value and one score for each observation."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from operator import is_

import numpy as np

from bayescv.data.dataset import Dataset, HoldOut
from bayescv.metrics.base import Metric, NoScore, Tests
from bayescv.models.protocol import Diagnostics
from bayescv.results.outcome import Outcome, Predictions, Scores
from bayescv.schemes.base import Plan
from bayescv.stats.mcmc.montecarlo import standard_error
from bayescv.stats.pointwise import FOLD, MEAN, SUM, Merger, Pointwise

# Once the scores and their errors are known, a result has no use for these values.
SPENT = ("influence", "lppd", "crps", "decision", "margin")
# These are kept for each test too, where some of the rows may have to be scored again.
PREDICTED = ("prediction", "decision", "margin", "is_label")


class Collector:
    """Scores values that run through some hold-outs in order, and averages over repeats.

    The models of one plan mostly have the same hold-outs, and can then share a collector.
    """

    def __init__(self, hold_outs: Sequence[HoldOut], plan: Plan) -> None:
        self.hold_outs, self.plan = hold_outs, plan
        self.rows = rows = np.concatenate([one.test for one in hold_outs])
        trials = np.concatenate([plan.data.test_trials(one) for one in hold_outs])
        folds = np.repeat(np.arange(len(hold_outs)), [len(one.test) for one in hold_outs])
        self.folds, design = folds, plan.design
        units = rows if design.clusters is None else design.clusters[rows]
        are_whole = design.horizon == 1 and plan.data.unit != "trial"
        as_sets = None if design.tests_singly else folds
        ahead = None
        if design.horizon > 1:
            times = np.cumsum(np.diff(units, prepend=units[0]) != 0)
            ahead = times - times[folds.searchsorted(folds)]
        self.tests = Tests(rows, trials, as_sets, units if are_whole else None, ahead)
        self.forecasts = self.tests.forecasts(design.weights)
        recorded = slice(None) if self.forecasts is None else self.forecasts.first
        self.repeats = Merger(rows[recorded], trials[recorded], len(plan.data.trials))
        self._plain_source = np.array(FOLD, dtype=object).repeat(len(self.repeats.places))

    @cached_property
    def _recorded(self) -> Dataset:
        return self.tests.as_recorded(self.plan.data)

    @cached_property
    def _turns(self) -> np.ndarray:
        """How many times each value's observation was tested before."""
        places = self.repeats.places
        if np.bincount(places).max() == 1:
            return np.zeros(len(places), dtype=int)
        order, turns = np.argsort(places, kind="stable"), np.empty(len(places), dtype=int)
        turns[order] = np.arange(len(places)) - np.searchsorted(places[order], places[order])
        return turns

    def serves(self, hold_outs: Sequence[HoldOut]) -> bool:
        """Tell whether these are the very hold-outs that it was made for."""
        return len(hold_outs) == len(self.hold_outs) and all(map(is_, hold_outs, self.hold_outs))

    def score(
        self, values: Pointwise, metrics: Mapping[str, Metric]
    ) -> tuple[dict[str, np.ndarray], dict[str, str]]:
        """Give the scores of one model's values by metric, and why any metric failed on them."""
        scores, failures = {}, {}
        for name, metric in metrics.items():
            if metric.ranks_rows and self.plan.design.tests_singly:
                continue
            try:
                if (found := metric.score_tests(values, self.plan.data, self.tests)) is not None:
                    scores[name] = found
            except NoScore as error:
                failures[name] = str(error)
        return scores, failures

    def collect(
        self,
        values: Pointwise,
        tests: Mapping[str, np.ndarray],
        news: Diagnostics,
        metrics: Mapping[str, Metric],
    ) -> Outcome:
        """Give one model's outcome. Values that name no source are those of plain folds."""
        data, design, repeats, tests = self.plan.data, self.plan.design, self.repeats, dict(tests)
        predictions = self._predictions(values, [metrics[name] for name in tests])
        by_horizon = {}
        if (forecasts := self.forecasts) is not None:
            values = values.merged("forecast", forecasts)
            for name, scores in tests.items():
                scale = metrics[name].scale
                # A joint density does not split into densities so many times ahead.
                if not (scale.is_total or scale.is_pooled):
                    by_horizon[name] = repeats(forecasts.by_horizon(scores), MEAN)
                tests[name] = forecasts(scores, SUM if scale.is_total else MEAN)

        kept, elpd_mcse = {name: one for name, one in values.items() if name not in SPENT}, 0.0
        kept["source"] = self._plain_source
        if values.source is not None:
            kept["source"] = np.where(values.source == "", FOLD, values.source)
        if (influence := values.influence) is not None:
            kept["elpd_mcse"], rows = standard_error(influence), repeats.places
            if design.joint and data.groups is not None:
                kept["elpd_mcse"] *= np.bincount(data.groups, data.trials)[data.groups[rows]]
            weights = repeats.shares * design.masses[rows]
            # A copy of a million rows' influence would set the peak of memory.
            known = influence if np.isfinite(influence).all() else np.nan_to_num(influence)
            total = np.einsum("i,ib->b", weights, known)
            elpd_mcse = float(standard_error(total))

        all_scores = {}
        for name, scores in tests.items():
            metric, means = metrics[name], repeats(scores, MEAN)
            if metric.scale.is_pooled:
                pooled = metric.pool(means, self._recorded, design.of_means.masses)
                read = predictions if metric.scale.reads_tests(design.horizon) else None
                all_scores[name] = Scores(pooled, metric=metric, predictions=read)
            elif design.repeats is None:
                pooled = metric.pool(means, data, design.masses)
                all_scores[name] = Scores(pooled, by_horizon=by_horizon.get(name))
            else:
                all_scores[name] = self._with_spread(means, scores)
        merged = Pointwise(**kept).merged("repeats", repeats)
        if values.prediction is not None and self._turns.any() and self.hold_outs[0].taken is None:
            shape = (repeats.size, self._turns.max() + 1, values.prediction.shape[1])
            merged.prediction_by_repeat = np.full(shape, np.nan)
            merged.prediction_by_repeat[repeats.places, self._turns] = values.prediction
        return Outcome(
            merged,
            all_scores,
            elpd_mcse,
            news.choices,
            news.n_draws,
            news.k_threshold,
            news.n_fits,
            n_moves=news.n_moves,
            predictions=predictions,
        )

    def _predictions(self, values: Pointwise, metrics: Sequence[Metric]) -> Predictions | None:
        """Keep each test's prediction for forecasts, curves of two classes and pooled metrics."""
        is_read = self.forecasts is not None or any(one.scale.reads_tests(1) for one in metrics)
        is_of_two = len(self.plan.data.kind.scored_classes or ()) == 1
        if values.prediction is None or not (is_read or is_of_two):
            return None
        kept = {name: one for name, one in values.items() if name in PREDICTED}
        return Predictions(Pointwise(**kept), self.tests)

    def _with_spread(self, means: np.ndarray, scores: np.ndarray) -> Scores:
        """Add how the scores vary over folds, over repeats, and among one row's trials."""
        design, folds = self.plan.design, self.folds
        rows, trials = self.repeats.places, self.repeats.trials
        assert design.repeats is not None
        passes, masses = design.repeats[folds], trials
        if design.weights is not None:
            masses = trials * design.masses[rows] / design.trials[rows]
        with np.errstate(invalid="ignore"):
            departures = scores - means[rows]
        scatter = None
        if self.hold_outs[0].taken is not None:
            # Trials of one row fall in different folds, and so differ a little in their scores.
            scatter = np.zeros((len(means), design.n_folds))
            scatter[rows, folds] = masses / np.sqrt(trials) * departures / design.n_repeats
        return Scores(
            means,
            by_fold=np.bincount(folds, masses * scores) / np.bincount(folds, masses),
            # Departures leave out which rows a repeat happened to test.
            by_repeat=np.bincount(passes, masses * departures) / np.bincount(passes, masses),
            scatter=scatter,
        )
