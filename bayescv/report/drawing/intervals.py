"""The plot of each row's held-out interval."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bayescv.errors import InputError
from bayescv.report.drawing import style
from bayescv.report.drawing.style import BLUE, SKY, VERMILION, safe
from bayescv.results.record import Record
from bayescv.stats.intervals import LEVELS

MAX_ROWS = 400


def interval_plot(ax: Axes | None, record: Record, model: str, cv: str, level: float) -> Axes:
    """Draw the intervals and the responses: forecasts in time order, and other rows by centre."""
    if level not in LEVELS:
        raise InputError(f"Held-out intervals have the levels {LEVELS}, and not {level!r}.")
    values, design = record.outcome(model, cv).values, record.designs[cv]
    if values.interval_low is None or values.interval_high is None:
        raise InputError(
            f"{model!r} has no held-out intervals under {cv!r}. They need a predictive "
            "distribution for one number a row, which WithNoise gives to a regressor."
        )
    ends = values.interval_low, values.interval_high
    rows = np.flatnonzero(design.tested)
    if design.looks_ahead:
        rows = rows[np.argsort(ends[0][rows, 0] + ends[1][rows, 0], kind="stable")]
    (low, high), y = (end[rows, LEVELS.index(level)] for end in ends), record.target[rows, 0]
    is_inside = (low <= y) & (y <= high)
    share = np.average(is_inside, weights=design.masses[rows])

    shown = np.unique(np.linspace(0, len(rows) - 1, MAX_ROWS).round().astype(int))
    places = np.arange(len(rows)) + 1 if design.looks_ahead else record.positions[rows]
    ax, width = ax or style.new_axes(), float(np.clip(200 / len(shown), 0.7, 2.5))
    ax.vlines(places[shown], low[shown], high[shown], SKY, linewidth=width, alpha=0.6, zorder=1)
    for inside, colour, name in ((True, BLUE, "inside"), (False, VERMILION, "outside")):
        own = shown[is_inside[shown] == inside]
        dots = style.dots(len(shown))
        ax.scatter(places[own], y[own], color=colour, label=f"observed, {name}", **dots)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    style.legend(ax, 2)
    title = f"{safe(model, 24)}, {safe(cv, 12)}: {level:.0%} intervals hold {share:.0%} of rows"
    order = "row, by the centre of its interval" if design.looks_ahead else "row"
    order += f" ({len(shown)} of {len(rows):,} shown)" if len(shown) < len(rows) else ""
    return style.finish(ax, title, order, safe(record.settings.get("response") or "y"))
