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

from bayescv.data.dataset import Dataset, HoldOut
from bayescv.data.inputs import densified
from bayescv.data.weights import weighted_rows
from bayescv.errors import ConvergenceWarning, InputError
from bayescv.estimators.sampled import SampledEstimator
from bayescv.models.bayesian.chains import Weighting
from bayescv.models.bayesian.posterior import Posterior
from bayescv.models.bayesian.sampling import sampler_settings
from bayescv.models.protocol import Diagnostics

FAMILIES = ("normal", "student_t", "bernoulli", "poisson", "negative_binomial")


class BayesianGLM(SampledEstimator, BaseEstimator):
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Sample the posterior.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            Sampling weights. Rows of weight 0 are left out, and the other weights are scaled to
            average 1.

        Returns
        -------
        self
        """
        X, y = validate_data(self, densified(X), y, dtype=float, ensure_min_samples=2)
        rows, weights = weighted_rows(sample_weight, len(y))
        X, y, weights = X[rows], y[rows], np.ones(len(rows)) if weights is None else weights
        self._check_response(y)
        if self.family == "bernoulli":
            self.classes_ = np.unique(y)
        self._model = self._build(X, self._encode(y), weights)
        weighting = Weighting(weights, np.ones(len(y)))
        self._chains = self._model.draw(weighting, int(self.random_state or 0))
        if self._chains.problem:
            message = f"{self!r} sampled poorly: {self._chains.problem}. Take more draws."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        intercept, coef = self._model.coefficients(self._chains)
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
        score = accuracy_score if self.family == "bernoulli" else r2_score
        return score(y, self.predict(X), sample_weight=sample_weight)

    @property
    def idata_(self) -> Any:
        """The posterior draws."""
        return self._model.to_tree(self._chains)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.input_tags.sparse = True
        if self.family == "bernoulli":
            tags.estimator_type = "classifier"
            tags.classifier_tags = ClassifierTags(multi_class=False)
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags

    def _moments(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        check_is_fitted(self, "coef_")
        X = validate_data(self, densified(X), reset=False, dtype=float)
        return self._model.predictive_moments(self._chains, X)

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

    def _build(self, X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Any:
        from bayescv.models.pymc.glm import GLM

        return GLM(self.family, X, y, weights, self.prior_scale, sampler_settings(self.sampler))

    def _encode(self, y: np.ndarray) -> np.ndarray:
        return (y == self.classes_[1] if self.family == "bernoulli" else y).astype(float)

    def _diagnostics(self) -> Diagnostics:
        return replace(self._chains.diagnostics, n_parameters=self._chains.draws.shape[-1])

    def _posterior(self, X: Any, data: Dataset, hold_out: HoldOut) -> Posterior:
        model, classes = self._model, None
        training, rows = np.ones(len(model.y)), np.arange(len(model.y))
        if hold_out.train is not hold_out.test:
            X = np.vstack([model.X, validate_data(self, densified(X), reset=False, dtype=float)])
            weights = np.r_[model.weights_of(training), np.ones(len(hold_out.test))]
            model = self._build(X, np.r_[model.y, self._encode(data.y[hold_out.test])], weights)
            training = np.r_[training, np.zeros(len(hold_out.test))]
            rows = np.flatnonzero(training == 0)
        if self.family == "bernoulli" and data.kind.targets is not None:
            classes = data.kind.targets[data.kind.codes_of(self.classes_)]
        return model.bearing_on(self._chains, training, rows, classes)
