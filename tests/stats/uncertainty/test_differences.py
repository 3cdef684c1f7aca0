"""Standard errors of totals under counts, clusters and overlap."""

import numpy as np
import pytest

from bayescv.stats.uncertainty.differences import Sample


@pytest.mark.parametrize("seed", range(5))
def test_counts_and_clusters_equal_the_long_way(seed):
    rng = np.random.default_rng(seed)
    values, counts = rng.normal(size=12), rng.integers(1, 9, 12)
    long = np.repeat(values, counts)
    assert Sample(counts).total_se(values) == pytest.approx(np.sqrt(len(long)) * long.std(ddof=1))
    sums = values.reshape(4, 3).sum(axis=1)
    clustered = Sample(np.ones(12), np.repeat(np.arange(4), 3)).total_se(values)
    assert clustered == pytest.approx(2 * sums.std(ddof=1))


def test_overlapping_sums_get_a_wider_error():
    noise = np.random.default_rng(0).normal(size=20_003)
    windows = np.convolve(noise, np.ones(4), "valid")
    se = Sample(np.ones(len(windows)), overlap=3).total_se(windows)
    assert se == pytest.approx(4 * np.sqrt(len(windows)), rel=0.1)


def test_only_the_units_that_vary_tell_of_a_variance():
    values = np.r_[np.random.default_rng(0).normal(size=4000), np.zeros(50_000)]
    # The kurtosis of 4,000 normal values has a relative error of 2.6%.
    assert Sample(np.ones(len(values))).n_telling(values) == pytest.approx(4000, rel=0.1)
    counted = Sample(np.r_[np.ones(4000), 50_000]).n_telling(values[:4001])
    assert counted == pytest.approx(Sample(np.ones(len(values))).n_telling(values))
