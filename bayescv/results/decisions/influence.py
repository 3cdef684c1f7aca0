"""The units that the order of the best two models rests on."""

import numpy as np
import pandas as pd

from bayescv.errors import InputError
from bayescv.results.ranking import Ranking
from bayescv.results.record import Record
from bayescv.results.subsets import can_score_again, ranking_within, traces_units

N_SHOWN = 10


def influence_of(record: Record, cv: str | None) -> pd.DataFrame:
    """Give what `Result.influence` does. Pointwise scores pick the units, which are left out."""
    cv, metric = record.view(cv, None)
    ranking, design = record.ranking(cv, metric), record.designs[cv]
    _check(record, cv, ranking)
    pair = ranking.ranked[:2]
    units = np.arange(len(design.trials)) if design.clusters is None else design.clusters

    def lead_without(left_out: list[int]) -> float:
        if design.clusters is None:
            trials = design.trials - np.bincount(left_out, minlength=len(units))
        else:
            trials = np.where(np.isin(units, left_out), 0, design.trials)
        if not trials.any():
            return np.nan
        return _lead(ranking_within(record, cv, metric, trials, pair, with_errors=False), pair)

    lead, chosen = _lead(ranking, pair), _weightiest(ranking, pair, units)
    leads = np.array([lead_without([unit]) for unit in chosen])
    with np.errstate(invalid="ignore"):
        shifts = leads - lead
    # An infinite lead may be owed to several units, so that no one of them shifts it.
    is_infinite = ~np.isfinite(ranking.paired(*pair).pointwise) & design.tested
    shifts = np.where(np.isin(chosen, units[is_infinite]), -np.inf, shifts)
    order = np.argsort(-np.abs(shifts), kind="stable")
    chosen, leads, shifts = chosen[order], leads[order], shifts[order]
    favouring, joint = [], [lead]
    for unit, shift in zip(chosen, shifts, strict=True):
        if shift < 0:
            favouring.append(unit)
        joint.append(lead_without(favouring) if shift < 0 else joint[-1])
    columns = {"shift": shifts, "lead": leads, "survives": leads > 0, "joint_lead": joint[1:]}
    table = pd.DataFrame(columns, _names(record, cv, chosen))
    table["joint_survives"] = table.joint_lead > 0
    table.attrs = {"leader": pair[0], "rival": pair[1], "lead": lead, "metric": metric, "cv": cv}
    return table


def _check(record: Record, cv: str, ranking: Ranking) -> None:
    title, pair = ranking.title, ranking.ranked[:2]
    if len(pair) < 2 or not np.isfinite(ranking.scores[pair[0]]):
        raise InputError(
            f"Influence needs two models that {title} ranks under {cv!r}, and a finite best score."
        )
    if not can_score_again(record, cv, ranking.metric):
        raise InputError(
            f"This saved result cannot compute {title} without some rows, as it lacks the scorer "
            "or the predictions of each fold. Run compare again."
        )
    if not all(traces_units(record, cv, ranking.metric, model) for model in pair):
        raise InputError(
            f"On this many rows, the influences on {title} were found for whole blocks of them. "
            "Pass compare a rank_by that scores each row, such as 'mae' or 'log_score'."
        )


def _lead(ranking: Ranking, pair: list[str]) -> float:
    return 0.0 if ranking.are_level(*pair) else ranking.merit(pair[0]) - ranking.merit(pair[1])


def _weightiest(ranking: Ranking, pair: list[str], units: np.ndarray) -> np.ndarray:
    """Give the units whose loss would move the gap most. Like trials are listed one by one."""
    sample, tested = ranking.sample, ranking.design.tested
    gaps = ranking.paired(*pair).pointwise[tested]
    is_finite = np.isfinite(gaps)
    totals, counts = sample.units(np.where(is_finite, gaps, 0))
    masses, _ = sample.units(np.ones(len(gaps)))
    names = np.unique(units[tested])
    sizes = 1 if sample.clusters is None else np.bincount(sample.clusters, sample.trials)[names]
    whole = counts @ totals
    with np.errstate(all="ignore"):
        means = (whole - totals) / (sample.size - masses)
    shifts = means - whole / sample.size
    if ranking.scale.is_total:
        shifts = means * (sample.size - sizes) - whole
    shifts[np.isin(names, units[tested][~is_finite])] = np.inf
    top = np.argsort(-np.abs(shifts), kind="stable")[:N_SHOWN]
    return names[top].repeat(np.minimum(counts[top], N_SHOWN).astype(int))[:N_SHOWN]


def _names(record: Record, cv: str, units: np.ndarray) -> pd.Index:
    """Name groups by their labels, and any other unit by its first row."""
    clusters, groups = record.designs[cv].clusters, record.settings.get("groups")
    if clusters is not None and groups is not None:
        return groups[units].rename("group")
    firsts = units if clusters is None else [(clusters == unit).argmax() for unit in units]
    labels = record.labels[record.positions[firsts]].to_flat_index()
    return labels.rename("row" if clusters is None else "first_row")
