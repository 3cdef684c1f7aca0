"""The main table, and tables derived from the same pointwise values."""

import warnings
from collections import Counter

import numpy as np
import pandas as pd

from bayescv.errors import BayesCVWarning, InputError
from bayescv.findings import listing
from bayescv.results.outcome import Design
from bayescv.results.ranking import Ranking
from bayescv.results.record import Record
from bayescv.results.subsets import can_score_again, ranking_within
from bayescv.stats.pointwise import REFIT


def score_columns(ranking: Ranking, model: str, ranked: list[str]) -> dict[str, float]:
    """Give a model's score, and its difference from the first of `ranked` if it is among them."""
    name = ranking.metric
    difference = ranking.difference(model, ranked[0]) if model in ranked else (np.nan, np.nan)
    return {
        name: ranking.scores[model],
        f"{name}_se": ranking.se(model),
        f"{name}_diff": difference[0],
        f"{name}_diff_se": difference[1],
    }


def _count_units(record: Record, design: Design, observations: np.ndarray) -> int:
    """Count groups where whole groups are refitted, and otherwise rows."""
    whole = design.leaves_one_out or design.joint
    units = design.clusters if whole and design.clusters is not None else record.positions
    return len(np.unique(units[observations]))


def _row(record: Record, model: str, cv: str) -> dict[str, float]:
    outcome, design = record.outcomes[model, cv], record.designs[cv]
    elpd, mse = record.ranking(cv, "elpd"), record.ranking(cv, "mse")
    row = score_columns(elpd, model, elpd.ranked)
    row["p_eff"] = elpd.sample.total(outcome.values.filled("p_eff")[design.tested])
    row |= score_columns(mse, model, mse.ranked)
    row["rmse"] = np.sqrt(row["mse"])
    row["n_flagged"] = _count_units(record, design, outcome.marked("flagged"))
    row["n_refit"] = _count_units(record, design, np.flatnonzero(outcome.values.source == REFIT))
    row["n_unrepaired"] = _count_units(record, design, outcome.marked("unrepaired"))
    row["n_fits"] = np.nan if outcome.n_fits is None else outcome.n_fits
    row["n_moves"] = outcome.n_moves
    row["n_scored"] = int(elpd.sample.size)
    row["elpd_mcse"] = outcome.elpd_mcse if np.isfinite(row["elpd"]) else np.nan
    for metric in record.further_metrics:
        ranking = record.ranking(cv, metric)
        row |= score_columns(ranking, model, ranking.ranked)
    for metric, scale in (("mse", 1.0), ("elpd", elpd.sample.size)):
        scores = outcome.of(metric)
        by_fold, (fold_se, repeat_sd) = scores.by_fold, scores.spread()
        row[f"{metric}_fold_mean"] = np.nan if by_fold is None else scale * by_fold.mean()
        row[f"{metric}_fold_se"], row[f"{metric}_repeat_sd"] = scale * fold_se, scale * repeat_sd
    if record.families:
        row["train_mse"] = record.train_mse.get(model, np.nan)
    return row


def main_table(record: Record) -> pd.DataFrame:
    """Give one row for each model and scheme."""
    pairs = [(m, cv) for m in record.models for cv in record.designs if (m, cv) in record.outcomes]
    # Levels in the order given keep pandas from warning of an unsorted index.
    levels = [record.models, tuple(record.designs)]
    places = [{label: place for place, label in enumerate(level)} for level in levels]
    codes = [[places[depth][pair[depth]] for pair in pairs] for depth in range(2)]
    index = pd.MultiIndex(levels, codes, names=["model", "cv"], verify_integrity=False)
    rows = [_row(record, *pair) for pair in pairs]
    columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    return pd.DataFrame(columns, index)


def family_table(
    record: Record, table: pd.DataFrame, family: str | None, cv: str | None
) -> pd.DataFrame:
    """Give a family's rows of the main table, indexed by its parameters."""
    members = record.family(family)
    rows = table.xs(record.scheme(cv, among=members), level="cv")
    labels = [label for label in members if label in rows.index]
    parameters = pd.DataFrame([members[label] for label in labels])
    index = pd.MultiIndex.from_frame(parameters)
    curve = rows.loc[labels].reset_index()
    return curve.set_axis(index if index.nlevels > 1 else index.get_level_values(0))


def segment_table(record: Record, segments: pd.Series, cv: str) -> pd.DataFrame:
    """Give scores within each segment, against the model that is best overall."""
    design, outcomes = record.designs[cv], record.under(cv)
    codes, names = pd.factorize(segments, sort=True, use_na_sentinel=False)
    if design.horizon > 1 and design.clusters is not None:
        by_time = pd.Series(codes[design.tested]).groupby(design.clusters[design.tested])
        if by_time.nunique().max() > 1:
            raise InputError(
                f"Under {cv!r}, a forecast of several times has one score for all its rows, so "
                "only whole times can be segments. For other segments, use LFO with a horizon of 1."
            )
    metrics = [metric for metric in record.metrics if can_score_again(record, cv, metric)]
    if lost := [metric for metric in record.metrics if metric not in metrics]:
        warnings.warn(
            f"The segments have no {listing(lost)}. A saved result keeps no scorer of your own, "
            "and an older file lacks the predictions of each fold. Run compare again.",
            BayesCVWarning,
            stacklevel=3,
        )
    rows = {}
    for code in np.unique(codes[design.tested]):
        trials = np.where(codes == code, design.trials, 0)
        rankings = [ranking_within(record, cv, metric, trials) for metric in metrics]
        for model in outcomes:
            row: dict[str, float] = {"n_scored": int(trials.sum())}
            for ranking in rankings:
                row |= score_columns(ranking, model, record.ranking(cv, ranking.metric).ranked)
            rows[names[code], model] = row
    index = pd.MultiIndex.from_tuples(rows, names=[segments.name or "segment", "model"])
    return pd.DataFrame(list(rows.values()), index=index)


def choice_table(record: Record) -> pd.DataFrame:
    """Give what each selecting model chose in each outer fold."""
    rows = [
        (model, cv, fold, choice)
        for (model, cv), outcome in record.outcomes.items()
        for fold, choice in enumerate(outcome.choices, start=1)
    ]
    return pd.DataFrame(rows, columns=["model", "cv", "fold", "choice"])


def choice_shares(record: Record, model: str | None, cv: str | None) -> pd.Series:
    """Give the share of outer folds that each candidate won."""
    pairs = [
        pair
        for pair, outcome in record.outcomes.items()
        if outcome.choices and model in (None, pair[0]) and cv in (None, pair[1])
    ]
    if not pairs:
        raise InputError("No such model chose among candidates. Score a Select or a GridSearchCV.")
    wins = Counter(record.outcomes[pairs[0]].choices)
    candidates = record.settings["candidates"].get(pairs[0][0]) or [
        c for c, _ in wins.most_common()
    ]
    shares = pd.Series([wins[c] / wins.total() for c in candidates], index=candidates)
    return shares.rename(pairs[0][0]).rename_axis("choice")
