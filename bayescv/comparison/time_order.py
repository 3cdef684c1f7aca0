"""Findings about schemes that train on the future."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from bayescv.findings import Finding, counted, listing
from bayescv.models.protocol import Model, leaves
from bayescv.schemes.base import Plan
from bayescv.schemes.time_order import share_a_time


def leaks_in_time(models: Mapping[str, Model], plans: Sequence[Plan]) -> Iterator[Finding]:
    """Yield what shows that time matters, if any scheme trains on later rows than it tests."""
    yield from _unequal_horizons(models, plans)
    yield from _cuts_through_a_time(plans)
    unordered = [plan for plan in plans if plan.design.looks_ahead]
    if not unordered:
        return
    data = unordered[0].data
    lags = {label: m.response_lag(data) for label, m in leaves(models) if m.own_response()}
    for label, lag in [*lags.items(), (None, data.lag)]:
        if lag is not None:
            message = (
                f"A predictor is made from y itself, {counted(lag, 'row')} earlier. A held-out "
                "value then stays in the training set as a predictor, so LOO, WAIC and shuffled "
                "folds do not measure forecasting. Use cv=LFO(min_train=...)."
            )
            yield Finding("lagged_response", label, message)
    if data.times is not None:
        message = (
            "The rows are indexed by time, but training uses rows later than those tested, which "
            "flatters a forecast. Use LFO(min_train) or TimeSeriesSplit; if time does not matter, "
            "reset the index."
        )
        yield from (Finding("time_order", None, message, cv=plan.label) for plan in unordered)


def _cuts_through_a_time(plans: Sequence[Plan]) -> Iterator[Finding]:
    """Yield for forward splits that train on some rows of a time, and test others."""
    for plan in plans:
        if plan.design.looks_ahead or plan.design.grows or not plan.data.clocks:
            continue
        last = np.array([plan.data.training_set(one).rows.max() for one in plan.hold_outs])
        first = np.array([one.test.min() for one in plan.hold_outs])
        if share_a_time(plan.data, last, first).any():
            message = (
                "Some rows of one time are trained on while others are tested, which flatters a "
                "forecast. Split between times, as LFO does if you pass them as groups=."
            )
            yield Finding("time_order", None, message, cv=plan.label)


def _unequal_horizons(models: Mapping[str, Model], plans: Sequence[Plan]) -> Iterator[Finding]:
    """Yield where some models see the earlier rows of a test set, and others do not."""
    for plan in plans:
        if plan.design.looks_ahead or plan.design.joint:
            continue
        reads_lags = {
            label: model.traits.n_initial is not None or model.response_lag(plan.data) is not None
            for label, model in leaves(models)
        }
        if len(set(reads_lags.values())) > 1 and any(len(one.test) > 1 for one in plan.hold_outs):
            names = listing([label for label, reads in reads_lags.items() if reads])
            message = (
                f"A test set has several rows. Some models ({names}) predict each from the y just "
                "before it, while the others know only the training rows. To give all the same "
                "past, use LFO(min_train) on single rows."
            )
            yield Finding("one_step_ahead", None, message, cv=plan.label)
