"""The model behind `Rebuild`."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayescv.data.alignment import Inputs
from bayescv.data.dataset import Dataset, HoldOut
from bayescv.data.inputs import take_rows
from bayescv.data.new_features import like_features
from bayescv.data.stacking import stack_rows
from bayescv.errors import InputError
from bayescv.models.bayesian.model import BayesianModel
from bayescv.models.bayesian.posterior import Posterior
from bayescv.models.bayesian.wrappers.base import unwrapped
from bayescv.models.bayesian.wrappers.weighted import Weighted
from bayescv.models.means import Means, Setting
from bayescv.models.new_rows import NewRows
from bayescv.models.options import Context
from bayescv.models.protocol import Fit, Intervening, Model, Predicting, Reweighting
from bayescv.models.rebuilt.builder import Builder
from bayescv.models.rebuilt.leaks import (
    agree,
    check_ignores_response,
    check_learns_nothing,
    terms_of,
)
from bayescv.models.shared_data import shared_data
from bayescv.results.outcome import Design
from bayescv.running.caching.fingerprint import fingerprint
from bayescv.stats.draws import Need
from bayescv.stats.pointwise import Pointwise

N_COMPARED_DRAWS = 10


@dataclass(frozen=True)
class Built:
    """The model of all rows that was built for a training set, and its fit to that set."""

    model: BayesianModel
    fit: Fit
    training: Dataset


class Rebuilt(Model, Reweighting, Intervening, Predicting):
    """Builds a model of all rows, shows that it has not learned from held-out ones, and fits it.

    Held-out rows get a weight of 0, as in any Bayesian model. So a new group is drawn from its
    prior, and densities can be repaired.
    """

    has_density = takes_weights = True

    def __init__(self, build: Callable[..., Any], context: Context) -> None:
        if context.table is None:
            raise InputError("it is an estimator, so it needs data: call compare(models, X, y).")
        self.builder = Builder(build, context)
        X, y = context.table()
        # This one is never fitted. It shows what kind of model the function makes.
        example = self.builder(X, y, np.ones(len(y), dtype=bool))
        self.is_classifier, self.traits = example.response.n_classes > 0, example.traits
        self._is_fixed_on: dict[str, bool] = {}

    @property
    def fingerprint(self) -> str:
        """Everything that its results depend on."""
        return fingerprint(self.builder)

    def built(self, training: Dataset) -> BayesianModel:
        """Give the model for a training set, refusing one that depends on any other row."""
        X, y, train = training.X, training.y, training.trials > 0
        model = self.builder(X, y, train)
        if not (known := _readable(model, train)).all():
            if not self.builder.takes_mask:
                check_learns_nothing(model, self.builder, X, y, known)
            check_ignores_response(model, self.builder, X, y, train, np.flatnonzero(~known))
        return model if training.weights is None else Weighted(model, training.weights)

    def check(self, training: Dataset, data: Dataset) -> None:
        """Build for this training set, and see too whether held-out rows read each other."""
        model, train = self.built(training), training.trials > 0
        held_out = np.flatnonzero(~_readable(model, train))
        parts = [held_out, held_out] if len(held_out) else []
        if len(held_out) > 1:
            # Mixed halves cut through groups, and the last rows show a forecast that looks ahead.
            mixed = np.array_split(np.random.default_rng(0).permutation(held_out), 2)
            parts = [*map(np.sort, mixed), held_out[len(held_out) // 2 :]]
        for changed, beyond in zip(parts, (1, -1, 0), strict=False):
            check_ignores_response(
                model, self.builder, training.X, training.y, train, changed, beyond
            )

    def fit(self, training: Dataset, seed: int) -> Fit:
        """Build and sample."""
        model = self.built(training)
        fit = model.fit(training, seed)
        return Fit(Built(model, fit, training), fit.diagnostics)

    def predict(self, fit: Fit, data: Dataset, hold_out: HoldOut, needs: Need) -> Pointwise:
        """Ask the model that was built."""
        return fit.state.model.predict(fit.state.fit, data, hold_out, needs)

    def posterior(self, fit: Fit, data: Dataset, hold_out: HoldOut) -> Posterior:
        """Ask the model that was built."""
        return fit.state.model.posterior(fit.state.fit, data, hold_out)

    def means(self, fit: Fit, data: Dataset, setting: Setting | None) -> Means:
        """Build with the changed rows after the fitted ones, so that every level is still seen."""
        built, n = fit.state, len(data.y)
        old, train = built.training, built.training.trials > 0
        if setting is None:
            # The model that was fitted may have come from a worker, without its source.
            return self.builder(old.X, old.y, train).means(built.fit, data, None)
        X, y = stack_rows(old.X, data.X), np.concatenate([old.y, old.y])
        model = self.builder(X, y, np.r_[train, np.zeros(n, dtype=bool)])
        if (carried := carried_over(built, model, np.arange(n))) is None:
            raise InputError(
                "its draws do not carry over to further rows, which bring parameters of their own "
                "or change its scales. Learn scales from X[train] in build(X, y, train), or pass "
                "the model itself."
            )
        return model.means(carried, data, None).take(np.arange(n, 2 * n))

    def new_rows(self, fit: Fit, data: Dataset, X: Any) -> NewRows:
        """Build with the new rows after the training rows, with a response that nothing may read.

        If they bring parameters of their own, as new groups do, it samples again.
        """
        old = self._narrowed(fit.state, X)
        X = like_features(X, old.X)
        kept = np.r_[old.rows, old.rows[:1].repeat(X.shape[0])]
        both = stack_rows(take_rows(old.X, old.rows), X)
        every = replace(shared_data({"": self}, Inputs(both, old.y[kept])), kind=data.kind)
        if old.weights is not None:
            every = replace(every, weights=old.weights[kept])
        new = HoldOut(every.rows[len(old.rows) :])
        model = self.built(training := every.training_set(new))
        if model.traits.no_mean or model.traits.reads_past:
            raise InputError("it cannot predict from X alone. Score it with compare.")
        if (carried := carried_over(fit.state, model, old.rows)) is None:
            if model.unseen_levels(every, 1 * (training.trials == 0))[new.test].any():
                raise InputError(
                    "some rows have a new level of a fixed effect, of which the fit knows nothing. "
                    "Use a varying effect."
                )
            carried = model.fit(training, fit.state.fit.state.seed)
        return model.posterior(carried, every, new).as_new_rows()

    def _narrowed(self, built: Built, X: Any) -> Dataset:
        """Drop the training columns that X lacks, if the model is the same without them."""
        old, given = built.training, X if isinstance(X, Mapping) else getattr(X, "columns", ())
        names = getattr(old.X, "columns", ())
        if 0 < len(shared := [name for name in names if name in given]) < len(names):
            # The user's function may fail in any way on a column that it misses.
            with suppress(Exception):
                narrow = replace(old, X=old.X[shared])
                if carried_over(built, self.built(narrow), old.rows) is not None:
                    return narrow
        return old

    def can_reweight(self, data: Dataset, design: Design) -> bool:
        """Tell whether the function gives one model, whichever rows it is trained on."""
        if self.builder.takes_mask:
            return False
        return design.grows or self._is_fixed(data)

    def _is_fixed(self, data: Dataset) -> bool:
        """Hold out each half of the rows. Only in one of them does a learned maximum show."""
        if (key := fingerprint([data.X, data.y, data.rows])) not in self._is_fixed_on:
            try:
                for half in (data.rows[::2], data.rows[1::2]):
                    self.built(data.training_set(HoldOut(half)))
            except InputError:
                self._is_fixed_on[key] = False
        return self._is_fixed_on.setdefault(key, True)

    def response_lag(self, data: Dataset) -> int | None:
        """Go by the features, and by what the function makes of y."""
        return min((lag for lag in (data.lag, self.traits.lag) if lag is not None), default=None)

    def uses_threads(self, data: Dataset) -> bool:
        """Go by the sampler."""
        return self.traits.releases_gil


def _readable(model: BayesianModel, train: np.ndarray) -> np.ndarray:
    """Mark the training rows and, if they are a window, the earlier rows that lags may read."""
    rows = np.flatnonzero(train)
    is_window = not train[-1] and train[rows[0] : rows[-1]].all()
    return np.arange(len(train)) <= rows[-1] if is_window and model.traits.reads_past else train


def carried_over(built: Built, model: Any, rows: np.ndarray) -> Fit | None:
    """Give the draws in the terms of a model with further rows, if they mean the same there.

    Its first rows are the `rows` of the model that was fitted.
    """
    old, new, chains = unwrapped(built.model), unwrapped(model), built.fit.state
    if old.start.shape != new.start.shape or new.forests:
        return None
    flat = chains.draws.reshape(chains.n_draws, -1)
    draws = new.recentred(old.recentred(flat, -1), +1)
    before = terms_of(built.model, flat[:N_COMPARED_DRAWS], rows)
    if not agree(before, terms_of(model, draws[:N_COMPARED_DRAWS], np.arange(len(rows)))):
        return None
    return Fit(replace(chains, draws=draws.reshape(chains.draws.shape)))
