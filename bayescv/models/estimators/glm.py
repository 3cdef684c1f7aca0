"""Generalised linear models, sampled through PyMC, as a scikit-learn estimator."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import ClassifierTags, RegressorTags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from bayescv.data.dataset import Dataset
from bayescv.errors import ConvergenceWarning, InputError
from bayescv.models.bayesian.sampling import sampler_settings
from bayescv.models.protocol import BayesianModel, Sampled, Scored

FAMILIES = ("normal", "student_t", "bernoulli", "poisson", "negative_binomial")


class BayesianGLM(BaseEstimator):
    """A generalised linear model with weakly informative priors, sampled by NUTS.

    Features are standardised on the training rows, and so is a continuous response. On that
    scale each slope has the prior N(0, `prior_scale`). The sampler is compiled once for each
    family, whatever the folds, the features or the priors. It is a classifier for
    ``"bernoulli"`` and a regressor otherwise.

    Parameters
    ----------
    family : {"normal", "student_t", "bernoulli", "poisson", "negative_binomial"}
        The likelihood. The links are the identity, the logit and the log.
    prior_scale : float, default 2.5
        The prior standard deviation of each standardised slope.
    sampler : dict, optional
        Sampler settings, over those given to `compare`.
    random_state : int, optional
        Seeds the sampler. `compare` fills it in from its own seed.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The slopes' posterior mean, in the units of the data.
    intercept_ : float
        The intercept's posterior mean.
    idata_ : xarray.DataTree
        The posterior draws, in the units of the data.
    classes_ : ndarray of shape (2,)
        For ``"bernoulli"``.
    """

    def __init__(
        self,
        family: str = "normal",
        prior_scale: float = 2.5,
        sampler: Mapping[str, Any] | None = None,
        random_state: int | None = None,
    ) -> None:
        self.family = family
        self.prior_scale = prior_scale
        self.sampler = sampler
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Sample the posterior.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)

        Returns
        -------
        self
        """
        X, y = validate_data(self, X, y, dtype=float, ensure_min_samples=2)
        self._model = self._build(X, y, np.arange(len(y)))
        self._fit = self._model.sample(
            np.ones(len(y)), int(self.random_state or 0), np.ones(len(y))
        )
        if self._fit.problem:
            message = f"{self!r} sampled poorly: {self._fit.problem}. Take more draws."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        intercept, coef = self._model.coefficients(self._fit)
        self.intercept_, self.coef_ = intercept.mean(), coef.mean(axis=0)
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Give the posterior predictive mean, or the more probable class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        return_std : bool, default False
            Also give the predictive standard deviation. Ignored for classes.

        Returns
        -------
        prediction : ndarray of shape (n_samples,)
        std : ndarray of shape (n_samples,)
            Only with `return_std`.
        """
        mean, std = self._moments(X)
        if self.family == "bernoulli":
            return self.classes_[(mean > 0.5).astype(int)]
        return (mean, std) if return_std else mean

    @available_if(lambda self: self.family == "bernoulli")
    def predict_proba(self, X: Any) -> np.ndarray:
        """Give the posterior predictive probability of each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, 2)
        """
        mean = self._moments(X)[0]
        return np.column_stack([1 - mean, mean])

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
        return (accuracy_score if self.family == "bernoulli" else r2_score)(y, self.predict(X))

    @property
    def idata_(self) -> Any:
        """The posterior draws."""
        return self._model.to_tree(self._fit)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        if self.family == "bernoulli":
            tags.estimator_type = "classifier"
            tags.classifier_tags = ClassifierTags(multi_class=False)
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags

    def _moments(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        check_is_fitted(self, "coef_")
        return self._model.moments(self._fit, validate_data(self, X, reset=False, dtype=float))

    def _check_response(self, y: np.ndarray) -> None:
        if self.family not in FAMILIES:
            raise InputError(f"family must be one of {FAMILIES}, not {self.family!r}.")
        if not (isinstance(self.prior_scale, Real) and 0 < float(self.prior_scale) < np.inf):
            raise InputError(f"prior_scale must be a positive number, not {self.prior_scale!r}.")
        if self.family == "bernoulli":
            check_classification_targets(y)
            if (n_classes := len(np.unique(y))) != 2:
                raise InputError(
                    f"Only binary classification is supported. y has {n_classes} class(es)."
                )
        elif self.family in ("poisson", "negative_binomial") and ((y < 0) | (y % 1 != 0)).any():
            raise InputError(f"the {self.family} family needs counts, but y has other values.")

    def _build(self, X: np.ndarray, y: np.ndarray, training: np.ndarray) -> Any:
        from bayescv.models.pymc.glm import GLM

        self._check_response(y[training])
        if self.family == "bernoulli":
            self.classes_ = np.unique(y[training])
        settings = sampler_settings(self.sampler)
        return GLM(self.family, X, self._encode(y), training, self.prior_scale, settings)

    def _encode(self, y: np.ndarray) -> np.ndarray:
        return (y == self.classes_[1] if self.family == "bernoulli" else y).astype(float)

    def _aligned(self, model: BayesianModel, data: Dataset) -> BayesianModel:
        if self.family == "bernoulli" and data.class_targets is not None:
            targets = data.class_targets[data.class_codes(self.classes_)]
            model.response = replace(model.response, class_targets=targets)
        return model

    def _model_for(self, X: Any, data: Dataset) -> BayesianModel:
        """Give the model over all observations, with priors scaled on those in use."""
        X = validate_data(self, X, dtype=float)
        return self._aligned(self._build(X, data.y, data.rows), data)

    def _held_out(self, X: Any, data: Dataset, rows: np.ndarray, news: Scored) -> Sampled:
        """Append held-out rows with weight 0, so that their densities can be repaired."""
        X = validate_data(self, X, reset=False, dtype=float)
        model = self._aligned(self._model.extended(X, self._encode(data.y[rows])), data)
        weights = np.r_[np.ones(len(self._model.y)), np.zeros(len(rows))]
        return Sampled(model, self._fit, weights, np.flatnonzero(weights == 0), news)
