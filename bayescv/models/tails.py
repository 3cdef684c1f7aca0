"""Notice when replicates come from a distribution that has no mean."""

import numpy as np

from bayescv.stats.heldout import Columns
from bayescv.stats.psis import smooth

# The mean is infinite from k = 1, and its simulation is useless a little before.
NO_MEAN_K = 0.85
MIN_ROWS, MAX_ROWS = 3, 16


def without_heavy_tails(draws: Columns) -> Columns:
    """Drop simulated means if the rows' typical tail is too heavy to have one."""
    if "mean" not in draws or len(draws["mean"]) < MIN_ROWS:
        return draws
    sample = draws["mean"][:MAX_ROWS, 0]
    with np.errstate(all="ignore"):
        k = smooth(np.log(np.abs(sample - np.median(sample, axis=1, keepdims=True))))[1]
    # Ties, as among small counts, leave k undefined or meaningless.
    varied = [len(np.unique(row[row >= np.quantile(row, 0.9)])) > len(row) / 20 for row in sample]
    k = k[np.isfinite(k) & varied]
    if len(k) >= MIN_ROWS and np.median(k) > NO_MEAN_K:
        return {name: values for name, values in draws.items() if name != "mean"}
    return draws
