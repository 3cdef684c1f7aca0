"""A model function as a scikit-learn estimator."""

import warnings
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from bayescv.data.alignment import Inputs
from bayescv.data.response_kind import of_each_class
from bayescv.errors import ConvergenceWarning, InputError, about_model
from bayescv.estimators.sampled import Sampling
from bayescv.models.new_rows import summarised
from bayescv.models.options import Context, table_of
from bayescv.models.protocol import Fit
from bayescv.models.rebuilt.model import Built, Rebuilt
from bayescv.models.shared_data import shared_data


class Rebuild(Sampling, RegressorMixin, BaseEstimator):
    """A PyMC or Bambi model that is built afresh for each training set.

    It may end a pipeline, so that steps such as feature selection are learned inside each fold.
    A function that learns from held-out responses is refused. Without a mask, so is one that
    learns from held-out rows of X.

    Parameters
    ----------
    build : callable
        Returns a PyMC model, a Bambi model or a `Bayes`, with one observed row for each row of X.
        ``build(X, y)`` must learn nothing from its rows. ``build(X, y, train)`` gets all rows and
        a boolean mask, and may learn scales, knots or priors from ``X[train]`` and ``y[train]``.
    sampler : dict, optional
        Sampler settings, over those given to `compare`.
    random_state : int, optional
        Seeds `fit`. Inside `compare`, that call's seed is used.

    Attributes
    ----------
    idata_ : xarray.DataTree
        The posterior draws.
    classes_ : ndarray of shape (n_classes,)
        If the likelihood is Bernoulli or categorical.
    """

    _model: Rebuilt
    _built: Built
    classes_: np.ndarray

    def __init__(
        self,
        build: Callable[..., Any],
        sampler: Mapping[str, Any] | None = None,
        random_state: int | None = None,
    ) -> None:
        self.build = build
        self.sampler = sampler
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Build the model and sample it.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)

        Returns
        -------
        self
        """
        model = self._as_model(Context(table=table_of(X, y)))
        fit = model.fit(shared_data({"Rebuild": model}, Inputs(X, y)), self.random_state or 0)
        for problem in fit.diagnostics.problems:
            message = f"{self!r} sampled poorly: {problem}. Take more draws."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self._holding(model, fit)

    def _holding(self, model: Rebuilt, fit: Fit) -> Self:
        self._model, self._built = model, fit.state
        if model.is_classifier:
            self.classes_ = fit.state.training.kind.classes
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Give the posterior predictive mean, or the most probable class.

        If the new rows bring parameters of their own, as new groups do, it samples again.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        if hasattr(self, "classes_"):
            return self.classes_[self.predict_proba(X).argmax(axis=1)]
        means = self._means(X)
        return means[:, 0] if means.shape[1] == 1 else means

    @available_if(lambda self: hasattr(self, "classes_"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """Give the posterior predictive probability of each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return of_each_class(self._means(X))

    def score(self, X: Any, y: Any) -> float:
        """Give the accuracy for classes, and R² otherwise.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)

        Returns
        -------
        float
        """
        return (accuracy_score if hasattr(self, "classes_") else r2_score)(y, self.predict(X))

    @property
    def idata_(self) -> Any:
        """The posterior draws."""
        return self._built.model.export(self._built.fit)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_built")

    def _means(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        with about_model("Rebuild"):
            rows = self._model.new_rows(Fit(self._built), self._built.training, X)
        means = summarised(rows, None)[0]
        if np.isnan(means).all():
            raise InputError("This model has no predictive mean. Compare it by ELPD.")
        return means

    def _as_model(self, context: Context) -> Rebuilt:
        return _RebuildModel(self, context)


class _RebuildModel(Rebuilt):
    """A model whose fits are given back as a fitted `Rebuild`."""

    def __init__(self, given: Rebuild, context: Context) -> None:
        sampler = {**(context.sampler or {}), **(given.sampler or {})}
        super().__init__(given.build, replace(context, sampler=sampler))
        self.given = clone(given)

    def export(self, fit: Fit) -> Rebuild:
        return copy(self.given)._holding(self, fit)
