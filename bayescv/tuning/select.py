"""A model that picks among candidates on its training rows alone."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from copy import copy
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.utils import ClassifierTags, RegressorTags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from bayescv.data.alignment import Inputs
from bayescv.data.weights import read_weights
from bayescv.findings import warn_of
from bayescv.models.adapt import adapt_all
from bayescv.models.composite.walk import is_estimator
from bayescv.models.options import Context, table_of
from bayescv.models.protocol import Fit, Model
from bayescv.models.shared_data import shared_data
from bayescv.tuning.family import Family, flatten
from bayescv.tuning.selector import Selector


class AmongCandidates(BaseEstimator, ABC):
    """What `Select` and `Stack` share as estimators."""

    takes_groups = True
    candidates: Mapping[str, Any]
    scores_: pd.Series

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Compare the candidates, and fit what is chosen to all the rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        groups : array-like of shape (n_samples,), optional
            Inner folds hold out whole groups.
        sample_weight : array-like of shape (n_samples,), optional
            For every inner fit and score.

        Returns
        -------
        self
        """
        context = Context(table=table_of(X, y), sample_weight=read_weights(sample_weight))
        model = self._as_model(context)
        data = shared_data({type(self).__name__: model}, Inputs(X, y, groups, sample_weight))
        model.check(data, data)
        fit = model.fit(data, 0)
        warn_of(fit.diagnostics.inner_findings, stacklevel=3)
        return self._holding(model, fit)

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

    @abstractmethod
    def _holding(self, model: Any, fit: Fit) -> Self:
        """Set the attributes of a fitted estimator."""

    @abstractmethod
    def _as_model(self, context: Context) -> Model:
        """Give the model that does the work."""


class Select(AmongCandidates):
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
    metric : str or dict, optional
        ``"mse"``, ``"elpd"``, or any one metric that `compare` takes. The default is the `rank_by`
        of `compare`, if given. Else it is MSE, or the error rate if some classifiers give only
        labels and others give probabilities.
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

    best_label_: str
    best_estimator_: Any

    def __init__(
        self,
        candidates: Mapping[str, Any],
        cv: Any = 5,
        rule: str = "min",
        metric: Any = None,
        random_state: int | None = None,
    ) -> None:
        self.candidates = candidates
        self.cv = cv
        self.rule = rule
        self.metric = metric
        self.random_state = random_state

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

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the chosen candidate's own score.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y, sample_weight : array-like of shape (n_samples,)

        Returns
        -------
        float
        """
        check_is_fitted(self)
        options = {} if sample_weight is None else {"sample_weight": sample_weight}
        return self.best_estimator_.score(X, y, **options)

    @property
    def classes_(self) -> np.ndarray:
        """The chosen classifier's classes."""
        return self.best_estimator_.classes_

    def _holding(self, model: Any, fit: Fit) -> Self:
        self.best_label_, self.scores_ = fit.state.label, pd.Series(fit.state.scores)
        best = model.candidates[self.best_label_]
        self.best_estimator_ = best.export(fit.state.fits[self.best_label_])
        return self

    def _as_model(self, context: Context) -> Model:
        return _SelectModel(self, context)


def choosing_by(model: Any, metric: Any) -> Any:
    """Give a model in which each `Select` that has no metric of its own takes this one."""
    if isinstance(model, Family):
        return Family(choosing_by(dict(model), metric), model.parameters)
    if isinstance(model, dict):
        return {label: choosing_by(one, metric) for label, one in model.items()}
    if isinstance(model, AmongCandidates):
        # Its candidates may be PyMC models, which cannot be cloned.
        own = {"metric": model.metric or metric} if isinstance(model, Select) else {}
        return copy(model).set_params(candidates=choosing_by(model.candidates, metric), **own)
    if not is_estimator(model):
        return model
    parts = model.get_params().items()
    inner = {path: part for path, part in parts if isinstance(part, AmongCandidates)}
    return clone(model).set_params(**choosing_by(inner, metric)) if inner else model


class _SelectModel(Selector):
    """A selector whose fits are given back as a fitted `Select`."""

    def __init__(self, select: Select, context: Context) -> None:
        seed = context.seed if select.random_state is None else select.random_state
        candidates = adapt_all(flatten(select.candidates)[0], context)
        super().__init__(candidates, select.cv, select.rule, select.metric, seed)
        self.given = copy(select)

    def export(self, fit: Fit) -> Select:
        return copy(self.given)._holding(self, fit)
