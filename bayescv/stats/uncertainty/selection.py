"""The optimism of the best of many scores (Tsamardinos, Greasidou and Borboudakis 2018)."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from bayescv.stats.uncertainty.differences import Sample

N_RESAMPLES = 1000
# More units are dealt into this many blocks, so that resampling does not grow with the data.
MAX_BLOCKS, MIN_BLOCKS = 500, 20
# Trials are listed one by one up to this number, and dealt out by counts beyond it.
MAX_LISTED = 2_000_000


def optimism(merits: Sequence[np.ndarray], sample: Sample, seed: int) -> float:
    """Give how far the best mean merit, the first, overstates what picking it is worth.

    Each resample picks a model on the units drawn, and scores it on the others. The first model's
    score on those same units averages to its overall score, so taking it as the reference removes
    most of the noise, and gives exactly 0 if it is always picked. NaN means too few units.
    """
    rng = np.random.default_rng([seed, len(merits)])
    blocks = _blocks(sample, rng)
    if (n_blocks := blocks.shape[0]) < 2:
        return np.nan
    masses = blocks @ sample.weighted(np.ones(len(sample.trials)))
    leads = np.column_stack([blocks @ sample.weighted(one - merits[0]) for one in merits])
    drawn = rng.integers(n_blocks, size=(N_RESAMPLES, n_blocks))
    drawn += n_blocks * np.arange(N_RESAMPLES)[:, None]
    counts = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape)
    picked, is_out = (counts.astype(float) @ leads).argmax(axis=1), counts == 0
    return max(0.0, float(-(leads.T[picked] * is_out).sum() / (is_out.sum(axis=0) @ masses)))


def _blocks(sample: Sample, rng: np.random.Generator) -> sparse.csr_array:
    """Give the trials of each observation in each of some independent blocks."""
    n, trials = len(sample.trials), sample.trials
    places = np.arange(n)
    if sample.overlap:
        units = sample.blocks
    elif sample.clusters is not None:
        units = np.unique(sample.clusters, return_inverse=True)[1]
    elif sample.size <= max(n, MAX_LISTED):
        places = places.repeat(trials.astype(int))
        units, trials = np.arange(len(places)), np.ones(len(places))
    else:
        n_blocks = int(np.clip(MAX_LISTED // n, MIN_BLOCKS, MAX_BLOCKS))
        dealt = rng.multinomial(trials.astype(np.int64), np.full(n_blocks, 1 / n_blocks))
        return sparse.csr_array(dealt.T.astype(float))
    if (n_units := units.max() + 1) > MAX_BLOCKS:
        units = (rng.permutation(n_units) % MAX_BLOCKS)[units]
    return sparse.csr_array((trials, (units, places)), shape=(units.max() + 1, n))
