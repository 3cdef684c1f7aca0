"""Plots with one mark for each row, or for bins of rows."""

from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bayescv.errors import InputError
from bayescv.report.drawing import style
from bayescv.report.drawing.style import BLUE, GREEN, GREY, ORANGE, PALETTE, VERMILION, safe
from bayescv.results.decisions.miscalibration import LEVEL, uniformity_of
from bayescv.results.labelled import by_row, randomised_pit, row_merger
from bayescv.results.record import Record
from bayescv.stats.pointwise import FIRST_SOURCES, MEAN, REFIT
from bayescv.stats.uncertainty.differences import effective_size

N_LABELLED = 8
N_BINS = 10


def _name_points(ax: Axes, x: np.ndarray, y: np.ndarray, names: list) -> None:
    """Label points in order of importance, skipping any that would overprint another."""
    ax.autoscale_view()
    placed: list[np.ndarray] = []
    for spot, *point, name in zip(
        ax.transLimits.transform(np.column_stack([x, y])), x, y, names, strict=True
    ):
        text = safe(name, 16)
        reach = np.array([0.02 * len(text) + 0.02, 0.05])
        if len(placed) < N_LABELLED and not any(
            (abs(spot - other) < reach).all() for other in placed
        ):
            side = -1 if spot[0] > 0.8 else 1
            align = "right" if side < 0 else "left"
            ax.annotate(
                text,
                tuple(point),
                (4 * side, 3),
                textcoords="offset points",
                size="x-small",
                ha=align,
            )
            placed.append(spot)


def pareto_k(ax: Axes, record: Record, model: str, cv: str) -> Axes:
    """Draw each row's first Pareto k, and what became of the row."""
    outcome = record.outcome(model, cv)
    values, rows = by_row(record, model, cv), np.unique(record.positions)
    k = values.filled("pareto_k")
    ceiling = max(1.0, k[np.isfinite(k)].max(initial=0)) * 1.1
    undefined, k = np.isinf(k), np.minimum(k, ceiling)
    unrepaired = values.filled("unrepaired")
    repaired = ~np.isin(values.filled("source"), ("", *FIRST_SOURCES)) & ~unrepaired
    kept = ~repaired & ~unrepaired & ~np.isnan(k)
    if kept.any():
        ax.scatter(rows[kept], k[kept], color=BLUE, label="kept", **style.dots(kept.sum()))
    for chosen, name, marker, colour in (
        (repaired & (values.source == REFIT), "refitted", "D", ORANGE),
        (repaired & (values.source != REFIT), "integrated", "s", GREEN),
        (unrepaired, "unrepaired", "X", VERMILION),
    ):
        if chosen.any():
            ax.scatter(rows[chosen], k[chosen], 24, colour, marker=marker, label=name, linewidths=0)
    if (threshold := outcome.k_threshold) is not None and np.isfinite(threshold):
        ax.axhline(threshold, color=GREY, linestyle="--", linewidth=1, label=f"k = {threshold:.2g}")
    ax.margins(y=0.1)
    worst = np.flatnonzero(~kept & ~np.isnan(k))
    worst = worst[np.argsort(-k[worst], kind="stable")][: 5 * N_LABELLED]
    _name_points(ax, rows[worst], k[worst], list(record.labels[rows[worst]]))
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    style.legend(ax, 4)
    ylabel = "Pareto k (undefined at the top)" if undefined.any() else "Pareto k"
    return style.finish(ax, f"{safe(model, 32)}, {safe(cv, 16)}", "row", ylabel)


def contrast(
    ax: Axes, record: Record, pair: tuple[str, str], cv: str, metric: str, by: pd.Series | None
) -> Axes:
    """Draw one model's pointwise score minus another's, by row, covariate or segment."""
    design = record.designs[cv]
    gaps = record.ranking(cv, metric).paired(*pair).pointwise
    shown = design.tested & np.isfinite(gaps)
    better = "above" if record.ranking(cv, metric).sign > 0 else "below"
    favours = f"{better} 0 favours {safe(pair[0], 20)}"
    is_long = len(pair[0]) + len(pair[1]) > 30
    title = ("\nminus " if is_long else " minus ").join(safe(model, 34) for model in pair)
    is_squared = record.metrics[metric].is_power_of_mse
    quantity = f"{'squared error' if is_squared else safe(record.title(metric))} difference"

    def summary(inside: np.ndarray) -> tuple[float, float]:
        sample = design.sample(inside)
        return sample.total(gaps[inside]) / sample.size, sample.total_se(gaps[inside]) / sample.size

    is_covariate = by is not None and by.dtype.kind in "iufM" and by.nunique() > N_BINS
    if by is not None and not is_covariate:
        codes, names = pd.factorize(by, sort=True, use_na_sentinel=False)
        largest = np.sort(np.argsort(-np.bincount(codes[shown]), kind="stable")[: style.MAX_LINES])
        present = [code for code in largest if (codes[shown] == code).any()]
        means, errors = np.transpose([summary(shown & (codes == code)) for code in present])
        ax.axvline(0, color=GREY, linewidth=0.8)
        ax.errorbar(means, np.arange(len(present)), xerr=2 * errors, fmt="o", color=BLUE)
        ax.set_yticks(
            np.arange(len(present)), [safe(names[code], 28) for code in present], fontsize="small"
        )
        ax.set_ylim(len(present) - 0.5, -0.5)
        ax.xaxis.set_major_locator(MaxNLocator(5))
        return style.finish(ax, title, f"mean {quantity} ± 2 SE\n({favours})", safe(by.name or ""))

    x = (
        record.positions
        if by is None
        else by.to_numpy(dtype=None if by.dtype.kind == "M" else float)
    )
    shown &= ~pd.isna(x)
    ax.axhline(0, color=GREY, linewidth=0.8)
    # Among very many rows, the scatter would flatten the trend along a covariate.
    scattered = by is None or shown.sum() <= style.MANY_POINTS
    if scattered:
        ax.scatter(x[shown], gaps[shown], color=BLUE, label=favours, **style.dots(shown.sum()))
    if by is None:
        largest = np.flatnonzero(shown)[np.argsort(-np.abs(gaps[shown]), kind="stable")[:4]]
        largest = largest[np.abs(gaps[largest]) > np.abs(gaps[shown]).max(initial=0) / 4]
        ax.scatter(x[largest], gaps[largest], 18, BLUE, linewidths=0)
        _name_points(ax, x[largest], gaps[largest], list(record.labels[x[largest]]))
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    elif shown.sum() >= 4 * N_BINS:
        bins = np.array_split(np.flatnonzero(shown)[np.argsort(x[shown], kind="stable")], N_BINS)
        means, errors = np.transpose([summary(np.isin(np.arange(len(x)), rows)) for rows in bins])
        middles = [x[rows[len(rows) // 2]] for rows in bins]
        ax.errorbar(
            middles,
            means,
            2 * errors,
            fmt="s-",
            color=VERMILION,
            markersize=4,
            label="mean ± 2 SE" if scattered else f"mean ± 2 SE; {favours}",
        )
    style.legend(ax, 2)
    return style.finish(ax, title, "row" if by is None else safe(by.name or ""), quantity)


def predictions(ax: Axes, record: Record, model: str, cv: str) -> Axes:
    """Draw held-out predictions against the response, or a confusion matrix for many classes."""
    if (predicted := by_row(record, model, cv).prediction) is None:
        raise InputError(f"{model!r} has no predictions under {cv!r}.")
    scored = ~np.isnan(predicted).any(axis=1)
    merge = row_merger(record, cv)
    observed, predicted = merge(record.target, MEAN)[scored], predicted[scored]
    weights = record.designs[cv].weights
    weights = np.ones(len(observed)) if weights is None else merge(weights, MEAN)[scored]
    title = f"{safe(model, 32)}, {safe(cv, 16)}"
    if record.classes and len(record.classes) > 1:
        counts = np.zeros((len(record.classes),) * 2)
        np.add.at(counts, (predicted.argmax(axis=1), observed.argmax(axis=1)), weights)
        ax.imshow(counts, cmap="Blues", aspect="auto", vmin=0, vmax=2 * counts.max())
        for (row, column), count in np.ndenumerate(counts if len(counts) <= 15 else counts[:0]):
            ax.text(column, row, f"{count:.0f}", ha="center", va="center", size="small")
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_ticks(np.arange(len(counts)), [safe(name, 12) for name in record.classes])
        return style.finish(ax, title, "observed class", "most probable class, held out")
    if record.classes and np.isin(observed, (0, 1)).all():
        edges = np.histogram_bin_edges(predicted, 30)
        for value, name in enumerate((f"not {record.classes[0]}", record.classes[0])):
            own = weights * (observed[:, 0] == value)
            shares = np.histogram(predicted[:, 0], edges, weights=own)[0] / (own.sum() or 1)
            ax.stairs(
                shares,
                edges,
                color=PALETTE[value],
                linewidth=1.6,
                label=f"observed {safe(name, 20)}",
            )
        style.legend(ax, 2)
        return style.finish(ax, title, "held-out probability", "share of the class's rows")
    for name, colour, seen, guess in zip(record.outputs, cycle(PALETTE), observed.T, predicted.T):
        ax.scatter(
            seen, guess, color=colour, label=safe(str(name), 20), **style.dots(observed.size)
        )
    if 1 < record.n_outputs <= len(PALETTE):
        style.legend(ax)
    ax.axline((observed.mean(), observed.mean()), slope=1, color=GREY, linewidth=1, linestyle="--")
    return style.finish(ax, title, "observed", "predicted, held out")


def pit(ax: Axes, record: Record, models: list[str], cv: str) -> Axes:
    """Draw how far each model's PIT values are from uniform, and where the test rejects that."""
    tested, grid = record.designs[cv].tested, np.linspace(0, 1, 101)
    masses = record.designs[cv].masses[tested]
    ax.axhline(0, color=GREY, linewidth=0.8)
    for count, model in enumerate(models):
        values = randomised_pit(record, record.outcome(model, cv))[tested]
        excess = np.array([np.average(values <= at, weights=masses) for at in grid]) - grid
        test, look = uniformity_of(record.designs[cv].sample(), values), style.line_style(count)
        p_value = "p < 0.001" if test.p_value < 0.001 else f"p = {test.p_value:.2g}"
        label = f"{safe(model, 24)} ({p_value})"
        ax.plot(grid, excess, label=label, linewidth=1.3, markevery=10, **look)
        if test.p_value < LEVEL:
            places = np.unique(test.values[test.pointwise <= max(LEVEL, test.pointwise.min())])
            heights = np.interp(places, grid, excess)
            ax.scatter(places, heights, 60, look["color"], alpha=0.2, linewidths=0)
    style.legend(ax, 2)
    return style.finish(
        ax,
        f"Calibration, {safe(cv, 16)}",
        f"held-out PIT (shaded where p < {LEVEL})",
        "share below, minus the ideal",
    )


def reliability(ax: Axes, record: Record, models: list[str], cv: str) -> Axes:
    """Draw how often a class occurs against its held-out probability, pooled over classes."""
    design = record.designs[cv]
    happened = record.target[design.tested].ravel()
    trials, masses = (
        np.repeat(one[design.tested], record.n_outputs) for one in (design.trials, design.masses)
    )
    for count, model in enumerate(models):
        chance = record.outcome(model, cv).values.filled("prediction")[design.tested].ravel()
        x, y, sizes = _smoothed_shares(chance, happened, trials, masses)
        errors = 2 * np.sqrt(y * (1 - y) / sizes)
        look = style.line_style(count)
        ax.errorbar(x, y, errors, label=safe(model, 28), linewidth=1.3, elinewidth=0.7, **look)
    middle = float(np.average(happened, weights=masses))
    ax.axline(
        (middle, middle), slope=1, color=GREY, linewidth=1, linestyle="--", label="calibrated"
    )
    style.legend(ax, 2)
    return style.finish(
        ax, f"Reliability, {safe(cv, 16)}", "held-out probability", "observed share ± 2 SE"
    )


def _smoothed_shares(
    chance: np.ndarray, happened: np.ndarray, trials: np.ndarray, masses: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Give the mean probability, the observed share and the effective size of overlapping bins.

    Leaving out a success lowers its own probability a little, so a sharp edge inside a set of like
    rows would sort them by their outcome. Here each row is shared between its two nearest knots,
    and knots are further apart than the noise of a share, which is far more than that shift.
    """
    n_trials = effective_size(masses, trials)
    n_bins = int(np.clip(round(n_trials) // 20, 2, N_BINS))
    size, levels = n_trials / n_bins, (np.arange(n_bins) + 0.5) / n_bins
    knots: list[float] = []
    for knot in np.quantile(chance, levels, weights=masses, method="inverted_cdf"):
        variance = max(knot * (1 - knot), 1 / size)
        if not knots or knot - knots[-1] > 2 * np.sqrt(variance / size):
            knots.append(knot)
    shares = np.array([np.interp(chance, knots, peak) for peak in np.eye(len(knots))])
    weights = shares * masses
    totals = weights.sum(axis=1)
    sizes = np.array([effective_size(own, trials) for own in weights])
    return weights @ chance / totals, (weights @ happened / totals).clip(0, 1), sizes
