"""The decision of an A/B test, in words, tables and plots."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bayescv.errors import InputError
from bayescv.findings import listing
from bayescv.report.drawing import style
from bayescv.report.leads import Lead
from bayescv.report.tables import Table
from bayescv.results.rounding import ABSENT, decimals_for, number

SURE, PROBABLE = 0.95, 0.75
MAX_DESCRIBED = 4
IN_UNITS = ["mean", "diff", "low", "high", "expected_loss", "observed"]
BETWEEN_SEGMENTS = ["segment_diff", "segment_low", "segment_high"]


@dataclass(frozen=True)
class Exhibit:
    """Tables, a figure as its caption, plot and height, and a note on how to read them."""

    tables: list[Table]
    figure: tuple[str, Callable[..., Axes], float]
    note: str


def decision(effect: pd.DataFrame, response: str | None) -> tuple[Lead, list[Exhibit]]:
    """Put a table from `Result.effect` into words. The decision is that for all segments."""
    _check_whole(effect)
    reader = _Reader(_overall(effect), response)
    caption = "Each level against the reference, with its 95% interval."
    figure = caption, partial(_plot, reader), style.height_for(list(reader.rows["level"]))
    details, exhibits = reader.details(), [Exhibit([reader.table()], figure, reader.basis())]
    if effect.index.nlevels > 1:
        segments = _SegmentReader(effect, response)
        details += [*segments.gaps(), *segments.exceptions(reader.best.name)]
        exhibits.append(segments.exhibit())
    headline = reader.headline()
    if effect.attrs["is_subset"]:
        headline = f"For the {effect.attrs['n_rows']:,} chosen rows alone. {headline}"
    return Lead(headline, details, effect.attrs["cautions"]), exhibits


def plot_effect(effect: pd.DataFrame, response: str | None, ax: Axes | None) -> Axes:
    """Draw a table from `Result.effect`, on new axes if none are given."""
    figure = decision(effect, response)[1][-1].figure
    return figure[1](ax or style.new_axes(height=figure[2]))


def _check_whole(effect: pd.DataFrame) -> None:
    """Refuse a table that has lost rows or columns, or by segment, its order."""
    if isinstance(effect, pd.DataFrame) and "reference" in effect.attrs:
        is_whole = {*IN_UNITS, "p_best", "n", "lift", "lift_low", "lift_high"} <= set(effect)
        if "index" not in effect.attrs and is_whole and np.isclose(effect["p_best"].sum(), 1):
            return
        if is_whole and effect.attrs.get("index") == [str(pair) for pair in effect.index]:
            return
    raise InputError("effect must be a column's name, or a whole table from result.effect.")


def _overall(effect: pd.DataFrame) -> pd.DataFrame:
    if effect.index.nlevels == 1:
        return effect
    table = pd.DataFrame(effect.attrs["overall"], effect.index.unique(1))
    table.attrs = effect.attrs
    return table


def _named(column: object, value: object) -> str:
    """Name a level or a segment in a sentence."""
    if isinstance(value, str):
        return f"“{value}”"
    if isinstance(value, pd.Interval):
        return f"{column} in {value}"
    return f"{column} missing" if pd.isna(value) else f"{column} = {value}"  # type: ignore[call-overload]


def _chance(p: float) -> str:
    """Write a share of draws, which never shows certainty."""
    if not 0.001 <= p <= 0.999:
        return "over 99.9%" if p > 0.5 else "under 0.1%"
    return f"{p:.0%}" if 0.1 <= p < 0.9 else f"{p:.1%}"


class _Reader:
    """Writes an effect's numbers to the digits that its intervals support."""

    def __init__(self, effect: pd.DataFrame, response: str | None) -> None:
        self.facts, self.column = effect.attrs, effect.index.name
        self.is_rate, self.sign = self.facts["is_rate"], 1 if self.facts["higher_is_better"] else -1
        self.rows = effect.reset_index(drop=True)
        self.scale = 100 if self.is_rate else 1
        self.rows[self.rows.columns.intersection(IN_UNITS + BETWEEN_SEGMENTS)] *= self.scale
        self.rows["level"] = [str(level) for level in effect.index]
        self.rows["name"] = [_named(self.column, level) for level in effect.index]
        self.reference = self.rows.iloc[list(effect.index).index(self.facts["reference"])]
        self.others = self.rows.drop(self.reference.name)
        self.best = self.rows.loc[self.rows["expected_loss"].idxmin()]
        self.decimals = decimals_for((self.others["high"] - self.others["low"]) / 2, 2)
        self.quantity = "rate" if self.is_rate else "mean"
        if self.facts["event"] is not None:
            self.quantity += f" of “{self.facts['event']}”"
        elif response is not None:
            self.quantity += f" of {response}"
        self.unit = " points" if self.is_rate else ""

    def _mean(self, value: float) -> str:
        sign = "%" if self.is_rate and not np.isnan(value) else ""
        return number(value, self.decimals) + sign

    def gap(self, value: float) -> str:
        return ("+" if value > 0 else "") + number(value, self.decimals)

    def span(self, low: float, high: float) -> str:
        return f"{self.gap(low)} to {self.gap(high)}"

    def _lift(self, row: pd.Series) -> str:
        # A share of a negative mean is too easily misread.
        if np.isnan(row["lift"]) or self.reference["mean"] <= 0:
            return ABSENT
        half_width = (row["high"] - row["low"]) / 2
        decimals = decimals_for(np.array([100 * half_width / self.reference["mean"]]), 2)
        lift, low, high = (
            f"{row[name]:+z,.{max(decimals, 0)}%}" for name in ("lift", "lift_low", "lift_high")
        )
        return f"{lift} ({low} to {high})"

    def headline(self) -> str:
        best, extreme = self.best, "highest" if self.sign > 0 else "lowest"
        chance = (
            f"the chance that it has the {extreme} {self.quantity} is {_chance(best['p_best'])}"
        )
        if best["p_best"] >= SURE:
            return f"Choose {best['name']}: {chance}."
        is_better = (self.sign * self.others[["low", "high"]] > 0).all(axis=1)
        if is_better.get(best.name, False):
            return (
                f"{best['name']} beats {self.reference['name']} and is the best bet, though "
                f"another level may do better still: {chance}."
            )
        if best["p_best"] >= PROBABLE:
            return f"{best['name']} is probably best, but this is not settled: {chance}."
        return f"The data do not show which is best. {best['name']} leads, and {chance}."

    def details(self) -> list[str]:
        sentences = []
        for _, row in self.others.nsmallest(MAX_DESCRIBED, "expected_loss").iterrows():
            lift = "" if self._lift(row) == ABSENT else f", a lift of {self._lift(row)}"
            sentences.append(
                f"With {row['name']} the {self.quantity} is {self._mean(row['mean'])}, against "
                f"{self._mean(self.reference['mean'])} with {self.reference['name']}: a difference "
                f"of {self.gap(row['diff'])}{self.unit} (95% interval "
                f"{self.span(row['low'], row['high'])}){lift}."
            )
        loss = self._loss(self.best["expected_loss"])
        return [
            *sentences,
            f"The expected loss from choosing {self.best['name']} is {loss}{self.unit}.",
        ]

    def _loss(self, value: float) -> str:
        least = 10.0 ** -(self.decimals + 1)
        shown = number(max(value, least), self.decimals + 1)
        return f"under {shown}" if value < least else shown

    def table(self) -> Table:
        unit = ", points" if self.is_rate else ""
        header = [str(self.column), "n", "observed", self.quantity, f"difference{unit}"]
        cells = []
        for place, row in self.rows.iterrows():
            seen = [f"{row['n']:,}", self._mean(row["observed"])]
            against = [self.gap(row["diff"]), self.span(row["low"], row["high"]), self._lift(row)]
            if place == self.reference.name:
                against = ["reference", ABSENT, ABSENT]
            risks = [_chance(row["p_best"]), self._loss(row["expected_loss"])]
            cells.append([row["level"], *seen, self._mean(row["mean"]), *against, *risks])
        header += ["95% interval", "lift", "chance of being best", f"expected loss{unit}"]
        return Table(f"The effect of {self.column}", "", header, cells)

    def basis(self) -> str:
        facts = self.facts
        text = (
            f"These figures come from the model “{facts['model']}”, with {self.column} set to each "
            f"level in turn and averaged over {facts['n_rows']:,} rows. The observed figure is "
            "the plain mean of those that had the level. The expected loss is how "
            "far a level falls short of the best one, on average over the posterior. A difference "
            f"is caused by {self.column} if that was assigned at random."
        )
        if passed := [f"“{label}”" for label in facts["passed_over"]]:
            text += (
                f" It is the best model that can measure this effect; {listing(passed)} cannot, "
                "which is no evidence against it."
            )
        return text


class _SegmentReader:
    """Reads a table by segment, with a `_Reader` for each."""

    def __init__(self, effect: pd.DataFrame, response: str | None) -> None:
        self.facts, self.by = effect.attrs, effect.index.names[0]
        size = len(self.facts["overall"]["mean"])
        starts = range(0, len(effect), size)
        self.readers = [
            _Reader(effect.iloc[at : at + size].droplevel(0), response) for at in starts
        ]
        self.first = self.readers[0]
        # The figures of one column all have the same digits.
        decimals = int(np.ceil(np.median([reader.decimals for reader in self.readers])))
        for reader in self.readers:
            reader.decimals = decimals
        segments = effect.index.get_level_values(0)[::size]
        self.names = [_named(self.by, segment) for segment in segments]
        self.labels = ["missing" if pd.isna(segment) else str(segment) for segment in segments]
        self.home = self.facts["reference_place"]

    def gaps(self) -> Iterator[str]:
        """Say which effects are shown to differ between the segments."""
        reader = self.first
        for found in self.facts["segment_gaps"][:MAX_DESCRIBED]:
            diff, low, high = (reader.scale * found[name] for name in ("diff", "low", "high"))
            yield (
                f"The effect of {reader.rows['name'][found['level']]} depends on {self.by}: it is "
                f"{number(diff, reader.decimals)}{reader.unit} higher for "
                f"{self.names[found['higher']]} than for {self.names[found['lower']]} (95% "
                f"interval {reader.span(low, high)})."
            )
        if len(self.readers) > 1 and not self.facts["segment_gaps"]:
            yield f"The data do not show that any effect depends on {self.by}."

    def exceptions(self, best: object) -> Iterator[str]:
        """Name the segments in which another level than the overall best is surely best."""
        others = [
            (name, reader.best)
            for name, reader in zip(self.names, self.readers, strict=True)
            if reader.best.name != best and reader.best["p_best"] >= SURE
        ]
        for name, own in others[:MAX_DESCRIBED]:
            yield f"For {name}, {own['name']} is best, with a chance of {_chance(own['p_best'])}."

    def exhibit(self) -> Exhibit:
        reader, tables = self.first, [one.table() for one in self.readers]
        cells = [
            [f"{label}: {level}", *rest]
            for label, table in zip(self.labels, tables, strict=True)
            for level, *rest, _loss in table.rows
        ]
        header = [f"{self.by}: {reader.column}", *tables[0].header[1:-1]]
        shown = [Table(f"The effect of {reader.column}, by {self.by}", "", header, cells)]
        if len(self.readers) > 1:
            shown.append(self._differences(header[0]))
        caption = "Each level against the reference in each segment, with its 95% interval."
        note = (
            "An effect in one segment and none in another does not show that they differ: read "
            "that from the table of differences. Each of its intervals stands alone, so about 1 "
            "in 20 excludes 0 by chance. The summary reports a difference only if it holds once "
            "all pairs of segments and all levels are allowed for."
        )
        n_lines = min(len(self.readers) * (len(reader.others) + 0.5), style.MAX_LINES)
        height = max(2.8, 1.9 + max(0.2 * n_lines, 0.36 * min(len(self.readers), style.MAX_LINES)))
        return Exhibit(shown, (caption, partial(_forest, self), height), note)

    def _differences(self, corner: str) -> Table:
        cells = [
            [
                f"{self.labels[place]}: {row['level']}",
                reader.gap(row["segment_diff"]),
                reader.span(row["segment_low"], row["segment_high"]),
            ]
            for place, reader in enumerate(self.readers)
            for _, row in reader.others.iterrows()
            if place != self.home
        ]
        unit = ", points" if self.first.is_rate else ""
        title = f"Each effect minus that for {self.names[self.home]}"
        return Table(title, "", [corner, f"difference{unit}", "95% interval"], cells)


def _plot(reader: _Reader, ax: Axes) -> Axes:
    rows = reader.rows.nsmallest(style.MAX_LINES, "expected_loss").sort_index()
    places = np.arange(len(rows))
    colours = np.where(rows.index == reader.best.name, style.BLUE, style.GREY)
    ax.hlines(places, rows["low"], rows["high"], colors=list(colours), linewidth=2)
    ax.scatter(rows["diff"], places, c=colours, zorder=3)
    return _finish(ax, reader, list(rows["level"]), "")


def _forest(segments: _SegmentReader, ax: Axes) -> Axes:
    """Give each segment a band, with a line for each level. If crowded, keep the main ones."""
    first = segments.first
    losses = pd.Series(segments.facts["overall"]["expected_loss"])[first.others.index]
    levels = losses.nsmallest(len(style.PALETTE)).index.sort_values()
    sizes = pd.Series([reader.rows["n"].sum() for reader in segments.readers])
    kept = sizes.nlargest(style.MAX_LINES // len(levels)).index.sort_values()
    for count, level in enumerate(levels):
        rows = pd.DataFrame([segments.readers[place].rows.loc[level] for place in kept])
        places = np.arange(len(kept)) + (count + 1) / (len(levels) + 1) - 0.5
        look, label = style.line_style(count), style.safe(first.rows["level"][level], 24)
        ax.hlines(places, rows["low"], rows["high"], colors=look["color"], linewidth=2)
        ax.plot(rows["diff"], places, linestyle="", label=label, **look)
    for place in range(1, len(kept), 2):
        ax.axhspan(place - 0.5, place + 0.5, color="#f2f3f5", linewidth=0, zorder=0)
    ax.tick_params(axis="y", length=0)
    style.legend(ax, n_columns=2 if max(map(len, first.others["level"])) > 8 else 3)
    by = f"\nby {style.safe(segments.by, 28)}"
    if len(kept) < len(sizes) or len(levels) < len(losses):
        by += f"\n({len(kept) * len(levels)} of {len(sizes) * len(losses)} effects)"
    return _finish(ax, first, [segments.labels[place] for place in kept], by)


def _finish(ax: Axes, reader: _Reader, labels: list[str], subtitle: str) -> Axes:
    ax.axvline(0, color=style.GREY, linewidth=0.8, zorder=1)
    ax.set_yticks(np.arange(len(labels)), [style.folded(label) for label in labels])
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.xaxis.set_major_locator(MaxNLocator(5))
    against = style.safe(reader.reference["level"], 24)
    unit = ", points" if reader.is_rate else ""
    title = f"The effect of {style.safe(reader.column, 28)}{subtitle}"
    return style.finish(
        ax, title, f"{style.safe(reader.quantity, 30)} minus that of {against}{unit}"
    )
