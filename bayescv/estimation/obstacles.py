"""What keeps a model from being scored under a plan, found before any fit."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from bayescv.data.dataset import Dataset
from bayescv.errors import InputError, about_model
from bayescv.findings import counted
from bayescv.models.protocol import ClosedForm, Model, Reweighting, leaves
from bayescv.schemes.base import Plan
from bayescv.stats.patterns import response_lag

# One fit to move from, and one to check, leave nothing to gain on fewer.
MIN_MOVED_FOLDS = 3

NO_POSTERIOR = (
    "WAIC needs a posterior over all that the model learns, including a tuned penalty or a step "
    "such as PCA. This model gives none, or none under sample_weight. Read its K-fold or LOO row."
)


LOOKS_BACK = (
    "Each of its rows is predicted from the rows before it. Later training rows would read a "
    "held-out y, so a row's term is not its density given them, and only forecasts are scored."
)


def initial_rows(model: Model) -> int | None:
    """Count the rows that only start a series, if the model or any candidate is a recursion."""
    counts = [
        leaf.traits.n_initial
        for _, leaf in leaves({"": model})
        if leaf.traits.n_initial is not None
    ]
    return max(counts, default=None)


def check_default_schemes(models: Mapping[str, Model], data: Dataset) -> None:
    """Refuse a recursion, which none of the default schemes can score."""
    for label, model in models.items():
        if initial_rows(model) is not None:
            raise InputError(
                f"Model {label!r} is a time series, which the default cv cannot score. "
                f"{LOOKS_BACK} Pass cv=LFO(min_train={data.n_units // 2}), or another first origin."
            )


def can_reweight(model: Model, plan: Plan) -> bool:
    """Tell whether one of a model's fits can stand in for the plan's others."""
    return isinstance(model, Reweighting) and model.can_reweight(plan.data, plan.design)


def can_move_folds(model: Model, plan: Plan) -> bool:
    """Tell whether the posteriors of a plan's folds may be reached by moving one fit's draws."""
    design = plan.design
    if not (model.traits.can_move and isinstance(model, Reweighting)):
        return False
    if design.leaves_one_out or design.in_sample or plan.policy.refit == "each":
        return False
    # Origins that a model cannot be carried forward over are folds like any others.
    as_folds = replace(design, grows=False)
    return len(plan.hold_outs) >= MIN_MOVED_FOLDS and model.can_reweight(plan.data, as_folds)


def obstacle(model: Model, plan: Plan) -> str | None:
    """Say why a model has no score under a plan."""
    design = plan.design
    if (n_initial := initial_rows(model)) is not None:
        if design.looks_ahead:
            return LOOKS_BACK + " Use cv=LFO(min_train=...)."
        if design.tested[:n_initial].any():
            return f"Its first {counted(n_initial, 'row')} only start its series. Train on more."
    if design.in_sample:
        if plan.data.groups is not None:
            return "WAIC stands in for leaving out a row, not a group. Read the K-fold or LOO row."
        has_formula = isinstance(model, ClosedForm) and model.has_waic
        return None if has_formula or can_reweight(model, plan) else NO_POSTERIOR
    if not (model.traits.can_refit or design.leaves_one_out):
        return (
            "Stored draws cannot be refitted. Pass Bayes(model, idata), or give Bayes a refit "
            "function."
        )
    return None if model.has_density else sees_inside_forecast(model, plan)


def sees_inside_forecast(model: Model, plan: Plan) -> str | None:
    """Say so if the later rows of a forecast would be predicted from the earlier ones' outcomes."""
    if (horizon := plan.design.horizon) == 1:
        return None
    lags = [lag for _, leaf in leaves({"": model}) if (lag := _lag_in_times(leaf, plan.data))]
    if not lags or min(lags) >= horizon:
        return None
    unit = "row" if plan.data.groups is None else "time"
    return (
        f"It reads y from {counted(min(lags), unit)} earlier, which is not yet known for the "
        f"later rows of a forecast of {horizon}. Its errors would be those of shorter forecasts, "
        "so it has no MSE. Use a shorter horizon or longer lags, or go by ELPD."
    )


def _lag_in_times(model: Model, data: Dataset) -> int | None:
    """Give a model's nearest lag of y. In a panel, it shows in the means at each time too."""
    lag = model.response_lag(data)
    if (times := data.groups_in_use) is None:
        return lag
    lags = [] if lag is None else [max(1, round(lag * data.n_units / len(times)))]
    columns = np.column_stack([data.target[:, 0], model.features(data)])[data.rows]
    means = pd.DataFrame(columns).groupby(times, sort=False).mean().to_numpy()
    return min(filter(None, [*lags, response_lag(means[:, 1:], means[:, 0])]), default=None)


def check_plan(models: Mapping[str, Model], plan: Plan) -> None:
    """Refuse models that the plan's training sets cannot support."""
    data = plan.data
    trainings = [data.training_set(hold_out) for hold_out in plan.hardest]
    for label, model in models.items():
        if plan.design.is_final and not model.traits.can_refit:
            raise InputError(
                f"Model {label!r} is stored draws, which have seen the test rows. "
                "Pass Bayes(model, idata), or leave out test."
            )
        with about_model(label):
            if data.weights is not None and not all(
                m.takes_weights for _, m in leaves({"": model})
            ):
                raise InputError(
                    "it does not say that it takes sample_weight. Let its fit use "
                    "training.weights, and set takes_weights = True."
                )
            for training in trainings:
                model.check(training, data)
            if model.is_classifier:
                _check_strata(plan)


def _check_strata(plan: Plan) -> None:
    k, data = plan.n_strata, plan.data
    if k and data.kind.classes is not None and data.codes is not None:
        sizes = np.bincount(data.codes[data.rows])
        rarest = np.where(sizes > 0, sizes, k).argmin()
        if 0 < sizes[rarest] < k < data.n_units:
            raise InputError(
                f"the class {data.kind.classes[rarest]} has {sizes[rarest]} rows, too rare for "
                f"{k} stratified folds. Use fewer folds or LOO(), or merge the class."
            )
