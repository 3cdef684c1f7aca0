"""Curves over a classifier's thresholds."""

import numpy as np
from matplotlib.axes import Axes

from bayescv.report.drawing import style
from bayescv.report.drawing.style import GREY, safe
from bayescv.results.tables.thresholds import Curves


def roc(ax: Axes, curves: Curves) -> Axes:
    """Draw recall against the false positive rate."""
    for count, (model, table) in enumerate(curves.tables.items()):
        x, y = (np.r_[0, table[name][::-1]] for name in ("false_positive_rate", "recall"))
        _line(ax, x, y, model, count)
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=1, linestyle="--", label="chance")
    return _finish(ax, "ROC", curves, "false positive rate", "recall")


def precision_recall(ax: Axes, curves: Curves) -> Axes:
    """Draw precision against recall, in steps, since a straight line would overstate it."""
    for count, (model, table) in enumerate(curves.tables.items()):
        precision = table.precision.to_numpy()[::-1]
        x, y = np.r_[0, table.recall[::-1]], np.r_[precision[0], precision]
        _line(ax, x, y, model, count, "steps-pre")
    ax.axhline(precision[-1], color=GREY, linewidth=1, linestyle="--", label="base rate")
    return _finish(ax, "Precision and recall", curves, "recall", "precision")


def _line(
    ax: Axes, x: np.ndarray, y: np.ndarray, model: str, count: int, steps: str = "default"
) -> None:
    marked = np.unique(np.searchsorted(x, np.linspace(0.1, 0.9, 5))).tolist()
    look = style.line_style(count)
    ax.plot(x, y, label=safe(model, 28), linewidth=1.3, drawstyle=steps, markevery=marked, **look)


def _finish(ax: Axes, title: str, curves: Curves, xlabel: str, ylabel: str) -> Axes:
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    style.legend(ax, 2)
    title = f"{title} for class {safe(curves.positive, 20)}, {safe(curves.cv, 16)}"
    return style.finish(ax, title, xlabel, ylabel)
