"""Any scikit-learn estimator, pipeline or search as a model."""

from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property
from itertools import takewhile
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV, ParameterGrid

from bayescv.data.dataset import Dataset, HoldOut
from bayescv.data.inputs import numeric_head, take_rows
from bayescv.data.lags import lag_among
from bayescv.data.weights import outside_test, scaled_weights
from bayescv.estimators.linear import BayesianLinear
from bayescv.estimators.noise import WithNoise
from bayescv.estimators.sampled import SampledEstimator, Sampling
from bayescv.findings import Finding
from bayescv.models.bayesian.posterior import Posterior
from bayescv.models.bayesian.sampling import allows_shortcuts, sampler_settings
from bayescv.models.bayesian.wrappers.transformed import EXPLODES
from bayescv.models.composite.grouping import check_copies_stay_together, fit_whole
from bayescv.models.composite.predictor import Core, innermost, possible_cores
from bayescv.models.composite.walk import steps_of, walk
from bayescv.models.composite.weighting import check_takes_weights
from bayescv.models.estimators import closed_form
from bayescv.models.estimators.labels import ignores_labels
from bayescv.models.estimators.mean_draws import check_has_draws, estimator_means
from bayescv.models.estimators.pipelines import (
    RESCALERS,
    changes_features,
    columns_read,
    has_own_level,
    learn_nothing,
    suits_waic,
)
from bayescv.models.estimators.predictions import Fitted, estimator_rows, forecast, posterior_of
from bayescv.models.estimators.predictives import has_density, kind_of, lost_in_transform
from bayescv.models.estimators.refusals import check_training_set
from bayescv.models.estimators.seeding import seeded_clone
from bayescv.models.estimators.sharing import Recipe, fit_recipes
from bayescv.models.means import Means, Setting
from bayescv.models.new_rows import NewRows
from bayescv.models.options import Context
from bayescv.models.protocol import (
    ClosedForm,
    Fit,
    Intervening,
    Model,
    Predicting,
    Reweighting,
    SharedFits,
)
from bayescv.models.traits import Traits
from bayescv.results.outcome import Design
from bayescv.running.caching.fingerprint import fingerprint
from bayescv.stats.draws import Need
from bayescv.stats.pointwise import Pointwise

# From this size on, an estimator spends its time in NumPy, outside the GIL.
THREADED_SIZE = 500_000


class EstimatorModel(Model, Reweighting, Intervening, Predicting, ClosedForm, SharedFits):
    """Cloned and fitted afresh on each training set."""

    takes_weights = True

    def __init__(self, estimator: Any, context: Context) -> None:
        self.estimator, self.seed = seeded_clone(estimator, context.seed), context.seed
        check_copies_stay_together(self.estimator)
        sampler = None
        for part in (found.estimator for found in walk(self.estimator)):
            if isinstance(part, WithNoise):
                part._check_parameters()
            if isinstance(part, Sampling):
                sampler = part.sampler = sampler_settings(context.sampler, part.sampler)
        self.is_classifier = is_classifier(self.estimator)
        self.has_density = has_density(self.estimator)
        core = innermost(self.estimator)
        reason = lost_in_transform(core)
        explodes = core.transformers and all(map(_explodes, possible_cores(self.estimator)))
        self.traits = Traits(
            sampler=sampler,
            can_move=allows_shortcuts(sampler),
            findings=(Finding("no_density", None, reason),) if reason else (),
            no_mean=EXPLODES if explodes else None,
            ignores_labels=ignores_labels(self.estimator),
        )
        self.steps, self._is_preprocessed = steps_of(self.estimator), context.is_preprocessed
        if (weights := scaled_weights(context.sample_weight)) is not None:
            check_takes_weights(self.steps[-1])
            weights = weights[outside_test(context.test, np.arange(len(weights)))]
        is_weighted = weights is not None and weights.any() and scaled_weights(weights) is not None
        self.has_formula = not is_weighted and closed_form.has_formula(self.steps)
        is_conjugate = self.has_formula and type(self.steps[-1]) is BayesianLinear
        # WAIC cannot charge for a penalty that is learned outside the posterior.
        is_conjugate = is_conjugate and not self.steps[-1]._is_tuned
        self.has_waic = is_conjugate and suits_waic(self.steps[:-1])
        self.recipe = Recipe(self.steps)
        self.bundle = self.recipe.bundle

    @cached_property
    def fingerprint(self) -> str:
        """Everything that the estimator's results depend on."""
        return fingerprint(self.estimator)

    def measures(self) -> set[bool | None]:
        """Say, for each kind of ELPD that a fit may give, whether it is of probabilities."""
        if self.is_classifier:
            return {True}
        return {kind.is_mass for kind in map(kind_of, possible_cores(self.estimator)) if kind}

    def fit(self, training: Dataset, seed: int) -> Fit:
        """Fit a clone, which was seeded when the model was read."""
        X, y = take_rows(training.X, training.rows), training.y[training.rows]
        groups, weights = training.groups_in_use, training.weights_in_use
        return Fitted(fit_whole(clone(self.estimator), X, y, groups, weights), y).as_fit()

    @classmethod
    def fit_together(
        cls, models: Mapping[str, Any], where: str, data: Dataset, hold_out: HoldOut
    ) -> Iterator[tuple[str, Fit]]:
        """Fit shared steps once, and whole paths at once."""
        return fit_recipes({label: m.recipe for label, m in models.items()}, where, data, hold_out)

    def predict(self, fit: Fit, data: Dataset, hold_out: HoldOut, needs: Need) -> Pointwise:
        """Predict, with a density if the estimator has one."""
        if self.is_sampled and innermost(fit.state.estimator).transformers:
            posterior = self.posterior(fit, data, hold_out)
            if posterior is not None:
                return posterior.unseen(data.test_trials(hold_out), needs, hold_out.joint)
        return forecast(fit.state, data, hold_out, needs)

    def new_rows(self, fit: Fit, data: Dataset, X: Any) -> NewRows:
        """Predict, with a distribution if the estimator has one."""
        return estimator_rows(fit.state, data, X)

    def export(self, fit: Fit) -> Any:
        """Give the fitted estimator."""
        return fit.state.estimator

    def posterior(self, fit: Fit, data: Dataset, hold_out: HoldOut) -> Posterior | None:
        """Give the draws of the estimator that predicts, if it has any."""
        return posterior_of(fit.state, data, hold_out)

    def can_reweight(self, data: Dataset, design: Design) -> bool:
        """Tell whether the steps ahead of a sampled estimator leave all learning to it."""
        *transformers, last = self.steps
        if not isinstance(last, SampledEstimator):
            return False
        if design.in_sample:
            return suits_waic(transformers)
        while transformers and _only_rescales(transformers[-1]):
            transformers.pop()
        if design.leaves_one_out:
            return not changes_features(transformers, data).any()
        # Each fold scales its own weights. The fit of an origin knows nothing of the later rows.
        return data.weights is None and not design.grows and learn_nothing(transformers)

    def check_column(self, name: Hashable, data: Dataset) -> None:
        """Refuse a point estimator too."""
        check_has_draws(self.estimator)
        super().check_column(name, data)

    def means(self, fit: Fit, data: Dataset, setting: Setting | None) -> Means:
        """Give the means of the estimator that predicts."""
        return estimator_means(fit.state, data.X, data.y, self.seed)

    def leave_one_out(self, data: Dataset, needs: Need) -> tuple[Pointwise, np.ndarray] | None:
        """Give leave-one-out values for least squares, ridge and `BayesianLinear`."""
        return closed_form.leave_one_out(self.steps, data, needs) if self.has_formula else None

    def waic(self, data: Dataset) -> Pointwise | None:
        """Give the WAIC of `BayesianLinear`."""
        return closed_form.waic(self.steps, data) if self.has_waic else None

    def check(self, training: Dataset, data: Dataset) -> None:
        """Refuse what this training set cannot support."""
        check_training_set(self.estimator, data, training.rows)

    def response_lag(self, data: Dataset) -> int | None:
        """Search again, if it reads only some of the columns."""
        if data.lag is None or self._is_preprocessed:
            return data.lag
        parts = columns_read(self.estimator, data.X)
        lags = (data.lag if part is data.X else lag_among(part, data) for part in parts)
        return min(filter(None, lags), default=None)

    def features(self, data: Dataset) -> np.ndarray:
        """Give the numbers in the columns that it reads."""
        n = len(data.trials)
        parts = [data.X] if self._is_preprocessed else columns_read(self.estimator, data.X)
        return np.hstack([np.empty((n, 0)), *(numeric_head(part, n) for part in parts)])

    def unseen_levels(self, data: Dataset, units: np.ndarray) -> np.ndarray:
        """Go by the encoders in a pipeline, as far as they can be fitted without y."""
        ahead = list(takewhile(lambda step: suits_waic([step]), self.steps[:-1]))
        return has_own_level(ahead, data.X, units) & (units >= 0)

    def cost(self, data: Dataset) -> int | None:
        """Count a grid search's inner fits too."""
        last = self.steps[-1]
        is_search = isinstance(last, GridSearchCV)
        predictor = steps_of(last.estimator)[-1] if is_search else last
        if self.is_sampled and not isinstance(predictor, SampledEstimator):
            return None
        if not is_search:
            return 1
        k = last.cv if isinstance(last.cv, int) else getattr(last.cv, "n_splits", 5)
        k = len(last.cv) if isinstance(last.cv, list) else k
        return 1 + k * len(ParameterGrid(last.param_grid))

    def uses_threads(self, data: Dataset) -> bool:
        """Say yes for sampling, and for large data."""
        return self.traits.sampler is not None or np.prod(data.X.shape) >= THREADED_SIZE


def _explodes(core: Core) -> bool:
    kind = kind_of(core)
    return kind is not None and kind.has_power_tails and core.is_exponential


def _only_rescales(step: Any) -> bool:
    """Tell whether a sampled estimator undoes a step, as it standardises its features."""
    return type(step) in RESCALERS and not getattr(step, "clip", False)
