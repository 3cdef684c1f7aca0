"""A predictive density for a point regressor."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, RegressorMixin, clone, is_classifier
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted, column_or_1d

from bayescv.data.inputs import read_features, take_rows
from bayescv.data.splitting import call_splitter, check_groups_whole, k_fold
from bayescv.errors import InputError
from bayescv.models.estimators.grouping import fit_whole


class WithNoise(MetaEstimatorMixin, RegressorMixin, BaseEstimator):
    """A point regressor with normal noise of one scale around its predictions.

    The scale is the root mean square of out-of-fold residuals inside the training set, since
    in-sample residuals would flatter a flexible model.

    Parameters
    ----------
    estimator : regressor
    cv : int or splitter, default 5
        The folds that give the residuals. An integer is shuffled, and keeps groups whole.
    random_state : int, optional
        Seeds that shuffle. `compare` fills it in from its own seed.

    Attributes
    ----------
    estimator_ : regressor
        Fitted to the whole training set.
    scale_ : float
        The noise's standard deviation.
    """

    takes_groups = True

    def __init__(self, estimator: Any, cv: Any = 5, random_state: int | None = None) -> None:
        self.estimator = estimator
        self.cv = cv
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit the regressor and measure its out-of-fold error.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        groups : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        if is_classifier(self.estimator):
            raise InputError("WithNoise is for regressors; a classifier has predict_proba.")
        X, y = read_features(X), column_or_1d(y, warn=True)
        groups = None if groups is None else np.asarray(groups)

        def fitted(rows: np.ndarray) -> Any:
            among = None if groups is None else groups[rows]
            return fit_whole(clone(self.estimator), take_rows(X, rows), y[rows], among)

        splitter = self.cv
        if isinstance(splitter, Integral):
            n_units = len(y if groups is None else np.unique(groups))
            k = min(int(splitter), n_units)
            splitter = k_fold(k, False, groups is not None, self.random_state or 0)
        residuals = []
        for train, test in call_splitter(splitter, X, y, groups):
            if groups is not None:
                check_groups_whole(groups, train, test, "The cv of WithNoise")
            residuals.append(y[test] - np.ravel(fitted(train).predict(take_rows(X, test))))
        self.scale_ = float(np.sqrt(np.mean(np.concatenate(residuals) ** 2)))
        self.estimator_ = fitted(np.arange(len(y)))
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Give the regressor's predictions.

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
        return (mean, np.full(len(mean), self.scale_)) if return_std else mean

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags
