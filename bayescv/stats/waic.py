"""The widely applicable information criterion (Watanabe 2010), on the ELPD scale."""

import numpy as np

from bayescv.stats.heldout import scaled_exp
from bayescv.stats.mcmc.montecarlo import log_mean_influence
from bayescv.stats.pointwise import Pointwise

# Past this penalty a row's WAIC is unreliable (Vehtari, Gelman and Gabry 2017).
PENALTY_LIMIT = 0.4


def waic(log_lik: np.ndarray, fit_weights: np.ndarray | float = 1.0) -> Pointwise:
    """Give each row's WAIC. A row that weighs more in the fit has more to pay for it."""
    with np.errstate(all="ignore"):
        terms, highest = scaled_exp(log_lik)
        squares = np.square(log_lik - log_lik.mean(axis=1, keepdims=True))
        penalty = fit_weights * squares.sum(axis=1) / (log_lik.shape[1] - 1)
        penalty[np.isnan(penalty)] = np.inf
        of_penalty = np.where(penalty[:, None] > 0, log_mean_influence(squares), 0.0)
        influence = log_mean_influence(terms) - penalty[:, None] * of_penalty
        elpd = np.log(terms.mean(axis=1)) + highest - penalty
    return Pointwise(elpd=elpd, p_eff=penalty, influence=influence.astype("float32"))
