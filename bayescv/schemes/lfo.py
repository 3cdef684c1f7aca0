"""Leave-future-out cross-validation (Bürkner, Gabry and Vehtari 2020)."""

from dataclasses import KW_ONLY, dataclass
from numbers import Integral

import numpy as np

from bayescv.data.dataset import Dataset, HoldOut
from bayescv.errors import InputError
from bayescv.findings import counted
from bayescv.results.outcome import Design
from bayescv.schemes.base import Plan, RepairPolicy, Scheme, layout_of
from bayescv.schemes.splits import check_fold_count
from bayescv.schemes.time_order import check_time_order, share_a_time


@dataclass(frozen=True)
class LFO(Scheme):
    """Forecast from every origin, training on the rows before it. Rows must be in time order.

    A PyMC or Bambi model is fitted at the first origin, carried forward by PSIS, and moved or
    refitted whenever Pareto k grows too high. Estimators are fitted at every origin. With
    ``groups``, each group is one time, such as a day of a panel, and all four counts are of times.

    Parameters
    ----------
    min_train : int
        The rows before the first origin, which are never scored.
    horizon : int, default 1
        The rows in each forecast. Its ELPD is their joint density and its squared error their
        mean, both recorded at its first row. `Result.by_horizon` gives the error at each.
    step : int, default 1
        The rows from one origin to the next.
    window : int, optional
        Train on only the last so many rows. A lag in one of them may still read an earlier row.
    k_threshold : float, optional
        Refit exactly when Pareto k is higher. By default noisy origins are refitted as well.
    """

    min_train: int
    horizon: int = 1
    step: int = 1
    window: int | None = None
    _: KW_ONLY
    k_threshold: float | None = None

    def __post_init__(self) -> None:
        RepairPolicy(k_threshold=self.k_threshold)
        counts = {"min_train": self.min_train, "horizon": self.horizon, "step": self.step}
        counts |= {} if self.window is None else {"window": self.window}
        for name, count in counts.items():
            if not (isinstance(count, Integral) and count >= 1):
                raise InputError(f"LFO's {name} must be a positive integer, not {count!r}.")

    def plan(self, data: Dataset, seed: int) -> Plan:
        """Lay out the origins."""
        bounds, horizon = _time_bounds(data), self.horizon
        origins = range(self.min_train, len(bounds) - horizon, self.step)
        if not origins:
            raise InputError(
                f"LFO needs {self.min_train} + {horizon} {data.unit}s for its first forecast, "
                f"but there are {len(bounds) - 1}. Lower min_train or horizon."
            )
        check_fold_count(len(origins))
        cuts = bounds[origins]
        if data.groups is None and share_a_time(data, data.rows[cuts - 1], data.rows[cuts]).any():
            raise InputError(
                "Several rows share a time, so LFO would train on some and forecast the others. "
                "Pass their times as groups=, to forecast them together. If they do follow each "
                "other, index them by a finer time."
            )
        rows, window, hold_outs = data.rows, self.window or len(bounds), []
        trials = np.zeros_like(data.trials)
        for origin in origins:
            start, now, end = bounds[[max(0, origin - window), origin, origin + horizon]]
            hold_outs.append(HoldOut(rows[now:end], rows[start:now], joint=horizon > 1))
            first = rows[now : bounds[origin + 1]]
            trials[first] = data.trials[first]
        sizes = [len(one.train) for one in hold_outs if one.train is not None]
        unit = "row" if data.groups is None else "group"
        description = f"leave-future-out cross-validation from {len(origins)} origins"
        if self.step > 1:
            description += f", {self.step} {unit}s apart"
        if self.window is not None:
            description += f", with a window of {counted(self.window, unit)}"
        design = Design(
            description=description,
            task=f"the next {horizon} {unit}s, jointly" if horizon > 1 else f"the next {unit}",
            trials=trials,
            train_sizes=(min(sizes), max(sizes)),
            n_folds=len(origins),
            clusters=data.groups,
            overlap=(horizon - 1) // self.step,
            joint=horizon > 1,
            layout=layout_of(data, hold_outs),
            grows=True,
            looks_ahead=False,
            horizon=horizon,
            window=self.window,
            weights_ahead=_weights_ahead(data, bounds, origins, horizon),
        )
        hardest = [hold_outs[number] for number in sorted({0, int(np.argmin(sizes))})]
        policy = RepairPolicy(k_threshold=self.k_threshold)
        return Plan("lfo", data, hold_outs, design, hardest, policy)


def _weights_ahead(
    data: Dataset, bounds: np.ndarray, origins: range, horizon: int
) -> np.ndarray | None:
    if horizon == 1:
        return None
    trials = data.trials[data.rows]
    sizes = np.add.reduceat(trials, bounds[:-1])
    masses = np.add.reduceat(data.weighted(trials, data.rows), bounds[:-1])
    if data.weights is None and not np.ptp(sizes):
        return None
    weights = np.zeros((len(data.trials), horizon))
    for origin in origins:
        first = data.rows[bounds[origin] : bounds[origin + 1]]
        weights[first] = masses[origin : origin + horizon] / sizes[origin]
    return weights


def _time_bounds(data: Dataset) -> np.ndarray:
    """Give where each time starts among the rows in use, and where the last one ends."""
    check_time_order(data, "LFO", groups_are_times=True)
    if data.groups is None:
        if data.by_trial:
            raise InputError(
                "LFO forecasts whole rows. Use unit='row', or pass each row's time as groups."
            )
        return np.arange(len(data.rows) + 1)
    bounds = np.r_[0, np.flatnonzero(np.diff(data.groups[data.rows])) + 1, len(data.rows)]
    if len(bounds) - 1 != data.n_units:
        raise InputError(
            "With groups, LFO takes each group as one time. Their rows must be together and in "
            "time order, so sort the rows by time."
        )
    return bounds
