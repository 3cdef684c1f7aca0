"""How much of the best score is the luck of having been picked."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from bayescv.errors import InputError
from bayescv.results.decisions.evidence import Gap
from bayescv.results.ranking import Ranking
from bayescv.results.record import Record
from bayescv.stats.uncertainty import selection

# A model that is this many standard errors behind is no rival.
OUT_OF_REACH = 5


def optimism_of(record: Record, cv: str | None) -> pd.Series:
    """Give what `Result.optimism` does."""
    cv, metric = record.view(cv, None)
    ranking = record.ranking(cv, metric)
    if reason := _obstacle(record, cv, metric):
        raise InputError(f"The optimism of {ranking.title} under {cv!r} is unknown. {reason}")
    if np.isnan(luck := winners_luck(record, cv, metric)):
        raise InputError(f"{cv!r} tests too few independent units to resample. Test more rows.")
    best = ranking.ranked[0]
    score = ranking.scores[best]
    values = {"score": score, "optimism": luck, "corrected": score - ranking.sign * luck}
    found = pd.Series(values, name=best)
    found.attrs = {"model": best, "metric": metric, "cv": cv}
    return found


def _obstacle(record: Record, cv: str, metric: str) -> str | None:
    ranking = record.ranking(cv, metric)
    if not ranking.ranked or not np.isfinite(ranking.scores[ranking.ranked[0]]):
        return "No model leads with a finite score. Pass another rank_by to compare."
    if ranking.scale.is_signed or not ranking.scale.is_smooth:
        return (
            "A signed score, a median or a maximum does not follow from its rows' influences. "
            "Score Select(candidates), which is nested CV."
        )
    return None


def winners_luck(record: Record, cv: str, metric: str) -> float:
    """Give the optimism of the best score, which is never negative."""
    ranking = record.ranking(cv, metric)
    scale, models = ranking.scale, _within_reach(ranking, record.is_blind_to_confidence(metric))
    if len(models) < 2:
        return 0.0
    # RMSE and R² are functions of the MSE, so they need no linear approximation.
    is_via_mse = scale.is_pooled and scale.follows_mse
    resampled = record.ranking(cv, "mse") if is_via_mse else ranking
    merits = [resampled.values[model] for model in models]
    merits = merits if resampled.sign > 0 else [-one for one in merits]
    luck = selection.optimism(merits, ranking.sample, record.settings["seed"])
    if not (is_via_mse and luck):
        return luck * ranking.sample.size / ranking.divisor
    loss, mse = abs(scale.perfect - ranking.scores[models[0]]), resampled.scores[models[0]]
    return loss * ((1 + luck / mse) ** (scale.power / 2) - 1)


def _within_reach(ranking: Ranking, is_blind: bool) -> list[str]:
    """List the models that the best one can owe luck to, itself first.

    One that a few wild predictions put far behind is picked by the resamples that miss those rows.
    What it then loses on them is no part of the best one's score.
    """
    best = ranking.ranked[0]
    se = ranking.se(best)
    reach = OUT_OF_REACH * se if se > 0 and not is_blind else np.inf
    return [m for m in ranking.ranked if ranking.merit(best) - ranking.merit(m) < reach]


def notable_optimism(record: Record, cv: str, metric: str, gaps: Iterable[Gap]) -> float:
    """Give the optimism if it is over the best score's standard error, and otherwise 0."""
    if _obstacle(record, cv, metric):
        return 0.0
    ranking = record.ranking(cv, metric)
    se = ranking.se(ranking.ranked[0])
    # A rival is picked only if the error in its gap exceeds the gap, and then costs at most twice
    # that error. This bound, for normal errors, mostly settles it with no resampling.
    rivals = [(one.se, one.difference / one.se) for one in gaps if one.se > 0]
    if not sum(error * np.exp(-(z**2) / 2) for error, z in rivals) > se > 0:
        return 0.0
    luck = winners_luck(record, cv, metric)
    return luck if luck > se else 0.0
