"""A model seen through some of its observations, or in another order."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from bayescv.data.dataset import Dataset, HoldOut
from bayescv.data.shared_rows import SharedRows
from bayescv.errors import InputError
from bayescv.models.bayesian.chains import Chains, Weighting
from bayescv.models.bayesian.dependent import Conditional, Conditioner
from bayescv.models.bayesian.exploring.landscape import Landscape
from bayescv.models.bayesian.model import BayesianModel, PriorShift
from bayescv.models.bayesian.posterior import Evaluator
from bayescv.models.bayesian.wrappers.base import Wrapper
from bayescv.models.means import Means, Setting
from bayescv.models.protocol import Fit


class Rearranged(Wrapper):
    """Its observations are the model's `chosen` ones.

    Of the others, those marked in `staying` are in every fit, and the rest in none.
    """

    def __init__(self, model: BayesianModel, chosen: np.ndarray, staying: np.ndarray) -> None:
        super().__init__(model)
        self.chosen, self.staying, self.patterns = chosen, staying, model.patterns[chosen]
        self._spread = sparse.eye_array(len(staying), format="csr")[chosen]
        self.response = model.response.take(chosen)
        if model.fit_weights is not None:
            self.fit_weights = model.fit_weights[chosen]
        if (n_initial := model.traits.n_initial) is not None:
            self.traits = replace(self.traits, n_initial=int(np.count_nonzero(chosen < n_initial)))

    def _training(self, training: np.ndarray) -> np.ndarray:
        return training @ self._spread + self.staying

    def _weights(self, weights: np.ndarray) -> np.ndarray:
        return weights @ self._spread + self.model.weights_of(self.staying)

    @property
    def landscape(self) -> Callable[[np.ndarray], Landscape] | None:
        """The model's, in terms of these observations."""
        inner = self.model.landscape
        return inner and (lambda training: self._narrowed(inner(self._training(training))))

    def _narrowed(self, whole: Landscape) -> Landscape:
        return replace(
            whole,
            surface=lambda weights: whole.surface(self._weights(weights)),
            terms=lambda points: whole.terms(points)[self.chosen],
        )

    def sample(self, weighting: Weighting, seed: int) -> Chains:
        """Fit the model."""
        if (mixture := weighting.mixture) is not None:
            mixture = replace(mixture, changes=mixture.changes @ self._spread)
        weights, training = self._weights(weighting.weights), self._training(weighting.training)
        inner = replace(weighting, weights=weights, training=training, mixture=mixture)
        return self.model.sample(inner, seed)

    def stored_chains(self, training: np.ndarray) -> Chains | None:
        """Ask the model."""
        return self.model.stored_chains(self._training(training))

    def prior_shift(self, chains: Chains, training: np.ndarray) -> PriorShift | None:
        """Ask the model."""
        shift = self.model.prior_shift(chains, self._training(training))
        return None if shift is None else lambda changes: shift(changes @ self._spread)

    def has_own_parameter(self, units: np.ndarray) -> np.ndarray:
        """Ask the model."""
        return self.model.has_own_parameter(self._units(units))[self.chosen]

    def unseen_levels(self, data: Dataset, units: np.ndarray) -> np.ndarray:
        """Ask the model."""
        return self.model.unseen_levels(data, self._units(units))[self.chosen]

    def features(self, data: Dataset) -> np.ndarray:
        """Ask the model."""
        return self.model.features(data)[self.chosen]

    def _units(self, units: np.ndarray) -> np.ndarray:
        everywhere = np.full(len(self.staying), -1)
        everywhere[self.chosen] = units
        return everywhere

    def evaluator(self, chains: Chains) -> Evaluator:
        """Ask the model."""
        return self._renumbered(self.model.evaluator(chains))

    def column(self, name: Hashable, data: Dataset) -> pd.Series | None:
        """Ask the model."""
        values = self.model.column(name, data)
        return None if values is None else values.iloc[self.chosen].reset_index(drop=True)

    def means(self, fit: Fit, data: Dataset, setting: Setting | None) -> Means:
        """Ask the model."""
        if setting is not None:
            setting = replace(setting, like=self.chosen[setting.like])
        return self.model.means(fit, data, setting).take(self.chosen)

    def _renumbered(self, evaluate: Evaluator) -> Evaluator:
        return lambda rows, needs: evaluate(self.chosen[rows], needs)

    def _in_own_terms(self, condition: Conditioner) -> Conditioner:
        staying = np.flatnonzero(self.staying)

        def renumbered(hold_outs: Sequence[HoldOut]) -> list[Conditional]:
            own = [
                HoldOut(self.chosen[one.test], np.r_[staying, self.chosen[one.train]])
                for one in hold_outs
            ]
            return [
                Conditional(c.log_lik, self._renumbered(c.evaluate), self._renumbered(c.forecast))
                for c in condition(own)
            ]

        return renumbered


def on_shared_rows(model: BayesianModel, shared: SharedRows) -> BayesianModel:
    """Leave out the rows that other models lack.

    Draws that came with the model have seen those rows. They stay in its fits if that cannot leak,
    since they come first and belong to no group.
    """
    chosen, n = shared.places_in(model.response), len(model.patterns)
    has_draws = model.stored_chains(np.ones(n)) is not None
    can_stay = not shared.has_groups and chosen[0] == n - len(chosen)
    if not (model.traits.can_refit or can_stay or len(chosen) == n):
        raise InputError(
            "its draws have seen rows that other models lack, and cannot be refitted without "
            "them. Pass Bayes(model, idata), or fit all models to the same rows."
        )
    staying = (np.arange(n) < chosen[0]) & has_draws & can_stay
    narrowed = Rearranged(model, chosen, staying.astype(float))
    table = {"positions": shared.positions, "n_rows": len(shared.labels), "labels": shared.labels}
    narrowed.response = replace(narrowed.response, **table)
    return narrowed


def interleaved(model: BayesianModel, censored: ArrayLike) -> BayesianModel:
    """Put stacked events and censored rows, which have no known response, in the table's order."""
    censored, unknown = np.ravel(censored).astype(bool), np.isnan(model.response.values)
    if unknown.shape != censored.shape or unknown.sum() != censored.sum():
        raise InputError(
            f"censored marks {censored.sum()} of {len(censored)} rows, but its potential has "
            f"{unknown.sum()} of {len(unknown)}. With several variables, it must mark just the "
            "rows of the potential."
        )
    chosen = np.empty(len(censored), dtype=int)
    chosen[censored], chosen[~censored] = np.flatnonzero(unknown), np.flatnonzero(~unknown)
    return in_order(model, chosen)


def in_order(model: BayesianModel, chosen: np.ndarray) -> BayesianModel:
    """Put all of a model's observations in the order of the user's table."""
    ordered = Rearranged(model, chosen, np.zeros(len(chosen)))
    ordered.response = replace(ordered.response, positions=model.response.positions, labels=None)
    return ordered
