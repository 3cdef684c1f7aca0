"""Checks that a model's log-likelihood is defined, and is the one that the sampler sees."""

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import logsumexp

from bayescv.errors import InputError
from bayescv.findings import listing
from bayescv.models.bayesian.chains import Chains, Weighting
from bayescv.models.bayesian.sampling import jittered
from bayescv.stats.draws import Need

if TYPE_CHECKING:
    from bayescv.models.pymc.adapter import PyMCModel

N_STARTS = 50
N_CHECKED_DRAWS = 5


def check_start(model: "PyMCModel") -> None:
    """Refuse rows whose log-likelihood is undefined wherever a chain could start."""
    for part in model.parts:
        broken = np.ones(part.size, dtype=bool)
        for attempt in range(N_STARTS):
            moved = np.where(
                model.continuous & (attempt > 0), jittered(model.start, attempt), model.start
            )
            terms = part.log_lik_at(moved)
            broken &= ~np.isfinite(terms)
            if not broken.any():
                break
        else:
            rows = model.response.name_rows(np.flatnonzero(broken) + part.selection.start)
            kind = "NaN" if np.isnan(terms[broken]).any() else "infinite"
            raise InputError(
                f"its log-likelihood is {kind} in rows {listing(rows)} at every starting "
                "point. Look for missing predictors there, or responses that the likelihood "
                "rules out; or set initval= on its parameters."
            )


def check_scoring(model: "PyMCModel", chains: Chains, weighting: Weighting) -> None:
    """Fail unless the terms that are scored add up to the density that was sampled."""
    picked = np.linspace(0, chains.n_draws - 1, N_CHECKED_DRAWS).astype(int)
    draws = chains.draws.reshape(chains.n_draws, -1)[picked]
    # NaN where there are only discrete variables, whose step methods record no density.
    sampled = chains.stats["lp"].ravel()[picked]
    scales = model.priors.fit_data(weighting.training)
    prior = [model.prior_program(theta, *scales)[0] for theta in draws]
    terms = np.vstack(
        [prior, *(part.weighted_terms(draws, weighting.weights) for part in model.parts)]
    )
    scored = terms.sum(axis=0)
    if (mixture := weighting.mixture) is not None:
        rows = np.unique(mixture.changes.indices)
        evaluate = model.evaluator(Chains(draws[None], len(draws), 0))
        ratios = mixture.changes[:, rows] @ evaluate(rows, Need.DENSITY).log_lik
        scored += logsumexp(ratios + mixture.offsets[:, None], axis=0)
    rounding = 0.01 + 1e-6 * np.abs(terms).sum(axis=0, where=np.isfinite(terms))
    wrong = ~(np.abs(scored - sampled) <= rounding) & ~np.isnan(sampled)
    if wrong.any():
        raise ValueError(
            f"a draw has the log density {sampled[wrong][0]:.6g} in the sampler but "
            f"{scored[wrong][0]:.6g} in scoring, so its scores would be another model's. Some "
            "operation gives other values in NumPy than when compiled. Look at custom "
            "operations, and cast booleans with .astype(int) before adding them."
        )
