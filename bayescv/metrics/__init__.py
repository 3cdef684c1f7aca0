"""One object for each metric. To add one, list it in `BUILT_IN`."""

from collections.abc import Mapping
from typing import Any

from sklearn.metrics import get_scorer, get_scorer_names

from bayescv.errors import InputError
from bayescv.metrics.base import Metric
from bayescv.metrics.calibrations import RPD, SEP, Bias
from bayescv.metrics.classes import Brier, ErrorRate
from bayescv.metrics.densities import CRPS, ELPD, LogScore
from bayescv.metrics.errors import MAE, MSE, R2, RMSE, UserLoss
from bayescv.metrics.scorers import AUC, Scorer, is_scorer, name_of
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
# Names that a loss of the user's may not take, since results read them in a way of their own.
RESERVED = {"elpd", "mse", "rmse", "error_rate", "log_score"}
# What the table and the pointwise values call their other entries.
TAKEN = {
    *SHOWN,
    "prediction_by_repeat",
    "repeat",
    "train_mse",
    "squared_error",
    "pit",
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
        if isinstance(item, Mapping):
            metrics |= {str(name): _named(str(name), loss) for name, loss in item.items()}
        elif is_scorer(item):
            metrics[name_of(item)] = _named(name_of(item), item)
        elif isinstance(item, str) and item in BUILT_IN:
            metrics[item] = BUILT_IN[item]
        elif isinstance(item, str) and item in get_scorer_names():
            metrics[item] = Scorer(get_scorer(item), takes_codes=True)
        else:
            raise InputError(
                f"Unknown metric {item!r}. Choose from {', '.join(BUILT_IN)}; or pass a "
                "scikit-learn scorer, its name, or {name: loss}."
            )
    return metrics


def _named(name: str, loss: Any) -> Metric:
    like_a_column = name.startswith(("elpd_", "n_")) or name.endswith(
        ("_se", "_diff", "_sd", "_mean")
    )
    if name in TAKEN or name in RESERVED or like_a_column:
        raise InputError(f"The result has a use for the name {name!r}. Rename the metric.")
    if isinstance(loss, Metric):
        return loss
    if is_scorer(loss):
        return Scorer(loss)
    if not callable(loss):
        raise InputError(f"Metric {name!r} must be a function of (y, prediction).")
    return UserLoss(name, loss)
