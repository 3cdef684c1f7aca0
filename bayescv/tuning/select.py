"""A model that picks among candidates on its training rows alone."""

from collections.abc import Mapping
from copy import copy
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import ClassifierTags, RegressorTags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from bayescv.data.dataset import Fold
from bayescv.errors import about_model
from bayescv.models.adapt import adapt
from bayescv.models.estimators.pipelines import is_estimator
from bayescv.models.options import Context
from bayescv.models.protocol import Model
from bayescv.tuning.family import flatten
from bayescv.tuning.nested import Selector, shared_data


class Select(BaseEstimator):
    """Choose among candidates by an inner comparison. Scoring it with `compare` is nested CV.

    With estimators as candidates it is a scikit-learn estimator, and may end a pipeline.

    Parameters
    ----------
    candidates : dict or Family
        Estimators, PyMC models or Bambi models, simplest first.
    cv : scheme, default 5
        The inner scheme. ``LOO()`` chooses among Bayesian models by PSIS-LOO.
    rule : {"min", "one_se"}, default "min"
        Take the best score, or the first candidate within one standard error of it.
    metric : str or dict, default "mse"
        ``"mse"``, ``"elpd"``, or any one metric that `compare` takes.
    random_state : int, optional
        Seeds the inner folds. By default it is the seed of `compare`, or 0.

    Attributes
    ----------
    best_label_ : str
        The candidate chosen.
    best_estimator_ : estimator or xarray.DataTree
        Its fit to all the training rows.
    scores_ : pandas.Series
        Each candidate's inner score. The best of these is optimistic.
    """

    takes_groups = True
    best_label_: str
    best_estimator_: Any
    scores_: pd.Series

    def __init__(
        self,
        candidates: Mapping[str, Any],
        cv: Any = 5,
        rule: str = "min",
        metric: Any = "mse",
        random_state: int | None = None,
    ) -> None:
        self.candidates = candidates
        self.cv = cv
        self.rule = rule
        self.metric = metric
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Choose a candidate and fit it to all the rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        groups : array-like of shape (n_samples,), optional
            Inner folds hold out whole groups.

        Returns
        -------
        self
        """
        selector = self._selector(Context())
        data = shared_data({"Select": selector}, X, y, groups)
        selector.check(data, Fold(np.arange(0)))
        fitted = as_given(self, selector.fit_all(data))
        self.best_label_, self.scores_ = fitted.best_label_, fitted.scores_
        self.best_estimator_ = fitted.best_estimator_
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Predict with the chosen candidate.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        check_is_fitted(self)
        return self.best_estimator_.predict(X)

    @available_if(lambda self: self._all(lambda model: hasattr(model, "predict_proba")))
    def predict_proba(self, X: Any) -> np.ndarray:
        """Give the chosen classifier's probabilities.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        check_is_fitted(self)
        return self.best_estimator_.predict_proba(X)

    def score(self, X: Any, y: Any) -> float:
        """Give the chosen candidate's own score.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)

        Returns
        -------
        float
        """
        check_is_fitted(self)
        return self.best_estimator_.score(X, y)

    @property
    def classes_(self) -> np.ndarray:
        """The chosen classifier's classes."""
        return self.best_estimator_.classes_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        if self._all(is_classifier):
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags

    def _all(self, test: Any) -> bool:
        return all(is_estimator(m) and test(m) for m in flatten(self.candidates)[0].values())

    def _selector(self, context: Context) -> Selector:
        seed = context.seed if self.random_state is None else self.random_state
        candidates = adapt_all(flatten(self.candidates)[0], context)
        return Selector(candidates, self.cv, self.rule, self.metric, seed)


def adapt_all(models: Mapping[str, Any], context: Context) -> dict[str, Model]:
    """Give each model the interface that schemes use."""
    adapted: dict[str, Model] = {}
    for label, model in models.items():
        with about_model(label):
            is_select = isinstance(model, Select)
            adapted[label] = model._selector(context) if is_select else adapt(model, context)
    return adapted


def as_given(model: Any, fitted: Any) -> Any:
    """Give a learner's full fit in the form in which the user passed the model."""
    if not isinstance(model, Select):
        return fitted
    select, (label, inner, scores) = copy(model), fitted
    select.best_label_, select.scores_ = label, pd.Series(scores)
    select.best_estimator_ = as_given(flatten(model.candidates)[0][label], inner)
    return select
