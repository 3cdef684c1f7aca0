"""Whether a set of MCMC draws can be trusted."""

from collections.abc import Iterator, Sequence

import numpy as np

from bayescv.stats.mcmc.montecarlo import batch_sums, standard_error

MAX_RHAT = 1.05
MIN_ESS = 100
MAX_DIVERGENT_SHARE = 0.001
MIN_DRAWS = 8

# The screen passes a parameter only if it is this many times inside both limits.
MARGIN = 2.5
N_RUNS = 32
N_QUANTILE_DRAWS = 100
SCREENED_AT_ONCE, CHECKED_AT_ONCE = 128, 4

# Two sets of draws may differ by so many errors, and by this share of a standard deviation.
MAX_ERRORS, MAX_GAP = 4.5, 0.05
# Draws that mix worse than this do not earn a wider error, which a stray chain would give them.
MIN_EFFICIENCY = 0.05


def have_one_distribution(first: np.ndarray, second: np.ndarray) -> bool:
    """Compare the centre and the spread of each column of two sets of draws, in their order."""
    centre, scale = first.mean(axis=0), first.std(axis=0)
    means, variances = [], []
    for draws in (first, second):
        standard = ((draws - centre) / scale).T
        features = np.r_[standard, np.abs(standard)]
        means.append(features.mean(axis=1))
        errors = standard_error(batch_sums(features - means[-1][:, None]) / len(draws))
        variances.append(np.minimum(errors**2, 1 / (MIN_EFFICIENCY * len(draws))))
    limits = MAX_GAP + MAX_ERRORS * np.sqrt(np.add(*variances))
    return bool((np.abs(np.subtract(*means)) < limits).all())


def sampling_problem(draws: np.ndarray, n_divergent: int) -> str | None:
    """Describe what is wrong with draws of shape (chains, draws, parameters), if anything."""
    return problem_among([draws], n_divergent)


def problem_among(
    variables: Sequence[np.ndarray], n_divergent: int, must_move: bool = True
) -> str | None:
    """Describe what is wrong with several arrays of shape (chains, draws, parameters).

    Any one parameter may be a constant. Unless `must_move` is false, they cannot all be.
    """
    problems = []
    n_chains, length = variables[0].shape[:2]
    if n_divergent > MAX_DIVERGENT_SHARE * n_chains * length:
        problems.append(f"{n_divergent} of {n_chains * length} draws diverged")
    if length >= MIN_DRAWS and any(draws.size for draws in variables):
        n_stuck = sum(all(is_still(draws[i]) for draws in variables) for i in range(n_chains))
        if n_stuck and must_move:
            problems.append(f"{n_stuck} of {n_chains} chains never moved")
        else:
            problems += _mixing_problems(variables)
    return ", ".join(problems) or None


def is_still(chain: np.ndarray) -> bool:
    """Tell whether every draw of a chain, of shape (draws, ...), equals the first."""
    return all(np.array_equal(chain[0], draw, equal_nan=True) for draw in chain[::-1])


def _mixing_problems(variables: Sequence[np.ndarray]) -> list[str]:
    """Give the rank-normalised R-hat and bulk ESS of the first suspects that break a limit."""
    for suspects in _suspects(variables):
        from arviz_stats.base import array_stats

        if suspects.shape[1] == 1:
            half = suspects.shape[2] // 2
            suspects = suspects[:, 0, : 2 * half].reshape(-1, 2, half)
        with np.errstate(all="ignore"):
            rhat = np.fmax.reduce(array_stats.rhat(suspects, chain_axis=1, draw_axis=2))
            ess = np.fmin.reduce(
                array_stats.ess(suspects, chain_axis=1, draw_axis=2, method="bulk")
            )
        problems = [f"R-hat {rhat:.2f}"] if rhat > MAX_RHAT else []
        if ess < MIN_ESS:
            problems.append(f"effective sample size {ess:.0f}")
        if problems:
            return problems
    return []


def _suspects(variables: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    """Yield all parameters that the screen cannot pass, the worst first and a few at a time.

    Rank statistics for every parameter would cost more than a small refit.
    """
    doubtful = []
    for draws in variables:
        for start in range(0, draws.shape[2], SCREENED_AT_ONCE):
            block = draws[:, :, start : start + SCREENED_AT_ONCE]
            doubt = _doubt(np.ascontiguousarray(block))
            doubtful += [(doubt[i], block[:, :, i]) for i in np.flatnonzero(doubt > 1 / MARGIN)]
    doubtful.sort(key=lambda pair: -pair[0])
    for start in range(0, len(doubtful), CHECKED_AT_ONCE):
        yield np.array([draws for _, draws in doubtful[start : start + CHECKED_AT_ONCE]], float)


def _doubt(draws: np.ndarray) -> np.ndarray:
    """Estimate how near each parameter is to a limit, which is at 1. A constant gets NaN."""
    ranks = _coarse_ranks(draws)
    n_chains, length = draws.shape[:2]
    runs_per_chain = min(max(2, N_RUNS // n_chains), length // 2)
    # R-hat squared, less 1, is about the share of variance that lies between half chains.
    between = np.fmax(_share_between(ranks, 2), _share_between(np.abs(ranks), 2))
    inverse_ess = _share_between(ranks, runs_per_chain) / (runs_per_chain * n_chains)
    return np.fmax(between / (MAX_RHAT**2 - 1), inverse_ess * MIN_ESS)


def _coarse_ranks(draws: np.ndarray) -> np.ndarray:
    """Code draws from -3 to 3 by quantile, so that heavy tails cannot hide a drift."""
    pooled = draws.reshape(-1, draws.shape[2])
    sample = np.sort(pooled[:: max(1, len(pooled) // N_QUANTILE_DRAWS)], axis=0)
    ranks = np.zeros(draws.shape, dtype=np.int8)
    with np.errstate(invalid="ignore"):
        for share in (0.05, 0.2, 0.5):
            low, high = sample[int(share * len(sample))], sample[int((1 - share) * len(sample))]
            # A constant that is computed, such as the sum of a simplex, wavers in its last bits.
            ranks += draws > high + 16 * np.spacing(np.abs(high))
            ranks -= draws < low - 16 * np.spacing(np.abs(low))
    return ranks


def _share_between(ranks: np.ndarray, runs_per_chain: int) -> np.ndarray:
    """Give the variance of the means of runs of draws, over that of single draws."""
    length = ranks.shape[1] // runs_per_chain
    runs = ranks[:, : runs_per_chain * length].reshape(-1, length, ranks.shape[2])
    means = runs.sum(axis=1, dtype=np.int32) / length
    squares = np.square(runs).sum(axis=(0, 1), dtype=np.int32) / (length * len(runs))
    with np.errstate(all="ignore"):
        return means.var(axis=0, ddof=1) / (squares - means.mean(axis=0) ** 2)
