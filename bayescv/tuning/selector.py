"""The model behind `Select`: an inner comparison on each training set."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayescv.data.dataset import Dataset, HoldOut
from bayescv.errors import InputError
from bayescv.estimation.confirming import evaluate_all
from bayescv.estimation.costs import needed_fits, uses_full_fit
from bayescv.estimation.obstacles import check_plan, obstacle, sees_inside_forecast
from bayescv.estimation.study import Study
from bayescv.metrics import read_metrics
from bayescv.models.estimators.adapter import EstimatorModel
from bayescv.models.means import NO_DRAWS, Means, Setting
from bayescv.models.new_rows import NewRows, mixed_rows
from bayescv.models.protocol import (
    Composite,
    Diagnostics,
    Fit,
    Intervening,
    Model,
    Part,
    Predicting,
    first_column,
    is_unchecked,
    leaves,
    mixed_values,
    mixes_labels_and_chances,
    new_rows_of,
)
from bayescv.models.traits import Traits
from bayescv.results.ranking import Ranking, check_rule
from bayescv.running.runner import Runner
from bayescv.schemes.base import Plan
from bayescv.schemes.resolving import as_scheme
from bayescv.stats.distributions.predictives import are_counts
from bayescv.stats.draws import Need
from bayescv.stats.pointwise import Pointwise

# Of the inner findings, these notes are passed on beside the serious ones.
NOTES = ("retried_fit", "laplace")
# These say why a score is missing.
GAPS = ("no_density", "no_mean", "no_score")


@dataclass(frozen=True)
class Choice:
    """The weights and fits of the candidates that were chosen, and every inner score."""

    weights: dict[str, float]
    fits: dict[str, Fit]
    scores: dict[str, float]

    @property
    def label(self) -> str:
        """The candidate with the most weight."""
        return max(self.weights, key=self.weights.__getitem__)


class Selector(Model, Composite, Intervening, Predicting):
    """Scores its candidates on the training rows alone, then predicts with the one it chose."""

    def __init__(
        self, candidates: dict[str, Model], cv: Any, rule: str, metric: Any, seed: int
    ) -> None:
        check_rule(rule)
        self.candidates, self.rule, self.seed = candidates, rule, seed
        self.scheme = as_scheme(cv, inner=True)
        if metric is None:
            metric = "error_rate" if mixes_labels_and_chances(candidates) else "mse"
        self.metrics = read_metrics(metric)
        if len(self.metrics) != 1:
            raise InputError("It needs one metric: a name, or {name: loss}.")
        ((self.metric_name, self.metric),) = self.metrics.items()
        self.is_classifier = all(model.is_classifier for model in candidates.values())
        self.has_density = all(model.has_density for model in candidates.values())
        samplers = (model.traits.sampler for model in candidates.values())
        is_blind = all(one.traits.ignores_labels for one in candidates.values())
        is_blind = is_blind and self.scheme.ignores_labels
        self.traits = Traits(sampler=next(filter(None, samplers), None), ignores_labels=is_blind)

    def __getstate__(self) -> dict[str, Any]:
        # Workers and cache keys have no use for the user's own estimator, which a subclass keeps.
        return vars(self) | {"given": None}

    def check(self, training: Dataset, data: Dataset) -> None:
        """Lay the inner scheme over this training set, and check the candidates against it."""
        self.metric.check(training)
        plan = self.scheme.plan(training, self.seed)
        if plan.design.in_sample and Need.MEAN in self.metric.needs:
            raise InputError("WAIC gives only an ELPD. Use metric='elpd'.")
        for label, model in self.candidates.items():
            if reason := self._obstacle(model, plan):
                raise InputError(f"its candidate {label!r} cannot be scored. {reason}")
        self._check_one_scale(training)
        check_plan(self.candidates, plan)

    def _obstacle(self, model: Model, plan: Plan) -> str | None:
        if not model.traits.can_refit:
            return "It is stored draws, which have seen every row. Pass Bayes(model, idata)."
        if Need.DENSITY in self.metric.needs and not model.has_density:
            return (
                f"It has no predictive density, so it has no {self.metric_name}. Use "
                "metric='mse', or wrap it in WithNoise."
            )
        if Need.DENSITY in self.metric.needs and _lacks_counts(model, plan.data):
            return (
                f"It gives probabilities of counts, but y has other values, so it has no "
                f"{self.metric_name}. Use metric='mse', or wrap it in WithNoise."
            )
        if self.metric.scale.comparable_by == "is_mass" and is_unchecked(model):
            return (
                "Its density cannot be checked to integrate to 1. If it has every constant, say so "
                "with Bayes(..., normalised=True)."
            )
        no_mean = model.traits.no_mean or sees_inside_forecast(model, plan)
        if Need.MEAN in self.metric.needs and no_mean:
            return f"{no_mean} Use metric='elpd'."
        return obstacle(model, plan)

    def _check_one_scale(self, training: Dataset) -> None:
        comparable_by = self.metric.scale_on(training).comparable_by
        if comparable_by == "is_label" and mixes_labels_and_chances(self.candidates):
            raise InputError(
                f"some of its candidates give only labels, whose {self.metric_name} cannot be "
                "ranked against that of probabilities. Use metric='error_rate'."
            )
        if comparable_by == "is_mass" and len(measures_of(self.candidates)) > 1:
            raise InputError(
                "some of its candidates give probabilities and others densities, so their ELPDs "
                "cannot be ranked. Use metric='mse'."
            )

    def cost(self, data: Dataset) -> int | None:
        """Count the inner fits of the candidates, and the winner's."""
        plan = self.scheme.plan(data, self.seed)
        counted = [m for m in self.candidates.values() if m.is_sampled == self.is_sampled]
        if any(model.cost(data) is None for model in counted):
            return None
        refitted = [model.cost(data) or 1 for model in counted if not uses_full_fit(model, plan)]
        return sum(needed_fits(model, plan) for model in counted) + self._cost_of_chosen(refitted)

    def _cost_of_chosen(self, costs: list[int]) -> int:
        return max(costs, default=0)

    def uses_threads(self, data: Dataset) -> bool:
        """Go by the candidates."""
        return any(model.uses_threads(data) for model in self.candidates.values())

    def fit(self, training: Dataset, seed: int) -> Fit:
        """Run the inner comparison, and fit what it chooses to the whole training set."""
        study = Study(training, Runner(), self.seed)
        plan = replace(self.scheme.plan(training, self.seed), label="inner")
        inner = evaluate_all(self.candidates, [plan], self.metrics, study)[plan.label]
        scale = self.metric.scale_on(training)
        ranking = Ranking(inner.outcomes, plan.design, self.metric_name, scale)
        if unscored := self.candidates.keys() - ranking.scored:
            label = min(unscored)
            why = [f.message for f in inner.findings if f.model == label and f.code in GAPS]
            raise InputError(
                " ".join([f"its candidate {label!r} has no {self.metric_name}.", *why])
            )
        weights = self._chosen(ranking, plan)
        fits = study.full_fits({label: self.candidates[label] for label in weights})
        found = tuple(one for one in inner.findings if one.serious or one.code in NOTES)
        n_fits = {name: outcome.n_fits or 0 for name, outcome in inner.outcomes.items()}
        for label in weights:
            n_fits[label] += study.charge(label)
        is_sampled, choice = self.is_sampled, Choice(weights, fits, ranking.scores)
        total = sum(n for k, n in n_fits.items() if self.candidates[k].is_sampled == is_sampled)
        own = Diagnostics.total([fit.diagnostics for fit in fits.values()])
        own = replace(own, n_fits=total, choices=self._named(choice))
        return Fit(choice, Diagnostics(inner_findings=found) + own)

    def _chosen(self, ranking: Ranking, plan: Plan) -> dict[str, float]:
        return {ranking.choose(self.rule): 1.0}

    def _named(self, choice: Choice) -> tuple[str, ...]:
        return (choice.label,)

    def parts(self, fit: Fit, data: Dataset) -> list[Part]:
        """Give the candidates that were chosen."""
        weights, fits = fit.state.weights, fit.state.fits
        return [Part(weights[k], self.candidates[k], fits[k], data) for k in weights]

    def predict(self, fit: Fit, data: Dataset, hold_out: HoldOut, needs: Need) -> Pointwise:
        """Ask those."""
        parts = self.parts(fit, data)
        values = [part.model.predict(part.fit, data, hold_out, needs) for part in parts]
        return mixed_values(parts, values, hold_out)

    def new_rows(self, fit: Fit, data: Dataset, X: Any) -> NewRows:
        """Ask those."""
        parts = self.parts(fit, data)
        rows = [new_rows_of(part.model, part.fit, data, X) for part in parts]
        return mixed_rows(rows, [part.weight for part in parts])

    def column(self, name: Hashable, data: Dataset) -> pd.Series | None:
        """Ask the candidates."""
        return first_column(self.candidates.values(), name, data)

    def check_column(self, name: Hashable, data: Dataset) -> None:
        """Refuse a column that no candidate is given."""
        if self.column(name, data) is None:
            raise InputError(f"none of its candidates has a column {name!r} that can be set.")

    def means(self, fit: Fit, data: Dataset, setting: Setting | None) -> Means:
        """Ask the winner."""
        label, winner = fit.state.label, self.candidates[fit.state.label]
        try:
            if not isinstance(winner, Intervening):
                raise InputError(NO_DRAWS)
            # A winner that takes X may be behind steps that have renamed the column.
            if setting is not None and winner.own_response() is not None:
                winner.check_column(setting.column, data)
            if winner.traits.no_mean:
                raise InputError(winner.traits.no_mean)
            return winner.means(fit.state.fits[label], data, setting)
        except InputError as error:
            raise InputError(f"it chose {label!r}, and {error}") from error


def measures_of(models: Mapping[str, Model]) -> set[bool | bytes | None]:
    """Give the kinds of ELPD that some models are known to give."""
    return {kind for _, leaf in leaves(models) for kind in _own_measures(leaf)} - {None}


def _own_measures(model: Model) -> Iterable[bool | bytes | None]:
    """Say whether a model gives probabilities, or for which rows it does; None if unknown."""
    if isinstance(model, EstimatorModel):
        return model.measures()
    if (response := model.own_response()) is None:
        # A sampled model may be one of counts.
        return [None if model.traits.sampler else model.is_classifier]
    if (is_mass := response.is_mass) is None:
        return [None]
    return [bool(is_mass[0]) if np.all(is_mass == is_mass[0]) else is_mass.tobytes()]


def _lacks_counts(model: Model, data: Dataset) -> bool:
    is_regressor = isinstance(model, EstimatorModel) and not model.is_classifier
    is_for_counts = is_regressor and measures_of({"": model}) == {True}
    return is_for_counts and not are_counts(data.target[data.rows])
