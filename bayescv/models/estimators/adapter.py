"""Any scikit-learn estimator, pipeline or search as a learner."""

from collections import Counter, defaultdict
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV, ParameterGrid

from bayescv.data.dataset import Dataset, Fold
from bayescv.data.inputs import snapshot, take_rows
from bayescv.errors import while_fitting
from bayescv.models.bayesian.sampling import sampler_settings
from bayescv.models.estimators import shortcuts
from bayescv.models.estimators.forecasts import checked, forecast, has_density
from bayescv.models.estimators.glm import BayesianGLM
from bayescv.models.estimators.grouping import fit_predictor, fit_whole, respect_groups
from bayescv.models.estimators.limits import check_training_set
from bayescv.models.estimators.paths import find_path
from bayescv.models.estimators.pipelines import (
    as_matrix,
    blind_features,
    descendants,
    fit_transform,
    seeded_clone,
    steps_of,
)
from bayescv.models.options import Context
from bayescv.models.protocol import BayesianModel, Learner, Sampled, Scored
from bayescv.running.fingerprint import fingerprint
from bayescv.stats.heldout import Columns


class EstimatorModel(Learner):
    """Cloned and fitted afresh on each training set."""

    def __init__(self, estimator: Any, context: Context) -> None:
        self.estimator = seeded_clone(estimator, context.seed)
        for part in descendants(self.estimator):
            if isinstance(part, BayesianGLM):
                self.sampler = part.sampler = sampler_settings(context.sampler, part.sampler)
        self.is_classifier = is_classifier(self.estimator)
        self.steps = steps_of(self.estimator)
        self.path = find_path(self.steps)
        # The key at position i stands for the first i steps.
        self.prefix_keys = [""]
        for step in self.steps[:-1]:
            self.prefix_keys.append(fingerprint([self.prefix_keys[-1], step]))
        self.path_key = self.path and (
            self.prefix_keys[-self.path.n_steps],
            self.path.solve.__name__,
            self.path.setting,
        )
        shares_prefix = len(self.steps) > (self.path.n_steps if self.path else 1)
        self.bundle = self.prefix_keys[1] if shares_prefix else self.path_key

    @cached_property
    def fingerprint(self) -> str:
        """Everything that the estimator's results depend on."""
        return fingerprint(self.estimator)

    @property
    def has_density(self) -> bool:
        """Whether the estimator gives a predictive distribution."""
        return has_density(self.estimator)

    @classmethod
    def predict_together(
        cls, models: dict[str, Any], where: str, data: Dataset, fold: Fold, wanted: frozenset[str]
    ) -> dict[str, Scored | Sampled]:
        """Fit shared steps once, and whole paths at once."""
        split = _Split(data, fold, models)
        results: dict[str, Scored | Sampled] = {}
        paths = defaultdict(list)
        for label, model in models.items():
            paths[model.path_key].append(label)
        for key, labels in paths.items():
            if key is not None and len(labels) > 1 and data.y.ndim == 1:
                with while_fitting(labels[0], where):
                    predictions = split.along_path([models[label] for label in labels])
                for label, prediction in zip(labels, predictions, strict=False):
                    results[label] = Scored({"prediction": prediction})
        for label, model in models.items():
            if label not in results:
                with while_fitting(label, where):
                    X_train, X_test = split.features(model, len(model.steps) - 1)
                    fitted = fit_predictor(clone(model.steps[-1]), X_train, split.y, split.groups)
                    results[label] = forecast(fitted, X_test, data, fold.test, wanted)
        return results

    def fit_all(self, data: Dataset) -> Any:
        """Give the estimator fitted to all rows in use."""
        groups = None if data.groups is None else data.groups[data.rows]
        X = take_rows(data.X, data.rows)
        return fit_whole(clone(self.estimator), X, data.y[data.rows], groups)

    def training_prediction(self, fitted: Any, data: Dataset) -> np.ndarray:
        """Predict the rows that `fitted` was trained on."""
        scored = forecast(fitted, take_rows(data.X, data.rows), data, data.rows, frozenset())
        assert isinstance(scored, Scored)
        return scored.columns["prediction"]

    def check(self, data: Dataset, fold: Fold) -> None:
        """Refuse what this fold cannot support."""
        check_training_set(self.estimator, data, data.training_rows(fold))

    def cost(self, data: Dataset) -> int:
        """Count a grid search's inner fits too."""
        last = self.steps[-1]
        if not isinstance(last, GridSearchCV):
            return 1
        k = last.cv if isinstance(last.cv, int) else getattr(last.cv, "n_splits", 5)
        return 1 + k * len(ParameterGrid(last.param_grid))

    def closed_form_loo(
        self, data: Dataset, wanted: frozenset[str]
    ) -> tuple[Columns, np.ndarray] | None:
        """Give leave-one-out values for least squares, ridge and `BayesianLinear`."""
        return shortcuts.leave_one_out(self.steps, data, wanted)

    def closed_form_waic(self, data: Dataset) -> Columns | None:
        """Give the WAIC of `BayesianLinear`."""
        return shortcuts.waic(self.steps, data)

    def as_bayesian(self, data: Dataset) -> BayesianModel | None:
        """Give a `BayesianGLM`'s model, unless an earlier step learns from y."""
        *transformers, last = self.steps
        if not isinstance(last, BayesianGLM):
            return None
        X = blind_features(transformers, take_rows(data.X, data.rows), data.y[data.rows], data.X)
        return None if X is None else clone(last)._model_for(X, data)


class _Split:
    """One fold's rows, and their features after each prefix of steps that models share."""

    def __init__(self, data: Dataset, fold: Fold, models: dict[str, EstimatorModel]) -> None:
        train = data.training_rows(fold)
        self.y = data.y[train]
        self.groups = None if data.groups is None else data.groups[train]
        self._users = Counter(key for model in models.values() for key in model.prefix_keys)
        self._shared = {"": (take_rows(data.X, train), take_rows(data.X, fold.test))}

    def features(self, model: EstimatorModel, n_steps: int) -> tuple[Any, Any]:
        """Give the training and test features after a model's first steps."""
        key = model.prefix_keys[n_steps]
        if key in self._shared:
            X_train, X_test = self._shared[key]
        else:
            X_train, X_test = self.features(model, n_steps - 1)
            step = clone(model.steps[n_steps - 1])
            respect_groups(step, self.y, self.groups)
            X_train, X_test = fit_transform(step, X_train, self.y), step.transform(X_test)
        if self._users[key] == 1:
            return X_train, X_test
        self._shared[key] = X_train, X_test
        return snapshot(X_train), snapshot(X_test)

    def along_path(self, models: list[EstimatorModel]) -> list[np.ndarray]:
        """Predict for every point of a path; give nothing if they need separate fits."""
        paths = [model.path for model in models if model.path]
        features = self.features(models[0], len(models[0].steps) - paths[0].n_steps)
        X_train, X_test = map(as_matrix, features)
        if X_train is None or X_test is None:
            return []
        values = [path.value for path in paths]
        found = paths[0].solve(X_train, self.y.astype(float), X_test, values, paths[0].setting)
        return [] if found is None else [checked(prediction, 1) for prediction in found]
