import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import signal

import bayescv as bcv
from bayescv.stats.draws import Draws
from bayescv.stats.heldout import summarise
from bayescv.stats.mcmc.convergence import sampling_problem
from bayescv.stats.mcmc.montecarlo import standard_error
from tests.support import codes, finding, tree


def healthy(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def sticky(draws, correlation):
    return signal.lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], draws, axis=1)


@pytest.mark.parametrize(("n_chains", "n_stuck"), [(1, 1), (4, 4), (4, 1)])
@pytest.mark.parametrize("start", [0.0, 0.37])
def test_a_chain_that_never_moves_is_a_problem(n_chains, n_stuck, start):
    draws = healthy(n_chains, 200, 3)
    draws[:n_stuck] = start
    assert sampling_problem(draws, 0) == f"{n_stuck} of {n_chains} chains never moved"


@pytest.mark.parametrize("stuck", [slice(1), slice(None)])
def test_one_parameter_that_sticks_is_a_problem(stuck):
    draws = healthy(4, 500, 50)
    draws[stuck, :, 17] = draws[stuck, :1, 17] / 100
    assert "R-hat" in sampling_problem(draws, 0)


def test_what_rightly_stays_put_is_no_problem():
    draws = healthy(4, 500, 8)
    simplex = np.random.default_rng(0).dirichlet(np.ones(5), (4, 500))
    draws[..., 0], draws[..., 1], draws[..., 2] = 0.37, np.nan, np.inf
    draws[..., 3] = simplex.sum(axis=-1) + np.arange(4)[:, None] * 2e-16
    draws[..., 4] = 3
    draws[..., 5] = 0
    draws[2, 100:103, 5] = 1
    assert sampling_problem(draws, 0) is None
    assert sampling_problem(draws[..., :0], 0) is None


def test_heavy_tails_hide_no_drift_behind_slower_parameters():
    draws = sticky(healthy(4, 1000, 40), 0.8)
    assert sampling_problem(draws, 0) is None
    draws[..., 7] = np.random.default_rng(0).standard_cauchy((4, 1000)) ** 3
    draws[0, :, 7] += 30
    assert "R-hat" in sampling_problem(draws, 0)


@pytest.mark.parametrize("shape", [(4, 1000), (2, 300), (16, 100)])
def test_the_screen_passes_nothing_that_arviz_would_fail(shape):
    rng, verdicts = np.random.default_rng(0), set()
    for trial in range(60):
        draws = sticky(rng.normal(size=shape), rng.uniform(0, 0.97))
        draws[0] = draws[0] * rng.choice([1, 1, 2.5]) + rng.choice([0, 0, 0.7])
        draws = [draws, np.exp(5 * draws), np.round(draws), 1.0 * (draws > 1)][trial % 4]
        with np.errstate(all="ignore"):
            poor = array_stats.rhat(draws) > 1.05 or array_stats.ess(draws, method="bulk") < 100
        assert (sampling_problem(draws[..., None], 0) is not None) == poor, trial
        verdicts.add(bool(poor))
    assert verdicts == {True, False}


def with_posterior(**posterior):
    log_lik = healthy(2, 500, 5) / 10 - 1
    return bcv.compare({"m": tree(posterior=posterior, log_likelihood={"y": log_lik})})


def test_every_stored_parameter_is_checked():
    effects = healthy(2, 500, 2500)
    assert "poor_fit" not in codes(with_posterior(effects=effects))
    effects[0, :, 1234] += 2
    assert "R-hat" in finding(with_posterior(effects=effects), "poor_fit").message


def test_stored_chains_must_move_unless_all_is_discrete():
    assert "never moved" in finding(with_posterior(mu=np.ones((2, 500))), "poor_fit").message
    assert "poor_fit" not in codes(with_posterior(switch=np.ones((2, 500), dtype=int)))


def test_mcse_counts_autocorrelation():
    rng = np.random.default_rng(0)
    sticky = np.repeat(rng.normal(size=(500, 400)), 10, axis=1)
    scores = summarise(Draws(sticky / 2))
    assert standard_error(scores.influence).mean() == pytest.approx(scores.elpd.std(), rel=0.12)


def test_one_bad_parameter_among_many_is_found():
    draws = np.random.default_rng(0).normal(size=(4, 500, 300))
    assert sampling_problem(draws, 0) is None
    assert "diverged" in sampling_problem(draws, 10)
    shifted, stretched = draws.copy(), draws.copy()
    shifted[0, :, 123] += 1.5
    stretched[0, :, 45] *= 6
    assert "R-hat" in sampling_problem(shifted, 0)
    assert "R-hat" in sampling_problem(stretched, 0)
