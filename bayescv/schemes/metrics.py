"""Scores beside ELPD and MSE, one value for each observation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayescv.data.dataset import Dataset
from bayescv.errors import InputError
from bayescv.stats.heldout import Columns

BUILT_IN = ("mae", "r2", "q2", "error_rate", "crps", "brier", "log_score")
# Names whose columns the table already has.
RESERVED = (
    "elpd",
    "mse",
    "rmse",
    "p_eff",
    "train_mse",
    "model",
    "cv",
    "obs",
    "prediction",
    "source",
)

Loss = Callable[[np.ndarray, np.ndarray], Any]


def has_indicators(data: Dataset) -> bool:
    """Tell whether the target has one column for each class."""
    return data.classes is not None and data.target.shape[1] > 1


def squared_error(data: Dataset, rows: np.ndarray, prediction: np.ndarray) -> np.ndarray:
    """Sum over classes, as the Brier score does, and average over outputs."""
    squares = np.square(prediction - data.target[rows]).sum(axis=1)
    return squares if has_indicators(data) else squares / data.target.shape[1]


@dataclass(frozen=True)
class Metrics:
    """The further metrics of a comparison; a built-in one has None for its loss."""

    losses: Mapping[str, Loss | None]

    @classmethod
    def parse(cls, metrics: Any) -> "Metrics":
        """Read a name, a mapping of names to losses, or a list of either."""
        listed = [metrics] if isinstance(metrics, str | Mapping) or callable(metrics) else metrics
        losses: dict[str, Loss | None] = {}
        for item in listed or ():
            if isinstance(item, Mapping):
                for name, loss in item.items():
                    taken = name in RESERVED + BUILT_IN or str(name).startswith(("elpd_", "n_"))
                    if taken or str(name).endswith(("_se", "_diff", "_sd", "_mean")):
                        raise InputError(f"The table has a use for the name {name!r}. Rename it.")
                    if not callable(loss):
                        raise InputError(f"Metric {name!r} must be a function of (y, prediction).")
                    losses[str(name)] = loss
            elif item in BUILT_IN:
                losses[item] = None
            elif item not in ("elpd", "mse", "rmse"):
                raise InputError(
                    f"Unknown metric {item!r}. Choose from {', '.join(BUILT_IN)}, or pass "
                    "{name: loss}."
                )
        return cls(losses)

    @property
    def wanted(self) -> frozenset[str]:
        """What the models must supply for these metrics."""
        needs = {
            "crps": {"crps", "log_lik"},
            "log_score": {"log_lik"},
            "error_rate": {"error_rate"},
        }
        return frozenset().union(*(needs.get(name, ()) for name in self.losses))

    def check(self, data: Dataset) -> None:
        """Refuse metrics that do not suit the response, and losses of the wrong shape."""
        if self.losses.keys() & {"error_rate", "brier"} and not (
            has_indicators(data) or (data.target.shape[1] == 1 and len(np.unique(data.target)) <= 2)
        ):
            raise InputError(
                "error_rate and brier need a response with two values, or models that all "
                "predict classes. Leave them out."
            )
        if "crps" in self.losses and data.target.shape[1] > 1:
            raise InputError("crps needs one number a row. Use brier or log_score for classes.")
        if not np.isnan(data.target).any():
            typical = np.tile(data.target.mean(axis=0), (len(data.rows), 1))
            self.of_predictions(data, data.rows, {"prediction": typical})

    def of_predictions(self, data: Dataset, rows: np.ndarray, scores: Columns) -> Columns:
        """Compute the losses of one prediction for each of `rows`."""
        losses: Columns = {}
        prediction, target = scores.get("prediction"), data.target[rows]
        if prediction is not None:
            losses["squared_error"] = squared_error(data, rows, prediction)
        for name, loss in self.losses.items():
            values = scores.get("elpd" if name == "log_score" else name)
            if prediction is not None and loss is not None:
                values = _user_loss(name, loss, data, rows, prediction)
            elif prediction is not None and name == "mae":
                values = np.abs(prediction - target).mean(axis=1)
            elif name == "brier":
                values = losses.get("squared_error")
            elif prediction is not None and name == "error_rate":
                wrong = _misclassified(data, rows, prediction)
                values = wrong if values is None else np.where(np.isnan(values), wrong, values)
            elif prediction is not None and name == "crps" and "elpd" in scores:
                # For two classes the CRPS is the Brier score.
                binary = data.classes is not None and np.isin(data.target, (0, 1)).all()
                values = losses["squared_error"] if binary and values is None else values
            if values is not None:
                losses[f"metric:{name}"] = values
        return losses

    def of_totals(self, data: Dataset, counts: np.ndarray, squared: np.ndarray) -> Columns:
        """Give values whose mean is the pooled R², and whose spread gives its standard error."""
        names = self.losses.keys() & {"r2", "q2"}
        if not names:
            return {}
        tested = counts > 0
        centre = np.average(data.target[tested], axis=0, weights=counts[tested])
        spread = squared_error(data, np.arange(len(counts)), centre)
        variance = np.average(spread[tested], weights=counts[tested])
        with np.errstate(all="ignore"):
            ratio = np.average(squared[tested], weights=counts[tested]) / variance
            values = 1 - ratio - (squared - ratio * spread) / variance
        return {f"metric:{name}": values for name in names}


def _misclassified(data: Dataset, rows: np.ndarray, prediction: np.ndarray) -> np.ndarray:
    target = data.target[rows]
    if has_indicators(data):
        wrong = prediction.argmax(axis=1) != target.argmax(axis=1)
    else:
        values = data.target if data.class_targets is None else data.class_targets
        middle = (values.min() + values.max()) / 2
        wrong = (prediction[:, 0] > middle) != (target[:, 0] > middle)
    return np.where(np.isnan(prediction).any(axis=1), np.nan, wrong)


def _user_loss(
    name: str, loss: Loss, data: Dataset, rows: np.ndarray, prediction: np.ndarray
) -> np.ndarray:
    y = data.target[rows].argmax(axis=1) if has_indicators(data) else data.target[rows]
    if prediction.shape[1] == 1:
        y, prediction = y[:, 0], prediction[:, 0]
    values = np.asarray(loss(y, prediction.copy()), dtype=float)
    if values.shape != (len(rows),):
        raise InputError(
            f"Metric {name!r} gave shape {values.shape} for {len(rows)} rows. It must give one "
            "loss for each row, not their average."
        )
    return values
