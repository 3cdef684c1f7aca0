"""One object for each metric. To add one, list it in `BUILT_IN`."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from sklearn.metrics import get_scorer, get_scorer_names

from bayescv.errors import InputError
from bayescv.metrics.base import Metric
from bayescv.metrics.calibrations import RPD, SEP, Bias
from bayescv.metrics.classes import Brier, ErrorRate
from bayescv.metrics.densities import CRPS, ELPD, LogScore
from bayescv.metrics.errors import MAE, MSE, R2, RMSE, UserLoss
from bayescv.metrics.folds import AUC
from bayescv.metrics.scorers import is_scorer, metric_of, name_of
from bayescv.stats.pointwise import SHOWN

BUILT_IN: dict[str, Metric] = {
    "elpd": ELPD(),
    "mse": MSE(),
    "rmse": RMSE(),
    "mae": MAE(),
    "bias": Bias(),
    "sep": SEP(),
    "rpd": RPD(),
    "roc_auc": AUC(),
    "r2": R2(),
    "q2": R2(),
    "error_rate": ErrorRate(),
    "crps": CRPS(),
    "brier": Brier(),
    "log_score": LogScore(),
}
# Names that a loss of the user's may not take, since a result may have these metrics unasked.
RESERVED = {"elpd", "mse", "rmse", "error_rate"}
# What the table and the pointwise values call their other entries.
TAKEN = {
    *SHOWN,
    "prediction_by_repeat",
    "repeat",
    "train_mse",
    "squared_error",
    "pit",
    "interval_low",
    "interval_high",
    "model",
    "cv",
    "obs",
    "output",
}


def read_metrics(given: Any) -> dict[str, Metric]:
    """Read a name, a mapping of names to losses or metrics, or a list of either."""
    listed = [given] if isinstance(given, str | Mapping) or callable(given) else given
    metrics: dict[str, Metric] = {}
    for item in listed or ():
        for name, metric in _read_item(item).items():
            if metrics.setdefault(name, metric) != metric:
                raise InputError(
                    f"Two metrics have the name {name!r}. Name each, as in {{'f2': scorer}}."
                )
    return metrics


def standard_name(metric: Metric) -> str | None:
    """Give the name that `read_metrics` turns into this metric, if there is one."""
    for name, built_in in BUILT_IN.items():
        if type(metric) is type(built_in) and vars(metric) == vars(built_in):
            return name
    for name in get_scorer_names():
        # An array among a scorer's options has no plain equality, and no name stands for it.
        with suppress(ValueError):
            if metric == metric_of(get_scorer(name)):
                return name
    return None


def _read_item(item: Any) -> dict[str, Metric]:
    if isinstance(item, Mapping):
        return {str(name): _named(str(name), loss) for name, loss in item.items()}
    if is_scorer(item):
        return {name_of(item): _named(name_of(item), item)}
    if isinstance(item, str) and item in BUILT_IN:
        return {item: BUILT_IN[item]}
    if isinstance(item, str) and item in get_scorer_names():
        return {item: metric_of(get_scorer(item))}
    raise InputError(
        f"Unknown metric {item!r}. Choose from {', '.join(BUILT_IN)}; or pass a "
        "scikit-learn scorer, its name, or {name: loss}."
    )


def _named(name: str, loss: Any) -> Metric:
    like_a_column = name.startswith(("elpd_", "n_")) or name.endswith(
        ("_se", "_diff", "_sd", "_mean")
    )
    if name in TAKEN or name in RESERVED or like_a_column:
        raise InputError(f"The result has a use for the name {name!r}. Rename the metric.")
    if isinstance(loss, Metric):
        return loss
    if is_scorer(loss):
        return metric_of(loss)
    if isinstance(loss, str):
        return _read_item(loss)[loss]
    if not callable(loss):
        raise InputError(f"Metric {name!r} must be a function of (y, prediction).")
    return UserLoss(name, loss)
