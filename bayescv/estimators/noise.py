"""A predictive density for a point regressor."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, RegressorMixin, clone, is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted, column_or_1d

from bayescv.data.inputs import read_features, take_rows
from bayescv.data.splitting import call_splitter, check_groups_whole, k_fold
from bayescv.data.weights import read_weights, weighted_rows
from bayescv.errors import InputError
from bayescv.models.composite.grouping import fit_whole
from bayescv.stats.distributions.noise import fit_dispersion, fit_floor, fit_student_t
from bayescv.stats.distributions.predictives import are_counts

COUNT_NOISES = ("poisson", "negative_binomial")
NOISES = ("normal", "student_t", *COUNT_NOISES)


class WithNoise(MetaEstimatorMixin, RegressorMixin, BaseEstimator):
    """A point regressor with a distribution around its predictions.

    The distribution is fitted by maximum likelihood to out-of-fold predictions inside the training
    set, since in-sample residuals would flatter a flexible model.

    Parameters
    ----------
    estimator : regressor
    cv : int, splitter or list of (train, test), default 5
        The folds that give the residuals. An integer is shuffled, and keeps groups whole.
    random_state : int, optional
        Seeds that shuffle. `compare` fills it in from its own seed.
    noise : {"normal", "student_t", "poisson", "negative_binomial"}, default "normal"
        The last two are for counts, and give probabilities where the others give densities.

    Attributes
    ----------
    estimator_ : regressor
        Fitted to the whole training set.
    scale_ : float
        The scale of normal or Student t noise.
    df_ : float
        The Student t's degrees of freedom, at least 2.
    floor_ : float
        For counts, the lowest mean. Predictions under it, such as those of 0 or less, are raised
        to it. It is fitted by the Poisson likelihood.
    alpha_ : float
        The negative binomial's variance is ``mean + mean**2 / alpha_``.
    """

    takes_groups = True

    def __init__(
        self, estimator: Any, cv: Any = 5, random_state: int | None = None, *, noise: str = "normal"
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.random_state = random_state
        self.noise = noise

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Fit the regressor and measure its out-of-fold error.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        groups, sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        X, y = read_features(X), column_or_1d(y, warn=True)
        self._check_response(y)
        # The regressor gets the weights in their own unit, as it would alone.
        kept, weights = weighted_rows(sample_weight, len(y))[0], read_weights(sample_weight)
        weights = None if weights is None else weights[kept]
        groups = None if groups is None else np.asarray(groups)[kept]
        if len(kept) < len(y):
            X, y = take_rows(X, kept), y[kept]

        def fitted(rows: np.ndarray) -> Any:
            among = None if groups is None else groups[rows]
            given = None if weights is None else weights[rows]
            return fit_whole(clone(self.estimator), take_rows(X, rows), y[rows], among, given)

        splitter = self.cv
        if isinstance(splitter, Integral):
            n_units = len(y if groups is None else np.unique(groups))
            k = min(int(splitter), n_units)
            splitter = k_fold(k, False, groups is not None, self.random_state or 0)
        tests, predicted = [], []
        for train, test in call_splitter(check_cv(splitter), X, y, groups):
            if groups is not None:
                check_groups_whole(groups, train, test, "The cv of WithNoise")
            tests.append(test)
            predicted.append(np.ravel(fitted(train).predict(take_rows(X, test))))
        rows = np.concatenate(tests)
        masses = np.ones(len(rows)) if weights is None else weights[rows] / weights.mean()
        self._fit_noise(y[rows].astype(float), np.concatenate(predicted).astype(float), masses)
        self.estimator_ = fitted(np.arange(len(y)))
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Give the regressor's predictions, which for counts are at least `floor_`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        return_std : bool, default False
            Also give the noise's standard deviation.

        Returns
        -------
        mean : ndarray of shape (n_samples,)
        std : ndarray of shape (n_samples,)
            Only with `return_std`.
        """
        check_is_fitted(self)
        mean = np.ravel(self.estimator_.predict(X))
        if self.noise in COUNT_NOISES:
            mean = np.maximum(mean, self.floor_, dtype=float)
        return (mean, self._std(mean)) if return_std else mean

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def _check_parameters(self) -> None:
        if is_classifier(self.estimator):
            raise InputError("WithNoise is for regressors; a classifier has predict_proba.")
        if self.noise not in NOISES:
            raise InputError(f"noise must be one of {NOISES}, not {self.noise!r}.")

    def _check_response(self, y: np.ndarray) -> None:
        self._check_parameters()
        if self.noise in COUNT_NOISES and not are_counts(y):
            raise InputError(
                f"{self.noise} noise needs counts, but y has other values. Use noise='normal' or "
                "'student_t'."
            )

    def _fit_noise(self, y: np.ndarray, predictions: np.ndarray, weights: np.ndarray) -> None:
        if self.noise == "normal":
            self.scale_ = float(np.sqrt(np.average((y - predictions) ** 2, weights=weights)))
        elif self.noise == "student_t":
            self.scale_, self.df_ = fit_student_t(y - predictions, weights)
        else:
            self.floor_ = fit_floor(y, predictions, weights)
            if self.noise == "negative_binomial":
                self.alpha_ = fit_dispersion(y, np.maximum(predictions, self.floor_), weights)

    def _std(self, mean: np.ndarray) -> np.ndarray:
        if self.noise in COUNT_NOISES:
            return np.sqrt(mean if self.noise == "poisson" else mean + mean**2 / self.alpha_)
        if self.noise == "normal":
            return np.full(len(mean), self.scale_)
        std = self.scale_ * np.sqrt(self.df_ / (self.df_ - 2)) if self.df_ > 2 else np.inf
        return np.full(len(mean), std)
