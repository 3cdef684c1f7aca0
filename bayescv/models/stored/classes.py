"""Whether the whole numbers in stored draws are left open to be classes or counts.

A DataTree does not name its likelihood. It has classes only if it stores their probabilities, or
if the user says so. It has numbers if no likelihood of classes could have made it.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy import stats

from bayescv.data.response import Response
from bayescv.stats.heldout import thinning

MAX_DRAWS, MAX_ROWS = 2000, 500
# A class that the data lack is still drawn this often for each data set, and in all.
MIN_UNSEEN_SHARE, MIN_UNSEEN_COUNT = 0.05, 10
# Up to this many classes, a model may well have fewer parameters than classes.
FEW_CLASSES = 6
N_TESTED_ROWS, MAX_TESTED_TRIALS, MAX_Z = 12, 40, 4.0
# A model's variables, with the chains and draws first.
Posterior = Mapping[str, np.ndarray]


def with_kind(
    response: Response,
    declared: str | None,
    log_lik: np.ndarray,
    replicates: np.ndarray,
    posterior: Posterior,
) -> Response:
    """Give the response with its classes, with numbers, or open. The arrays are draws by rows."""
    y = response.values
    if y.ndim > 1 or (y % 1 != 0).any() or (replicates[0] % 1 != 0).any():
        return response
    lowest, highest = np.minimum(y.min(), replicates.min()), np.maximum(y.max(), replicates.max())
    if not 0 <= lowest < highest < np.inf:
        return response
    # Classes count from 0, or from 1 as in Stan.
    first = int(lowest > 0 and y.max() == highest)
    n_values, n_classes = int(highest - lowest) + 1, int(highest) + 1 - first
    if declared is not None or n_classes == 2:
        return replace(response, open_classes=n_classes).settled(declared)
    if lowest > 1:
        return response
    if any(
        _holds_probabilities(p[0, 0], y - lowest, log_lik, n_values) for p in posterior.values()
    ):
        return replace(response, n_classes=n_classes)
    if _trails_off(y, replicates, highest) or _too_few_parameters(posterior, n_values):
        return response
    draws = thinning(len(replicates), min(len(replicates), MAX_DRAWS))
    rows = thinning(len(y), min(len(y), MAX_ROWS))
    if _is_binomial(y[rows], log_lik[draws, rows], replicates[draws, rows], highest):
        return response
    return replace(response, open_classes=n_classes)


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


def _too_few_parameters(posterior: Posterior, n_values: int) -> bool:
    """Tell whether the model lacks a coefficient or a cut point for each of many classes."""
    sizes = [values[0, 0].size for values in posterior.values()]
    if n_values <= FEW_CLASSES or not 0 < len(sizes) < n_values - 2:
        return False
    return not any(size % (n_values - fixed) == 0 for size in sizes for fixed in (0, 1, 2))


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
