"""Rounded tables for people to read."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayescv.results.labelled import by_row, row_merger
from bayescv.results.record import Record
from bayescv.results.verdict import Verdict
from bayescv.stats.pointwise import MEAN, REFIT

ABSENT = "–"
MAX_FLAGGED = 25


@dataclass(frozen=True)
class Table:
    """Cells of text under a header. `n_hidden` rows are left off the end."""

    title: str
    note: str
    header: list[str]
    rows: list[list[str]]
    n_hidden: int = 0


def number(value: float, decimals: int) -> str:
    """Write a value to a fixed number of decimals, or in exponent form if that would be long."""
    if np.isnan(value):
        return ABSENT
    if value == 0:
        return "0"
    return f"{value:.3g}" if decimals > 7 or abs(value) >= 1e10 else f"{value:.{decimals}f}"


def decimals_for(values: pd.Series | np.ndarray, digits: int = 4) -> int:
    """Give the decimals that show the smallest of some values to a few significant digits."""
    sizes = np.abs(np.asarray(values, dtype=float))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return max(0, digits - 1 - int(np.floor(np.log10(sizes.min())))) if len(sizes) else 1


def _with_se(rows: pd.DataFrame, name: str, decimals: int | None) -> list[str]:
    """Write estimates and their errors; by default, each to two digits of its own error."""
    cells = []
    for value, se in zip(rows[name], rows[f"{name}_se"], strict=True):
        shown = (
            decimals_for(np.array([se if se > 0 else value]), 2) if decimals is None else decimals
        )
        cells.append(number(value, shown) + (f" ± {number(se, shown)}" if se > 0 else ""))
    return cells


def ranked_table(
    record: Record, table: pd.DataFrame, cv: str, verdict: Verdict, most: int
) -> Table:
    """Give one scheme's models, best first, with only the columns that say something."""
    rows, design = table.xs(cv, level="cv"), record.designs[cv]
    metrics = [verdict.metric or "elpd", "elpd", "mse"]
    metric = max(metrics, key=lambda name: len(record.ranking(cv, name).ranked))
    order = record.ranking(cv, metric).ranked
    rows = rows.loc[[*order, *rows.index.difference(order, sort=False)]]
    n_hidden, rows = max(0, len(rows) - most), rows.head(most)

    columns = {"model": list(rows.index)}
    for name in record.metrics:
        if rows[name].notna().any():
            decimals = 1 if name == "elpd" else decimals_for(rows[name], 3)
            if name == "mse" and rows["mse_diff"].max() > 0:
                # Enough digits for the models to look different, within reason.
                needed = decimals_for(np.array([rows["mse_diff"].max()]), 2)
                decimals = int(np.clip(needed, decimals, decimals + 2))
            title = name.upper() if name in ("elpd", "mse") else name
            columns[title] = _with_se(rows, name, decimals)
            if name in ("elpd", "mse", verdict.metric) and rows[f"{name}_diff"].count() > 1:
                shown = decimals if name == "elpd" else None
                columns[f"{title} diff"] = _with_se(rows, f"{name}_diff", shown)
    if rows["p_eff"].notna().any():
        columns["p_eff"] = [number(value, 1) for value in rows["p_eff"]]
    if rows["mse_repeat_sd"].notna().any():
        decimals = decimals_for(rows["mse_repeat_sd"], 2)
        columns["MSE repeat SD"] = [number(value, decimals) for value in rows["mse_repeat_sd"]]
    sampled = any(one.values.pareto_k is not None for one in record.under(cv).values())
    for name in ("flagged", "refit", "unrepaired"):
        if sampled and rows[f"n_{name}"].any():
            columns[name] = [str(count) for count in rows[f"n_{name}"]]
    if sampled and rows["n_fits"].any():
        columns["fits"] = [number(count, 0) for count in rows["n_fits"]]
    note = f"{design.description}; predicts {design.task}"
    cells = [list(row) for row in zip(*columns.values(), strict=True)]
    return Table(cv, note, list(columns), cells, n_hidden)


def flagged_tables(record: Record) -> list[Table]:
    """List the flagged rows of each model and scheme, with their scores before and after."""
    tables = []
    labels = record.labels[np.unique(record.positions)]
    for (model, cv), outcome in record.outcomes.items():
        if not len(outcome.marked("flagged")):
            continue
        values = by_row(record, model, cv)
        k, rows = values.filled("pareto_k"), np.flatnonzero(values.filled("flagged"))
        rows = rows[np.argsort(-k[rows], kind="stable")]
        n_hidden, rows = max(0, len(rows) - MAX_FLAGGED), rows[:MAX_FLAGGED]
        values, repaired = values.take(rows), ~values.filled("unrepaired")[rows]
        columns = {
            "row": [str(label) for label in labels[rows]],
            "Pareto k": [number(one, 2) for one in k[rows]],
            "ELPD before": [number(v, 2) for v in values.filled("elpd_first")],
            "ELPD after": [number(v, 2) for v in np.where(repaired, values.filled("elpd"), np.nan)],
        }
        if record.n_outputs == 1 and values.prediction is not None:
            before, after = values.filled("prediction_first")[:, 0], values.prediction[:, 0]
            shown = {"observed": row_merger(record, cv)(record.target, MEAN)[rows, 0]}
            if np.array_equal(before, after):
                shown["predicted"] = after
            else:
                shown["predicted before"] = before
                shown["predicted after"] = np.where(repaired, after, np.nan)
            decimals = decimals_for(record.target.std(axis=0), 3)
            columns |= {name: [number(v, decimals) for v in vs] for name, vs in shown.items()}
        columns["status"] = [
            {REFIT: "refitted"}.get(source, source) if done else "unrepaired"
            for source, done in zip(values.filled("source"), repaired, strict=True)
        ]
        cells = [list(row) for row in zip(*columns.values(), strict=True)]
        tables.append(Table(f"{model} under {cv}", "", list(columns), cells, n_hidden))
    return tables
