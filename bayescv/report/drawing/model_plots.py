"""Plots with one mark for each model, candidate or fold."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator, PercentFormatter

from bayescv.errors import InputError
from bayescv.report.drawing import style
from bayescv.report.drawing.style import BLUE, GREEN, GREY, SKY, VERMILION, safe
from bayescv.results.decisions.choosing import simplest
from bayescv.results.decisions.evidence import difference_table
from bayescv.results.ranking import Ranking
from bayescv.results.record import Record
from bayescv.results.rounding import decimals_for, number, to_error
from bayescv.results.tables.horizons import horizon_table

MAX_TICKS = 12
# A model this many times as far behind as the nearer ones is off the scale.
FAR = 8


def _direction(ranking: Ranking) -> str:
    name = safe(ranking.title)
    if ranking.scale.is_signed:
        return f"{name} (nearer 0 is better)"
    return f"{name} ({'higher' if ranking.sign > 0 else 'lower'} is better)"


def differences(ax: Axes, record: Record, cv: str, metric: str, order: list[str]) -> Axes:
    """Draw each model's gap from the best, with its standard error and its interval."""
    ranked = record.ranking(cv, metric).ranked
    gaps = difference_table(record, cv, metric, ranked[0]).reindex(order)
    rows, finite = np.arange(len(order)), np.isfinite(gaps["diff"].to_numpy(dtype=float))
    shown, at = gaps[finite], rows[finite]
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.hlines(at, shown["low"], shown["high"], color=SKY, linewidth=1.5, label="95% interval")
    low, high = shown["diff"] - shown["se"], shown["diff"] + shown["se"]
    ax.hlines(at, low, high, color=BLUE, linewidth=3.5, label="± 1 SE")
    ax.plot(shown["diff"], at, "o", color=BLUE, markerfacecolor="white", label="difference")
    for row in _zoom_to_rivals(ax, gaps):
        size, edge = gaps["diff"].iloc[row], gaps["diff"].iloc[row] > 0
        note = f"{to_error(size, abs(size))} →" if edge else f"← {to_error(size, abs(size))}"
        place: dict[str, Any] = {
            "transform": ax.get_yaxis_transform(),
            "ha": "right" if edge else "left",
        }
        look: dict[str, Any] = {
            "va": "center",
            "color": GREY,
            "size": "small",
            "backgroundcolor": "white",
        }
        ax.text(0.98 if edge else 0.02, row, note, **place, **look)
    for row in rows[~finite]:
        note = "not ranked" if np.isnan(gaps["diff"].iloc[row]) else "infinitely worse"
        ax.text(
            0.03,
            row,
            note,
            transform=ax.get_yaxis_transform(),
            va="center",
            color=GREY,
            size="small",
        )
    ax.set_yticks(rows, [style.folded(model) for model in order], fontsize="small")
    ax.set_ylim(len(order) - 0.5, -0.5)
    ax.xaxis.set_major_locator(MaxNLocator(4))
    ax.ticklabel_format(axis="x", scilimits=(-3, 5))
    style.legend(ax, right=True)
    title = f"{safe(record.title(metric))} minus the best, {safe(cv, 16)}"
    return style.finish(ax, title, _direction(record.ranking(cv, metric)))


def _zoom_to_rivals(ax: Axes, gaps: pd.DataFrame) -> np.ndarray:
    """Keep terrible models from squashing the others, and give the rows that are left off."""
    sizes = gaps["diff"].abs().to_numpy(dtype=float)
    reach = np.sort(gaps[["low", "high"]].abs().max(axis=1)[np.isfinite(sizes) & (sizes > 0)])
    if len(reach) < 2:
        return np.empty(0, dtype=int)
    is_far = np.isfinite(sizes) & (sizes > FAR * np.median(reach[: (len(reach) + 1) // 2]))
    if is_far.any():
        near = gaps[np.isfinite(sizes) & ~is_far]
        low, high = near["low"].min(), near["high"].max()
        ax.set_xlim(low - (high - low) / 4, high + (high - low) / 4)
    return np.flatnonzero(is_far)


def _family_ranking(record: Record, members: dict, cv: str, metric: str) -> Ranking:
    ranking = record.ranking(cv, metric, members)
    if not ranking.scored:
        raise InputError(f"This family has no {metric} under {cv!r}.")
    return ranking


def _choices(record: Record, cv: str, ranking: Ranking) -> list[tuple[str, dict[str, Any]]]:
    """Give the best and the one-SE model, each with the style of its mark."""
    if len(ranking.measures) > 1:
        return []
    hollow = {"linestyle": "", "markerfacecolor": "none", "markeredgewidth": 2}
    best = {"marker": "o", "markersize": 11, "color": VERMILION, "label": "best"}
    simple = {"marker": "s", "markersize": 15, "color": "black", "label": "one-SE choice"}
    return [
        (ranking.choose("min"), hollow | best),
        (simplest(record, cv, ranking), hollow | simple | {"markeredgewidth": 1.2}),
    ]


def _place(ax: Axes, values: pd.Series) -> np.ndarray:
    """Give x positions for a parameter's values, and set the axis to suit them."""
    if values.dtype.kind in "iuf" and np.isfinite(values).all():
        if values.min() > 0 and values.max() / values.min() >= 100:
            ax.set_xscale("log")
        elif values.dtype.kind != "f":
            ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        return values.to_numpy()
    codes, names = pd.factorize(values, use_na_sentinel=False)
    _name_ticks(ax.xaxis, names)
    return codes


def _name_ticks(axis: Any, names: Any) -> None:
    ticks = np.arange(len(names))[:: -(-len(names) // MAX_TICKS)]
    texts = [
        f"{names[t]:.3g}" if isinstance(names[t], float) else safe(names[t], 18) for t in ticks
    ]
    crowded = axis.axis_name == "x" and sum(map(len, texts)) > 45
    axis.set_ticks(ticks, texts, **({"rotation": 40, "ha": "right"} if crowded else {}))


def curve(ax: Axes, record: Record, members: dict, cv: str, metric: str) -> Axes:
    """Draw a family's score against its first parameter, one line for each of the others."""
    ranking = _family_ranking(record, members, cv, metric)
    points = pd.DataFrame([members[label] for label in ranking.scored], index=ranking.scored)
    along = max(points.columns, key=lambda name: points[name].nunique())
    others = [name for name in points.columns if name != along]
    x = pd.Series(_place(ax, points[along]), index=points.index)
    score, se = pd.Series(ranking.scores), pd.Series({m: ranking.se(m) for m in ranking.scored})
    train = pd.Series(record.train_mse, dtype=float).reindex(points.index)
    train = train ** (ranking.scale.power / 2) if ranking.scale.is_power_of_mse else None
    lines = list(points.groupby(others, sort=False, dropna=False)) if others else [((), points)]
    for count, (key, line) in enumerate(lines):
        at, look = x[line.index].sort_values(), style.line_style(count)
        middle, half = score[at.index], se[at.index]
        name = safe(", ".join(map(str, key)), 24) if others else "held out ± 1 SE"
        ax.fill_between(
            at, middle - half, middle + half, color=look["color"], alpha=0.15, linewidth=0
        )
        ax.plot(at, middle, label=name, **look)
        if train is not None and train.notna().any():
            shade, named = (look["color"] if others else GREY), None if count else "training"
            ax.plot(at, train[at.index], "--", color=shade, linewidth=1, label=named)
    for label, marks in _choices(record, cv, ranking):
        ax.plot([x[label]], [score[label]], **marks)
    _zoom(ax, ranking, score[ranking.scored], train)
    style.legend(ax, 4 if not others else 3)
    return style.finish(ax, f"{_direction(ranking)}, {safe(cv, 16)}", safe(along))


def _zoom(ax: Axes, ranking: Ranking, scores: pd.Series, train: pd.Series | None) -> None:
    """Keep a few terrible candidates from flattening the region where the choice is made."""
    if ranking.scale.is_power_of_mse and scores.min() > 0 and scores.max() > 8 * scores.min():
        ax.set_yscale("log")
        lowest = scores.min() if train is None else np.fmin(train.min(), scores.min())
        ax.set_ylim(max(lowest, scores.min() / 30) / 1.5, scores.max() * 2)
    elif ranking.sign > 0 and (
        reach := FAR * max(scores.max() - scores.median(), ranking.se(scores.idxmax()))
    ) < np.ptp(scores):
        ax.set_ylim(scores.max() - reach, scores.max() + reach / 4)


def heatmap(ax: Axes, record: Record, members: dict, cv: str, metric: str) -> Axes:
    """Colour a two-parameter family's scores."""
    ranking = _family_ranking(record, members, cv, metric)
    points = pd.DataFrame(list(members.values()), index=list(members))
    if points.shape[1] != 2:
        raise InputError(f"A heat map needs a family with 2 parameters, not {points.shape[1]}.")
    across, down = sorted(points.columns, key=lambda name: -points[name].nunique())
    (x, x_names), (y, y_names) = (
        pd.factorize(points[n], use_na_sentinel=False) for n in (across, down)
    )
    grid = np.full((len(y_names), len(x_names)), np.nan)
    grid[y, x] = [ranking.scores.get(label, np.nan) for label in members]
    image = ax.imshow(grid, cmap="viridis" if ranking.sign > 0 else "viridis_r", aspect="auto")
    finite, extend = np.sort(ranking.sign * grid[np.isfinite(grid)]), "neither"
    if (
        len(finite)
        and (floor := finite[-1] - FAR / 2 * (finite[-1] - np.median(finite))) > finite[0]
    ):
        image.set_clim(*sorted(ranking.sign * np.array([floor, finite[-1]])))
        extend = "min" if ranking.sign > 0 else "max"
    ax.figure.colorbar(image, ax=ax, extend=extend)
    if len(x_names) <= 8 and len(y_names) <= 10:
        decimals = decimals_for(grid.ravel(), 3)
        for (row, column), value in np.ndenumerate(grid):
            light = np.mean(image.cmap(image.norm(value))[:2]) > 0.45
            colour = "black" if light or not np.isfinite(value) else "white"
            ax.text(
                column,
                row,
                number(value, decimals),
                ha="center",
                va="center",
                size="x-small",
                color=colour,
            )
    for inset, (label, marks) in zip((0.47, 0.4), _choices(record, cv, ranking), strict=False):
        at = points.index.get_loc(label)
        corner, dashes = (x[at] - inset, y[at] - inset), "-" if inset > 0.45 else "--"
        outline = {"edgecolor": marks["color"], "linewidth": 1.8, "linestyle": dashes}
        ax.add_patch(
            Rectangle(corner, 2 * inset, 2 * inset, fill=False, label=marks["label"], **outline)
        )
    _name_ticks(ax.xaxis, x_names)
    _name_ticks(ax.yaxis, y_names)
    style.legend(ax)
    return style.finish(ax, f"{_direction(ranking)}, {safe(cv, 16)}", safe(across), safe(down))


def horizon(ax: Axes, record: Record, cv: str, metric: str) -> Axes:
    """Draw each model's score, and its standard error, against the time ahead."""
    table, ranking = horizon_table(record, cv), record.ranking(cv, metric)
    models = list(dict.fromkeys([*ranking.ranked, *ranking.scored]))[: len(style.PALETTE)]
    for count, model in enumerate(models):
        own, look = table.xs(model, level="model"), style.line_style(count)
        middle, half = own[metric], own[f"{metric}_se"]
        band = {"color": look["color"], "alpha": 0.15, "linewidth": 0}
        ax.fill_between(own.index, middle - half, middle + half, **band)
        ax.plot(own.index, middle, label=safe(model, 24), **look)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    style.legend(ax)
    return style.finish(ax, f"{_direction(ranking)} ± 1 SE, {safe(cv, 16)}", "steps ahead")


def worth_drawing(shares: pd.Series) -> pd.Series:
    """Keep all of a few candidates' shares, and of many only the winners'."""
    return shares if len(shares) <= MAX_TICKS else shares[shares > 0].nlargest(style.MAX_LINES)


def selection(ax: Axes, shares: pd.Series) -> Axes:
    """Draw how often each candidate won."""
    shares = worth_drawing(shares)
    ax.barh(np.arange(len(shares)), shares.to_numpy(), color=GREEN)
    ax.set_yticks(
        np.arange(len(shares)), [style.folded(name) for name in shares.index], fontsize="small"
    )
    ax.set_ylim(len(shares) - 0.4, -0.6)
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return style.finish(ax, f"What {safe(shares.name, 26)} chose", "share of outer folds")


def folds(ax: Axes, record: Record, cv: str) -> Axes:
    """Draw which rows each fold trains and tests on."""
    design = record.designs[cv]
    if design.layout is None:
        raise InputError(f"The scheme {cv!r} has no folds to draw.")
    colours = {"unused": "#EEEEEE", "training": SKY, "test": "#222222"}
    extent = (-0.5, len(record.labels) - 0.5, len(design.layout) + 0.5, 0.5)
    palette = ListedColormap(list(colours.values()))
    ax.imshow(
        design.layout,
        cmap=palette,
        vmin=0,
        vmax=2,
        aspect="auto",
        extent=extent,
        interpolation="nearest",
    )
    for role, (name, colour) in enumerate(colours.items()):
        if (design.layout == role).any():
            ax.add_patch(Rectangle((0, 1), 0, 0, color=colour, linewidth=0, label=name))
    ax.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    style.legend(ax)
    n_shown = len(design.layout)
    first = f" (first {n_shown} of {design.n_folds})" if design.n_folds > n_shown else ""
    return style.finish(ax, f"Folds of {safe(cv, 24)}{first}", "row", "fold")
