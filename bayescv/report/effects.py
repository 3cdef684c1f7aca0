"""The decision of an A/B test, in words, a table and a plot."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bayescv.errors import InputError
from bayescv.findings import listing
from bayescv.report import style
from bayescv.report.tables import Table
from bayescv.results.rounding import ABSENT, decimals_for, number

SURE, PROBABLE = 0.95, 0.75
MAX_DESCRIBED = 4


@dataclass(frozen=True)
class Decision:
    """What a report says of one effect. `basis` says where the figures come from."""

    headline: str
    details: list[str]
    cautions: list[str]
    table: Table
    basis: str
    caption: str
    plot: Callable[..., Axes]
    height: float


def decision(effect: pd.DataFrame, response: str | None) -> Decision:
    """Put a table from `Result.effect` into words."""
    if "reference" not in effect.attrs or not np.isclose(np.sum(effect.get("p_best", 0)), 1):
        raise InputError("effect must be a column's name, or a whole table from result.effect.")
    reader = _Reader(effect, response)
    return Decision(
        reader.headline(),
        reader.details(),
        effect.attrs["cautions"],
        reader.table(),
        reader.basis(),
        "Each level against the reference, with its 95% interval.",
        partial(_plot, reader),
        style.height_for(list(effect.index)),
    )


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
        self.rows[["mean", "diff", "low", "high", "expected_loss"]] *= 100 if self.is_rate else 1
        self.rows["level"] = [str(level) for level in effect.index]
        self.rows["name"] = [self._name(level) for level in effect.index]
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

    def _name(self, level: object) -> str:
        return f"“{level}”" if isinstance(level, str) else f"{self.column} = {level}"

    def _mean(self, value: float) -> str:
        return number(value, self.decimals) + ("%" if self.is_rate else "")

    def _gap(self, value: float) -> str:
        return ("+" if value > 0 else "") + number(value, self.decimals)

    def _lift(self, row: pd.Series) -> str:
        # A share of a negative mean is too easily misread.
        if np.isnan(row["lift"]) or self.reference["mean"] <= 0:
            return ABSENT
        half_width = (row["high"] - row["low"]) / 2
        decimals = decimals_for(np.array([100 * half_width / self.reference["mean"]]), 2)
        return f"{row['lift']:+.{decimals}%}"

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
                f"of {self._gap(row['diff'])}{self.unit} (95% interval {self._gap(row['low'])} to "
                f"{self._gap(row['high'])}){lift}."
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
        header = [str(self.column), self.quantity, f"difference{unit}", "95% interval", "lift"]
        cells = []
        for place, row in self.rows.iterrows():
            interval = f"{self._gap(row['low'])} to {self._gap(row['high'])}"
            against = [self._gap(row["diff"]), interval, self._lift(row)]
            if place == self.reference.name:
                against = ["reference", ABSENT, ABSENT]
            risks = [_chance(row["p_best"]), self._loss(row["expected_loss"])]
            cells.append([row["level"], self._mean(row["mean"]), *against, *risks])
        header += ["chance of being best", f"expected loss{unit}"]
        return Table(f"The effect of {self.column}", "", header, cells)

    def basis(self) -> str:
        facts = self.facts
        text = (
            f"These figures come from the model “{facts['model']}”, with {self.column} set to each "
            f"level in turn and averaged over {facts['n_rows']:,} rows. The expected loss is how "
            "far a level falls short of the best one, on average over the posterior. A difference "
            f"is caused by {self.column} if that was assigned at random."
        )
        if passed := [f"“{label}”" for label in facts["passed_over"]]:
            text += (
                f" It is the best model that can measure this effect; {listing(passed)} cannot, "
                "which is no evidence against it."
            )
        return text


def _plot(reader: _Reader, ax: Axes) -> Axes:
    rows = reader.rows.nsmallest(style.MAX_LINES, "expected_loss").sort_index()
    places = np.arange(len(rows))
    colours = np.where(rows.index == reader.best.name, style.BLUE, style.GREY)
    ax.axvline(0, color=style.GREY, linewidth=0.8)
    ax.hlines(places, rows["low"], rows["high"], colors=list(colours), linewidth=2)
    ax.scatter(rows["diff"], places, c=colours, zorder=3)
    ax.set_yticks(places, [style.folded(level) for level in rows["level"]])
    ax.set_ylim(len(rows) - 0.5, -0.5)
    ax.xaxis.set_major_locator(MaxNLocator(5))
    against = style.safe(reader.reference["level"], 24)
    unit = ", points" if reader.is_rate else ""
    title = f"The effect of {style.safe(reader.column, 28)}"
    return style.finish(
        ax, title, f"{style.safe(reader.quantity, 30)} minus that of {against}{unit}"
    )
