"""Findings about schemes that train on the future."""

from collections.abc import Iterator, Mapping, Sequence

from bayescv.findings import Finding, counted
from bayescv.models.protocol import Model, leaves
from bayescv.schemes.base import Plan


def leaks_in_time(models: Mapping[str, Model], plans: Sequence[Plan]) -> Iterator[Finding]:
    """Yield what shows that time matters, if any scheme trains on later rows than it tests."""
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
    if data.is_timed:
        message = (
            "The rows are indexed by time, but training uses rows later than those tested, which "
            "flatters a forecast. Use LFO(min_train) or TimeSeriesSplit; if time does not matter, "
            "reset the index."
        )
        yield from (Finding("time_order", None, message, cv=plan.label) for plan in unordered)
