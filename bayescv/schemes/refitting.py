"""Held-out scores from real fits, repaired where a plain mean over the draws is not accurate."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from bayescv.errors import InputError
from bayescv.models.protocol import Sampled, Scored
from bayescv.results.outcome import FOLD, REFIT
from bayescv.schemes.base import fit_weighted
from bayescv.schemes.scoring import Scorer, joint_scores, share_jointly
from bayescv.stats import psis
from bayescv.stats.bridge import climb
from bayescv.stats.montecarlo import standard_error
from bayescv.stats.patterns import distinct_rows

# A unit that passes k is still refitted past either of these. Importance sampling understates
# its own error when the draws miss the tail, so the limit is half of what a refit may have.
NOISY_MCSE = 0.05
NOISY_P_EFF = 1.5


@dataclass(frozen=True)
class Repairs:
    """When an importance-sampling estimate is replaced by a refit."""

    refit: bool = True
    k_threshold: float | None = None
    max_refits: int | None = None

    def __post_init__(self) -> None:
        k, most = self.k_threshold, self.max_refits
        if k is not None and not (isinstance(k, Real) and not np.isnan(k)):
            raise InputError(f"k_threshold must be a number, not {k!r}.")
        if most is not None and not (isinstance(most, Integral) and most >= 0):
            raise InputError(f"max_refits must be a whole number, 0 or more, not {most!r}.")

    def flagged(self, k: np.ndarray, n_draws: int) -> np.ndarray:
        """Mark high or undefined k."""
        return k > (psis.k_threshold(n_draws) if self.k_threshold is None else self.k_threshold)

    def noisy(self, influence: np.ndarray, n_draws: int, p_eff: Any = 0.0) -> np.ndarray:
        """Mark estimates too rough to keep, unless the user chose to go by k alone."""
        limit = NOISY_MCSE * np.clip(np.sqrt(4000 / n_draws), 1, 2)
        rough = (standard_error(influence) > limit) | (p_eff > NOISY_P_EFF)
        return rough & (self.k_threshold is None)


def score_held_out(
    sampled: Sampled,
    counts: np.ndarray,
    wanted: frozenset[str],
    repairs: Repairs,
    seed: int,
    including: np.ndarray | None = None,
) -> Scored:
    """Score the rows that a fit left out.

    Parameters
    ----------
    sampled : Sampled
    counts : ndarray
        The trials held out of each row.
    wanted : frozenset
    repairs : Repairs
    seed : int
    including : ndarray of shape (draws,), optional
        Where the rows are one unit: its log-likelihood in a fit that also had that unit. With
        that at hand a bridge is free, and is always built.
    """
    model, rows, scored = sampled.model, sampled.rows, sampled.news
    scorer = Scorer(model, scored.note(sampled.fit), wanted)
    columns = scored.columns = scorer.unseen(rows)
    if "joint" in wanted:
        log_lik = scorer.log_lik(rows, counts)
        joint = joint_scores(log_lik) | {"pareto_k": psis.smooth(log_lik[None])[1]}
        share_jointly(columns, joint, counts)
        places, size = np.zeros(len(rows), dtype=int), counts.sum()
    else:
        places, size = distinct_rows(model.patterns[rows])[1], 1.0

    del columns["lppd"]
    flagged = repairs.flagged(columns["pareto_k"], sampled.fit.n_draws)
    noisy = repairs.noisy(columns["influence"] * size, sampled.fit.n_draws) & ~flagged
    bridged = (flagged | noisy | (including is not None)) & repairs.refit
    columns |= {"flagged": flagged, "noisy": noisy & bridged, "unrepaired": flagged & ~bridged}
    columns["source"] = np.where(bridged, REFIT, FOLD)
    if bridged.any():
        columns["elpd_first"] = columns["elpd"].copy()
    for unit in np.unique(places[bridged]):
        members = np.flatnonzero(places == unit)
        unit_rows, amounts = (
            (rows, counts) if "joint" in wanted else (rows[members[:1]], np.ones(1))
        )

        def sample_at(weight: float, at: tuple = (unit_rows, amounts)) -> np.ndarray:
            weights = sampled.weights.copy()
            weights[at[0]] += weight * at[1]
            fit = scored.note(fit_weighted(model, weights, seed))
            return Scorer(model, fit, wanted).log_lik(*at)

        elpd, influence = climb(
            scorer.log_lik(unit_rows, amounts),
            sample_at(1.0) if including is None else including,
            sample_at if model.can_temper else None,
        )
        columns["elpd"][members], columns["influence"][members] = elpd / size, influence / size
    return scored
