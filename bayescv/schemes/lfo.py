"""Leave-future-out cross-validation (Bürkner, Gabry and Vehtari 2020)."""

from dataclasses import KW_ONLY, dataclass
from numbers import Integral

import numpy as np

from bayescv.data.dataset import Dataset, HoldOut
from bayescv.errors import InputError
from bayescv.results.outcome import Design
from bayescv.schemes.base import Plan, RepairPolicy, Scheme, layout_of
from bayescv.schemes.splits import check_fold_count
from bayescv.schemes.time_order import check_time_order


@dataclass(frozen=True)
class LFO(Scheme):
    """Forecast from every origin, training on the rows before it. Rows must be in time order.

    A Bayesian model is fitted at the first origin, carried forward by PSIS, and refitted whenever
    Pareto k grows too high. Estimators are fitted at every origin. With ``groups``, a step is one
    group, such as a day of a panel, and the horizon must be 1.

    Parameters
    ----------
    min_train : int
        The steps before the first origin, which are never scored.
    horizon : int, default 1
        The steps in each forecast. Its ELPD is their joint density and its squared error their
        mean, both recorded at its first row.
    k_threshold : float, optional
        Refit exactly when Pareto k is higher. By default noisy origins are refitted as well.
    """

    min_train: int
    horizon: int = 1
    _: KW_ONLY
    k_threshold: float | None = None

    def __post_init__(self) -> None:
        RepairPolicy(k_threshold=self.k_threshold)
        if not all(isinstance(n, Integral) and n >= 1 for n in (self.min_train, self.horizon)):
            raise InputError("LFO's min_train and horizon must be positive integers.")

    def plan(self, data: Dataset, seed: int) -> Plan:
        """Lay out the origins."""
        bounds, horizon = _step_bounds(self, data), self.horizon
        origins = range(self.min_train, len(bounds) - horizon)
        if not origins:
            raise InputError(
                f"LFO needs {self.min_train} + {horizon} {data.unit}s for its first forecast, "
                f"but there are {len(bounds) - 1}. Lower min_train or horizon."
            )
        check_fold_count(len(origins))
        rows, joint = data.rows, horizon > 1
        hold_outs = [
            HoldOut(rows[bounds[t] : bounds[t + horizon]], rows[: bounds[t]], joint=joint)
            for t in origins
        ]
        scored = rows[bounds[origins[0]] : bounds[origins[-1] + 1]]
        trials = np.zeros_like(data.trials)
        trials[scored] = data.trials[scored]
        step = "row" if data.groups is None else "group"
        design = Design(
            description=f"leave-future-out cross-validation from {len(origins)} origins",
            task=f"the next {horizon} rows, jointly" if joint else f"the next {step}",
            trials=trials,
            train_sizes=(int(bounds[origins[0]]), int(bounds[origins[-1]])),
            n_folds=len(origins),
            clusters=data.groups,
            overlap=horizon - 1,
            joint=joint,
            layout=layout_of(data, hold_outs),
            grows=True,
            looks_ahead=False,
        )
        policy = RepairPolicy(k_threshold=self.k_threshold)
        return Plan("lfo", data, hold_outs, design, hold_outs[:1], policy)


def _step_bounds(scheme: LFO, data: Dataset) -> np.ndarray:
    """Give where each step starts among the rows in use, and where the last one ends."""
    check_time_order(data, "LFO", groups_are_times=True)
    is_single = data.groups is None and not data.by_trial
    if is_single and data.times is not None and not np.diff(data.times[data.rows]).all():
        raise InputError(
            "Several rows share a time. Pass their times as groups=, to forecast them together."
        )
    if data.groups is None:
        if data.by_trial:
            raise InputError(
                "LFO forecasts whole rows. Use unit='row', or pass each row's time as groups."
            )
        return np.arange(len(data.rows) + 1)
    bounds = np.r_[0, np.flatnonzero(np.diff(data.groups[data.rows])) + 1, len(data.rows)]
    if len(bounds) - 1 != data.n_units or scheme.horizon > 1:
        raise InputError(
            "With groups, LFO takes each group as one time step. Their rows must be together and "
            "in time order, and the horizon must be 1."
        )
    return bounds
