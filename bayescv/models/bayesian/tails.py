"""Notice when replicates come from a distribution that has no mean."""

from dataclasses import replace

import numpy as np

from bayescv.stats.draws import Draws
from bayescv.stats.psis import smooth

# The mean is infinite from k = 1, and its simulation is useless a little before.
NO_MEAN_K = 0.85
MIN_ROWS, MAX_ROWS = 3, 16


def with_simulated_mean(draws: Draws, replicates: np.ndarray) -> Draws:
    """Let replicates serve as the mean, unless their tails are too heavy to have one."""
    if _has_no_mean(replicates[:MAX_ROWS, 0]):
        return replace(draws, mean=None)
    return replace(draws, mean=replicates, simulated=True)


def _has_no_mean(sample: np.ndarray) -> bool:
    if len(sample) < MIN_ROWS:
        return False
    with np.errstate(all="ignore"):
        k = smooth(np.log(np.abs(sample - np.median(sample, axis=1, keepdims=True))))[1]
    # Ties, as among small counts, leave k undefined or meaningless.
    varied = [len(np.unique(row[row >= np.quantile(row, 0.9)])) > len(row) / 20 for row in sample]
    k = k[np.isfinite(k) & varied]
    return bool(len(k) >= MIN_ROWS and np.median(k) > NO_MEAN_K)
