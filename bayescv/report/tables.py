"""Rounded tables for people to read."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayescv.results.outcome import REFIT
from bayescv.results.pointwise import by_row
from bayescv.results.record import Record
from bayescv.results.verdict import Verdict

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
    metrics = ["mse", "elpd"] if verdict.metric == "mse" else ["elpd", "mse"]
    metric = max(metrics, key=lambda name: len(record.ranking(cv, name).ranked))
    order = record.ranking(cv, metric).ranked
    rows = rows.loc[[*order, *rows.index.difference(order, sort=False)]]
    n_hidden, rows = max(0, len(rows) - most), rows.head(most)

    columns = {"model": list(rows.index)}
    for name in ("elpd", "mse", *record.metrics):
        if rows[name].notna().any():
            decimals = 1 if name == "elpd" else decimals_for(rows[name], 3)
            if name == "mse" and rows["mse_diff"].max() > 0:
                # Enough digits for the models to look different, within reason.
                needed = decimals_for(np.array([rows["mse_diff"].max()]), 2)
                decimals = int(np.clip(needed, decimals, decimals + 2))
            title = name.upper() if name in ("elpd", "mse") else name
            columns[title] = _with_se(rows, name, decimals)
            if name in ("elpd", "mse") and rows[f"{name}_diff"].count() > 1:
                shown = decimals if name == "elpd" else None
                columns[f"{title} diff"] = _with_se(rows, f"{name}_diff", shown)
    if rows["p_eff"].notna().any():
        columns["p_eff"] = [number(value, 1) for value in rows["p_eff"]]
    if rows["mse_repeat_sd"].notna().any():
        decimals = decimals_for(rows["mse_repeat_sd"], 2)
        columns["MSE repeat SD"] = [number(value, decimals) for value in rows["mse_repeat_sd"]]
    sampled = any("pareto_k" in outcome.columns for outcome in record.under(cv).values())
    for name in ("flagged", "refit", "unrepaired"):
        if sampled and rows[f"n_{name}"].any():
            columns[name] = [str(count) for count in rows[f"n_{name}"]]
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
        values = by_row(record, outcome, record.designs[cv].counts)
        rows = np.flatnonzero(values["flagged"] > 0)
        rows = rows[np.argsort(-values["pareto_k"][rows], kind="stable")]
        n_hidden, rows = max(0, len(rows) - MAX_FLAGGED), rows[:MAX_FLAGGED]
        repaired = (values["source"][rows] == REFIT) & (values["unrepaired"][rows] == 0)
        columns = {
            "row": [str(label) for label in labels[rows]],
            "Pareto k": [number(k, 2) for k in values["pareto_k"][rows]],
            "ELPD before": [number(v, 2) for v in values["elpd_first"][rows]],
            "ELPD after": [number(v, 2) for v in np.where(repaired, values["elpd"][rows], np.nan)],
        }
        if record.target.shape[1] == 1 and "prediction" in outcome.columns:
            after = np.where(repaired, values["prediction"][rows, 0], np.nan)
            shown = {"observed": values["observed"][rows, 0]}
            if "prediction_first" in outcome.columns:
                shown |= {
                    "predicted before": values["prediction_first"][rows, 0],
                    "predicted after": after,
                }
            else:
                shown["predicted"] = values["prediction"][rows, 0]
            decimals = decimals_for(record.target.std(axis=0), 3)
            columns |= {name: [number(v, decimals) for v in vs] for name, vs in shown.items()}
        columns["status"] = ["refitted" if done else "unrepaired" for done in repaired]
        cells = [list(row) for row in zip(*columns.values(), strict=True)]
        tables.append(Table(f"{model} under {cv}", "", list(columns), cells, n_hidden))
    return tables
