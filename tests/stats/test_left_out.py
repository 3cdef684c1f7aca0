"""The quick kernels behind leave-one-out equal their plain definitions."""

import math

import numpy as np
import pytest

from bayescv.running.cores import map_blocks, using_cores
from bayescv.stats import psis
from bayescv.stats.draws import Draws
from bayescv.stats.heldout import summarise, summarise_left_out
from bayescv.stats.mcmc.montecarlo import N_BATCHES, batch_sums

LOG_LIKS = {
    "ordinary": lambda z: -(z**2) / 20,
    "heavy": lambda z: -3 * z**2,
    "far from 0": lambda z: z - 1e5,
    "positive": lambda z: 800 + z,
    "nearly constant": lambda z: z * 1e-7,
    "constant": lambda z: 0 * z - 2,
    "repeated draws": lambda z: z[:, np.arange(z.shape[1]) // 3],
    "few values": lambda z: np.round(z),
    "column-major": np.asfortranarray,
}


def plain_psis(log_ratios):
    """One row, step by step as in the paper."""
    n = len(log_ratios)
    length = math.ceil(min(n / 5, 3 * math.sqrt(n)))
    ratios = np.exp(np.sort(log_ratios) - log_ratios.max())
    cutoff = ratios[-length - 1]
    excess, n_grid = ratios[-length:] - cutoff, 30 + int(math.sqrt(length))
    offsets = 1 - np.sqrt(n_grid / (np.arange(n_grid) + 0.5))
    grid = 1 / excess[-1] + offsets / (3 * excess[int(length / 4 + 0.5) - 1])
    shapes = np.log1p(-grid[:, None] * excess).mean(axis=1)
    profile = length * (np.log(-grid / shapes) - shapes - 1)
    theta = np.average(grid, weights=np.exp(profile - profile.max()))
    shape = np.log1p(-theta * excess).mean()
    k, survival = (shape * length + 5) / (length + 10), 1 - (np.arange(length) + 0.5) / length
    ratios[-length:] = np.minimum(cutoff - shape / theta * (survival**-k - 1) / k, 1)
    return ratios, k


@pytest.mark.parametrize("n_draws", [41, 1024, 1025, 4000])
@pytest.mark.parametrize("scale", [0.01, 1, 30])
def test_smoothing_equals_the_paper(n_draws, scale):
    z = np.random.default_rng(0).normal(size=(2, n_draws))
    log_ratios = scale * np.vstack([z, -(z**2), z**2 / 4])
    for row, log_weights, k in zip(log_ratios, *psis.smooth(log_ratios), strict=True):
        weights, plain_k = plain_psis(row)
        np.testing.assert_allclose(np.exp(log_weights[row.argsort()]), weights, 1e-7, 1e-300)
        assert k == pytest.approx(plain_k, abs=1e-8)


@pytest.mark.parametrize("n_draws", [41, 1000])
@pytest.mark.parametrize("kind", LOG_LIKS)
def test_leaving_out_equals_smoothing_and_then_summarising(kind, n_draws):
    z, mean, cdf = np.random.default_rng(0).normal(size=(3, 5, n_draws))
    cdf = np.abs(np.tanh(cdf[:, ::2][:, : n_draws // 2]))
    draws = Draws(LOG_LIKS[kind](z), mean[:, None], simulated=True, cdf=cdf, cdf_below=cdf / 2)
    log_weights, k = psis.smooth(-draws.log_lik)
    expected = dict(summarise(draws, log_weights, 5.0).items(), pareto_k=k)
    found = dict(summarise_left_out(draws, 5.0).items())
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        tolerance = 1e-7 if values.dtype == np.float32 else 1e-10
        np.testing.assert_allclose(found[name], values, rtol=0, atol=tolerance, err_msg=name)


@pytest.mark.parametrize("extreme", [-np.inf, -700, 700])
def test_it_steps_aside_where_a_ratio_would_overflow(extreme):
    log_lik = np.random.default_rng(0).normal(size=(2, 100))
    log_lik[1, 7] = extreme
    assert summarise_left_out(Draws(log_lik), 1.0) is None


@pytest.mark.parametrize("n_draws", [40, 79, 120])
def test_batches_are_runs_of_draws(n_draws):
    terms = np.random.default_rng(0).random((2, 3, n_draws))
    runs = np.split(terms, np.arange(1, N_BATCHES) * n_draws // N_BATCHES, axis=-1)
    np.testing.assert_allclose(batch_sums(terms), np.stack([run.sum(-1) for run in runs], -1))


def test_many_blocks_come_back_in_order_and_leave_numpy_as_it_was():
    before = np.getbufsize()
    with using_cores(2):
        assert list(map_blocks(abs, range(205))) == list(range(205))
    psis.smooth(np.zeros((1, 50)))
    assert np.getbufsize() == before
