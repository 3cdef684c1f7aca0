"""From the scores of held-out sets to one value for each observation."""

import numpy as np

from bayescv.data.dataset import Dataset, Fold
from bayescv.models.protocol import Scored
from bayescv.results.outcome import FOLD, Design, Outcome
from bayescv.schemes.metrics import Metrics
from bayescv.schemes.scoring import concatenate
from bayescv.stats.heldout import Columns
from bayescv.stats.montecarlo import standard_error

# Over repeats these keep their highest value, and every other column is averaged.
HIGHEST = frozenset(
    {"pareto_k", "source", "flagged", "unrepaired", "noisy", "audited", "unaudited"}
)


def collect(
    parts: list[tuple[Fold, Scored]], design: Design, data: Dataset, metrics: Metrics
) -> Outcome:
    """Average each observation's losses over repeats, which are no new data."""
    sizes = [len(fold.test) for fold, _ in parts]
    rows = np.concatenate([fold.test for fold, _ in parts])
    counts = np.concatenate([fold.test_counts(data.trials) for fold, _ in parts])
    scores = concatenate(scored.columns for _, scored in parts)
    scores["source"] = np.nan_to_num(scores.get("source", np.full(len(rows), FOLD)), nan=FOLD)
    for name in ("elpd", "prediction"):
        if (first := scores.get(f"{name}_first")) is not None:
            scores[f"{name}_first"] = np.where(np.isnan(first), scores[name], first)
    losses = metrics.of_predictions(data, rows, scores)
    scores = {k: v for k, v in scores.items() if k not in ("crps", "error_rate")} | losses

    starts = np.cumsum([0, *sizes[:-1]])
    if design.overlap:
        scores = _one_a_forecast(scores, design.overlap + 1)
        rows, counts = rows[starts], counts[starts]
    folds: Columns = {}
    if design.kind == "folds":
        summed = {name: scores[name] for name in ("elpd", "squared_error") if name in scores}
        for name, values in (summed | {"size": np.ones(len(rows))}).items():
            folds[name] = np.add.reduceat(counts * values, starts)

    shares = counts / np.bincount(rows, counts)[rows]
    elpd_mcse = 0.0
    if (influence := scores.pop("influence", None)) is not None:
        scores["elpd_mcse"] = standard_error(influence)
        if design.joint and not design.overlap and data.groups is not None:
            scores["elpd_mcse"] *= np.bincount(data.groups, data.trials)[data.groups[rows]]
        total = np.einsum("i,ib->b", shares * design.counts[rows], np.nan_to_num(influence))
        elpd_mcse = float(standard_error(total))
    columns = _by_observation(scores, rows, shares, len(data.trials))
    if design.kind == "folds" and parts[0][0].taken is not None:
        # Trials of one row fall in different folds, and so differ a little in their scores.
        numbers = np.repeat(np.arange(len(parts)), sizes)
        for name in scores.keys() & {"elpd", *losses}:
            scatter = columns[f"scatter:{name}"] = np.zeros((len(data.trials), len(parts)))
            with np.errstate(invalid="ignore"):
                departures = scores[name] - columns[name][rows]
            scatter[rows, numbers] = np.sqrt(counts) * departures / design.n_repeats
    if "squared_error" in columns:
        columns |= metrics.of_totals(data, design.counts, columns["squared_error"])
    choices = tuple(scored.choice for _, scored in parts if scored.choice is not None)
    return Outcome(columns, folds, elpd_mcse, choices)


def _one_a_forecast(scores: Columns, horizon: int) -> Columns:
    """Reduce the rows of each forecast to one entry."""
    reduced = {}
    for name, values in scores.items():
        windows = values.reshape(-1, horizon, *values.shape[1:])
        if name in ("elpd", "elpd_first", "influence"):
            reduced[name] = windows.sum(axis=1)
        elif name.startswith(("squared_error", "metric:", "is_mass")):
            reduced[name] = windows.mean(axis=1)
        else:
            reduced[name] = windows[:, 0]
    return reduced


def _by_observation(scores: Columns, rows: np.ndarray, shares: np.ndarray, n: int) -> Columns:
    repeated, columns = bool((shares < 1).any()), {}
    for name, values in scores.items():
        column = np.full((n, *values.shape[1:]), np.nan)
        if not repeated:
            column[rows] = values
        elif name in HIGHEST:
            np.fmax.at(column, rows, values)
        elif name == "elpd_mcse":
            column[rows] = np.sqrt(np.bincount(rows, np.square(shares * values))[rows])
        else:
            column[rows] = 0
            np.add.at(column, rows, (shares * values.T).T)
        if name == "source":
            columns[name] = np.nan_to_num(column).astype("int8")
        elif name not in HIGHEST or name == "pareto_k":
            columns[name] = column
        elif (column > 0).any():
            columns[name] = (column > 0).astype("int8")
    return columns
