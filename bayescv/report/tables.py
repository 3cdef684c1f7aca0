"""Rounded tables for people to read."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from bayescv.errors import InputError
from bayescv.metrics import BUILT_IN
from bayescv.metrics.base import Scale
from bayescv.results.decisions.verdict import Verdict
from bayescv.results.labelled import by_row, row_merger
from bayescv.results.record import DEFAULT_METRICS, Record
from bayescv.results.rounding import ERROR_DIGITS, decimals_for, number, with_error
from bayescv.results.tables.horizons import horizon_metrics, horizon_table
from bayescv.results.tables.outputs import output_table
from bayescv.stats.pointwise import MEAN, repair_names

N_RIVALS = 4
MAX_FLAGGED = MAX_OUTPUTS = MAX_TIMES = 25
IN_OWN_UNITS, WITHOUT_UNITS = ("rmse", "bias", "sep"), ("rpd", "r2")
# A report on more than so many models leads with the best few.
MANY, N_LEADING = 12, 6


@dataclass(frozen=True)
class Table:
    """Cells of text under a header. `n_hidden` rows are left off."""

    title: str
    note: str
    header: list[str]
    rows: list[list[str]]
    n_hidden: int = 0

    @classmethod
    def of_columns(
        cls, title: str, note: str, columns: dict[str, list[str]], n_hidden: int
    ) -> Self:
        """Make a table from its columns, by their headings."""
        rows = [list(row) for row in zip(*columns.values(), strict=True)]
        return cls(title, note, list(columns), rows, n_hidden)


def _with_se(rows: pd.DataFrame, name: str, decimals: int) -> list[str]:
    # Equal scores in all rows leave an error that is only rounding.
    errors = rows[f"{name}_se"].mask(rows[f"{name}_se"] < 1e-12 * rows[name].abs(), 0)
    pairs = zip(rows[name], errors, strict=True)
    return [
        number(value, decimals) + (f" ± {number(se, decimals)}" if se > 0 else "")
        for value, se in pairs
    ]


def _without_outliers(errors: pd.Series) -> pd.Series:
    return errors[errors >= errors[errors > 0].median() / 100]


def _score_columns(
    rows: pd.DataFrame, name: str, scale: Scale, shows_diff: bool
) -> dict[str, list[str]]:
    """Round a metric to its errors, in one format down each column, so that rivals look unlike."""
    # One all but perfect model must not add digits to the others.
    title, errors = scale.title or name, _without_outliers(rows[f"{name}_se"])
    decimals = (
        decimals_for(errors, ERROR_DIGITS) if (errors > 0).any() else decimals_for(rows[name], 3)
    )
    gaps = np.abs(np.diff(rows[name].head(N_RIVALS)))
    decimals = (
        int(np.clip(decimals_for([np.nanmedian(gaps)], 1), decimals, decimals + 2))
        if (gaps > 0).any()
        else decimals
    )
    columns = {title: _with_se(rows, name, decimals)}
    if shows_diff and rows[f"{name}_diff"].count() > 1:
        paired = _without_outliers(rows[f"{name}_diff_se"])
        finer = decimals_for(paired, ERROR_DIGITS) if (paired > 0).any() else decimals
        columns[f"{title} diff"] = _with_se(rows, f"{name}_diff", min(finer, decimals + 2))
    return columns


def ranked_table(
    record: Record, table: pd.DataFrame, cv: str, verdict: Verdict, most: int
) -> Table:
    """Give one scheme's models, best first, with only the columns that say something."""
    rows, design = table.xs(cv, level="cv"), record.designs[cv]
    metric = record.view(cv, None)[1]
    order = record.ranking(cv, metric).ranked
    rows = rows.loc[[*order, *rows.index.difference(order, sort=False)]]
    note = f"{design.description}; predicts {design.task}"
    if design.is_final and verdict.recommended in rows.index:
        # A choice made on the test set would leave no honest score.
        rows, note = rows.loc[[verdict.recommended]], f"{note}; the recommended model only"
    is_shown = (np.arange(len(rows)) < most) | rows.index.isin(
        [verdict.recommended, *record.choosers[:N_LEADING]]
    )
    n_hidden, rows = int((~is_shown).sum()), rows[is_shown]
    columns = {"model": list(rows.index)}
    is_root = record.metrics[metric].follows_mse and record.metrics[metric].power == 1
    for name in dict.fromkeys([metric, *record.metrics]):
        is_repeat = name == "mse" and is_root
        if rows[name].notna().any() and not is_repeat:
            columns |= _score_columns(
                rows, name, record.metrics[name], name in (*DEFAULT_METRICS, metric)
            )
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
    return Table.of_columns(cv, note, columns, n_hidden)


def output_tables(record: Record, verdict: Verdict) -> list[Table]:
    """Give the recommended model's scores on each output, if there are several."""
    if record.n_outputs == 1:
        return []
    cv = record.scheme(verdict.cv)
    try:
        rows = output_table(record, cv).xs(verdict.recommended, level="model")
    except (InputError, KeyError):
        return []
    shown = rows.head(MAX_OUTPUTS)
    columns = {"output": [str(output) for output in shown.index]}
    for name in IN_OWN_UNITS:
        # Outputs have units of their own, so each of these cells is rounded by its own error.
        pairs = zip(shown[name], shown[f"{name}_se"], strict=True)
        columns[BUILT_IN[name].scale.title or name] = [
            " ± ".join(with_error(*pair)) for pair in pairs
        ]
    for name in WITHOUT_UNITS:
        columns |= _score_columns(shown, name, BUILT_IN[name].scale, shows_diff=False)
    title, note = f"{verdict.recommended}, by output", record.designs[cv].description
    return [Table.of_columns(title, note, columns, len(rows) - len(shown))]


def horizon_tables(record: Record) -> list[Table]:
    """Give the leading models' MSE at each time ahead, under each scheme that looks so far."""
    tables = []
    for cv in record.schemes:
        if "mse" not in horizon_metrics(record, cv):
            continue
        rows = horizon_table(record, cv)
        decimals = decimals_for(_without_outliers(rows["mse_se"]), ERROR_DIGITS)
        n_times = record.designs[cv].horizon
        shown = [str(ahead + 1) for ahead in range(min(n_times, MAX_TIMES))]
        models = record.ranking(cv, "mse").ranked[:N_LEADING]
        cells = [_with_se(rows.xs(model, level="model"), "mse", decimals) for model in models]
        lines = [list(line) for line in zip(shown, *cells, strict=False)]
        title, note = f"{cv}: MSE by steps ahead", record.designs[cv].description
        tables.append(Table(title, note, ["steps ahead", *models], lines, n_times - len(shown)))
    return tables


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
        columns["repaired by"] = np.where(repaired, repair_names(values), "unrepaired").tolist()
        tables.append(Table.of_columns(f"{model} under {cv}", "", columns, n_hidden))
    return tables
