"""Tell from stored draws whether a response of whole numbers holds classes or counts.

A DataTree does not name its likelihood, so this goes by what only one of the two can do. Where
the values have a ceiling but are not binomial, the shapes of the parameters decide, if they can.
"""

import re
from collections.abc import Mapping
from enum import Enum, auto

import numpy as np
from scipy import stats

from bayescv.stats.heldout import thinning

MAX_DRAWS, MAX_ROWS = 2000, 500
# A class that the data lack is still drawn this often for each data set, and in all.
MIN_UNSEEN_SHARE, MIN_UNSEEN_COUNT = 0.05, 10
# Up to this many classes, a model may well have fewer parameters than classes.
FEW_CLASSES = 6
N_TESTED_ROWS, MAX_TESTED_TRIALS, MAX_Z = 12, 40, 4.0

# A model's variables, with the chains and draws first.
Posterior = Mapping[str, np.ndarray]


class Kind(Enum):
    """What a response holds."""

    CLASSES = auto()
    NUMBERS = auto()
    UNKNOWN = auto()


def read_kind(
    y: np.ndarray, log_lik: np.ndarray, replicates: np.ndarray, posterior: Posterior
) -> tuple[Kind, int]:
    """Say what a response holds, and how many classes that would make.

    Parameters
    ----------
    y : ndarray of shape (rows,)
    log_lik, replicates : ndarray of shape (draws, rows)
    posterior : dict of ndarray
    """
    if (y % 1 != 0).any() or y.min() < 0 or (replicates[0] % 1 != 0).any():
        return Kind.NUMBERS, 0
    draws = thinning(len(replicates), min(len(replicates), MAX_DRAWS))
    lowest, highest = np.minimum(y.min(), replicates.min()), np.maximum(y.max(), replicates.max())
    # Classes count from 0, or from 1 as in Stan. Of two, the squared error is the Brier score.
    if lowest not in (0, 1) or not lowest + 1 < highest < np.inf:
        return Kind.NUMBERS, 0
    n_values = int(highest - lowest) + 1
    n_classes = n_values if y.max() == highest else int(highest) + 1

    if any(
        _holds_probabilities(p[0, 0], y - lowest, log_lik, n_values) for p in posterior.values()
    ):
        return Kind.CLASSES, n_classes
    if _trails_off(y, replicates, highest):
        return Kind.NUMBERS, 0
    rows = thinning(len(y), min(len(y), MAX_ROWS))
    y, log_lik, replicates = y[rows], log_lik[draws, rows], replicates[draws, rows]
    if _too_sure_for_counts(y - lowest, log_lik, replicates - lowest):
        return Kind.CLASSES, n_classes
    if _too_few_parameters(posterior, n_values) or _is_binomial(y, log_lik, replicates, highest):
        return Kind.NUMBERS, 0
    return Kind.CLASSES if _is_laid_out_by_class(posterior, n_values) else Kind.UNKNOWN, n_classes


def _holds_probabilities(p: np.ndarray, y: np.ndarray, log_lik: np.ndarray, n_values: int) -> bool:
    """Tell whether a variable has the probability of each class, which the likelihood looks up."""
    if p.shape not in ((n_values,), (len(y), n_values)):
        return False
    looked_up = np.broadcast_to(p, (len(y), n_values))[np.arange(len(y)), y.astype(int)]
    return np.allclose(looked_up, np.exp(log_lik[0]), atol=1e-5)


def _trails_off(y: np.ndarray, replicates: np.ndarray, highest: float) -> bool:
    """Tell whether the replicates run on past the data, as counts with no ceiling do."""
    rare = max(MIN_UNSEEN_SHARE * len(replicates), MIN_UNSEEN_COUNT)
    return bool(highest > y.max() and np.count_nonzero(replicates == highest) < rare)


def _too_sure_for_counts(y: np.ndarray, log_lik: np.ndarray, replicates: np.ndarray) -> bool:
    """Tell whether some value is more probable than a binomial could make it.

    That bounds mixtures of binomials too, such as the beta-binomial, and the Poisson family.
    """
    trials = np.maximum(replicates.max(axis=0), np.maximum(y, 1))
    return bool((log_lik.max(axis=0) > stats.binom.logpmf(y, trials, y / trials) + 1e-3).any())


def _too_few_parameters(posterior: Posterior, n_values: int) -> bool:
    """Tell whether the model lacks a coefficient or a cut point for each of many classes."""
    sizes = [values[0, 0].size for values in posterior.values()]
    if n_values <= FEW_CLASSES or not 0 < len(sizes) < n_values - 2:
        return False
    return not any(size % (n_values - fixed) == 0 for size in sizes for fixed in (0, 1, 2))


def _is_laid_out_by_class(posterior: Posterior, n_values: int) -> bool:
    """Tell whether the model has cut points, or coefficients for all classes or all but one."""
    by_class = {
        name: p for name, p in posterior.items() if {n_values, n_values - 1} & set(p.shape[2:])
    }
    for name, p in by_class.items():
        ascends = p.shape[2:] == (n_values - 1,) and (np.diff(p) > 0).all()
        # Any two coefficients may happen to ascend.
        if p.ndim > 3 or (ascends and (n_values > 3 or re.search("cut|thresh", name))):
            return True
    # One vector among other parameters may have that length by chance.
    return len(by_class) > 1 or len(by_class) == len(posterior) > 0


def _is_binomial(y: np.ndarray, log_lik: np.ndarray, replicates: np.ndarray, most: float) -> bool:
    """Test the rows that lie farthest from their means, each with any number of trials."""
    distance = np.abs(replicates.mean(axis=0) - y) / (replicates.std(axis=0) + 0.1)
    passed = []
    for row in np.argsort(-distance)[:N_TESTED_ROWS]:
        fewest = max(replicates[:, row].max(), y[row], 1)
        options = np.unique(np.geomspace(fewest, most, MAX_TESTED_TRIALS).round())
        evidence = y[row], log_lik[:, row], replicates[:, row]
        passed.append(any(_follows_binomial(*evidence, trials) for trials in options))
    return bool(np.mean(passed) > 0.9)


def _follows_binomial(y: float, log_lik: np.ndarray, replicates: np.ndarray, trials: float) -> bool:
    """Solve one row's likelihood for its chance of success; see if the replicates agree."""
    far_end = 1 if replicates.mean() > y else 0
    grid = np.linspace(far_end, y / trials, 1000)
    chance = np.interp(np.exp(log_lik), stats.binom.pmf(y, trials, grid), grid)
    errors = replicates - trials * chance
    excess = errors**2 - trials * chance * (1 - chance)
    return all(abs(terms.sum()) <= MAX_Z * np.linalg.norm(terms) for terms in (errors, excess))
