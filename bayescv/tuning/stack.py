"""A model that averages its candidates, with weights learned on its training rows alone."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from bayescv.data.dataset import Dataset
from bayescv.data.response_kind import CLASSES, of_each_class
from bayescv.data.weights import scaled_weights
from bayescv.errors import InputError, about_model
from bayescv.models.adapt import adapt_all
from bayescv.models.means import Means, Setting
from bayescv.models.new_rows import summarised
from bayescv.models.options import Context
from bayescv.models.protocol import Fit, Model, is_unchecked, predicts_classes
from bayescv.results.ranking import Ranking
from bayescv.results.tables.weights import weights_of
from bayescv.schemes.base import Plan
from bayescv.schemes.lfo import LFO
from bayescv.stats.stacking import least_squares_weights
from bayescv.tuning.family import flatten
from bayescv.tuning.select import AmongCandidates
from bayescv.tuning.selector import Choice, Selector, measures_of

# A candidate with less weight than this is not worth its fit.
MIN_WEIGHT = 1e-3


class Stack(AmongCandidates):
    """Average candidates, with weights from an inner comparison (Yao et al. 2018).

    Under `compare`, the weights are learned inside each training set, so the average is scored
    honestly beside its parts. With estimators as candidates it is a scikit-learn estimator, and
    may end a pipeline.

    Parameters
    ----------
    candidates : dict or Family
        Estimators, PyMC models or Bambi models.
    cv : scheme, default 5
        The inner scheme. ``LOO()`` weighs Bayesian models by PSIS-LOO.
    metric : {"elpd", "mse"}, optional
        What the weights make best. The default is ELPD if all candidates have densities that can
        be compared, and otherwise MSE.
    random_state : int, optional
        Seeds the inner folds. By default it is the seed of `compare`, or 0.

    Attributes
    ----------
    weights_ : pandas.Series
        Each candidate's weight. They sum to 1.
    estimators_ : dict
        The fit to all the training rows of each candidate that has some weight.
    scores_ : pandas.Series
        Each candidate's own inner score.
    """

    weights_: pd.Series
    estimators_: dict[str, Any]
    _fitted: tuple["_StackModel", Fit, Dataset]

    def __init__(
        self,
        candidates: Mapping[str, Any],
        cv: Any = 5,
        metric: str | None = None,
        random_state: int | None = None,
    ) -> None:
        self.candidates = candidates
        self.cv = cv
        self.metric = metric
        self.random_state = random_state

    def predict(self, X: Any) -> np.ndarray:
        """Give the mean of the average, or its most probable class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        means = self._means(X)
        if hasattr(self, "classes_"):
            return self.classes_[of_each_class(means).argmax(axis=1)]
        return means[:, 0] if means.shape[1] == 1 else means

    @available_if(lambda self: self._all(lambda model: hasattr(model, "predict_proba")))
    def predict_proba(self, X: Any) -> np.ndarray:
        """Give the average of the classifiers' probabilities.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return of_each_class(self._means(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the accuracy for classes, and R² otherwise.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y, sample_weight : array-like of shape (n_samples,)

        Returns
        -------
        float
        """
        score = accuracy_score if hasattr(self, "classes_") else r2_score
        return score(y, self.predict(X), sample_weight=sample_weight)

    def _means(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        model, fit, data = self._fitted
        with about_model("Stack", "cannot predict these rows"):
            return summarised(model.new_rows(fit, data, X), None)[0]

    def _holding(self, model: Any, fit: Fit) -> Self:
        choice, data = fit.state, fit.state.training
        self._fitted, self.scores_ = (model, fit, data), pd.Series(choice.scores)
        self.weights_ = pd.Series(choice.weights).reindex(list(model.candidates), fill_value=0.0)
        self.estimators_ = {k: model.candidates[k].export(one) for k, one in choice.fits.items()}
        if data.kind.holds == CLASSES and predicts_classes(model, data):
            self.classes_: Any = data.kind.classes
        return self

    def _as_model(self, context: Context) -> Model:
        return _StackModel(self, context)


@dataclass(frozen=True)
class _Blend(Choice):
    """Keeps the training set too, which says how new rows are to be read."""

    training: Dataset


class _StackModel(Selector):
    """A selector that keeps every candidate which earns some weight."""

    def __init__(self, stack: Stack, context: Context) -> None:
        candidates = adapt_all(flatten(stack.candidates)[0], context)
        if stack.metric not in (None, "elpd", "mse"):
            raise InputError(f"its metric must be 'elpd' or 'mse', not {stack.metric!r}.")
        have_densities = all(m.has_density and not is_unchecked(m) for m in candidates.values())
        is_joint = isinstance(stack.cv, LFO) and stack.cv.horizon > 1
        # A forecast's joint density cannot weigh its rows.
        if is_joint and scaled_weights(context.sample_weight) is not None:
            have_densities = False
        usual = "elpd" if have_densities and len(measures_of(candidates)) < 2 else "mse"
        seed = context.seed if stack.random_state is None else stack.random_state
        super().__init__(candidates, stack.cv, "min", stack.metric or usual, seed)
        self.given = copy(stack)

    def fit(self, training: Dataset, seed: int) -> Fit:
        fit = super().fit(training, seed)
        return Fit(_Blend(**vars(fit.state), training=training), fit.diagnostics)

    def _cost_of_chosen(self, costs: list[int]) -> int:
        return sum(costs)

    def _chosen(self, ranking: Ranking, plan: Plan) -> dict[str, float]:
        if self.metric_name == "elpd":
            if len(ranking.measures) > 1:
                raise InputError(
                    "some of its candidates give probabilities and others densities, which cannot "
                    "be weighed by ELPD. Use metric='mse'."
                )
            weights = weights_of(ranking, plan.design, "stacking", self.seed)
        else:
            found = (ranking.outcomes[label].predicted(plan.design) for label in ranking.scored)
            errors = [
                (np.sqrt(masses)[:, None] * (prediction - plan.data.target[rows])).ravel()
                for rows, prediction, masses in found
            ]
            weights = least_squares_weights(np.column_stack(errors))
        kept = {k: w for k, w in zip(ranking.scored, weights, strict=True) if w >= MIN_WEIGHT}
        return {label: float(weight / sum(kept.values())) for label, weight in kept.items()}

    def _named(self, choice: Choice) -> tuple[str, ...]:
        return ()

    def means(self, fit: Fit, data: Dataset, setting: Setting | None) -> Means:
        raise InputError("an average of models has no one posterior. Name one of its candidates.")

    def export(self, fit: Fit) -> Stack:
        return copy(self.given)._holding(self, fit)
