import os
import signal
import threading

import arviz
import numpy as np
import nutpie
import pymc as pm
import pytensor.tensor as pt
import pytest

import bayescv as bcv
from bayescv.models.bayesian.chains import Weighting
from bayescv.models.bayesian.sampling import sampler_settings
from bayescv.models.pymc.samplers.mixture import FitData
from bayescv.models.pymc.samplers.nuts import Density
from tests.support import QUICK, conjugate_model, with_outlier


@pytest.fixture
def samplers(monkeypatch):
    """Each run of nutpie that was started."""
    started, sample = [], nutpie.sample

    def recording(*args, **options):
        started.append(sample(*args, **options))
        return started[-1]

    monkeypatch.setattr(nutpie, "sample", recording)
    return started


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_all_sampling(n_jobs, samplers, monkeypatch):
    once, sample, finished = threading.Lock(), nutpie.sample, []

    def interrupted(*args, **options):
        running = sample(*args, **options)
        extract = running._extract
        running._extract = lambda trace: finished.append(running) or extract(trace)
        if once.acquire(blocking=False):
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        return running

    monkeypatch.setattr(nutpie, "sample", interrupted)
    # A shell starts a background job with Ctrl-C ignored.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    threads = set(threading.enumerate())
    endless = {"tune": 200_000, "chains": 8}
    try:
        with pytest.raises(KeyboardInterrupt):
            bcv.compare(
                {"m": conjugate_model(*with_outlier())}, sampler=endless, cv=4, n_jobs=n_jobs
            )
    finally:
        signal.signal(signal.SIGINT, handler)
    for thread in set(threading.enumerate()) - threads:
        if not thread.daemon:
            thread.join()
    assert 1 <= len(samplers) <= n_jobs
    assert not finished
    assert all(running.is_finished for running in samplers)


def test_a_parameter_without_a_posterior_is_explained_and_no_chain_starts(samplers):
    groups = np.repeat(np.arange(4), 5)
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("level", shape=4)[groups], 1, observed=with_outlier()[1])
    with pytest.raises(bcv.FitError, match=r"'m' failed in fold.*flat prior.*proper prior"):
        bcv.compare({"m": model}, groups=groups, cv=2, n_jobs=2)
    assert not samplers
    with pytest.raises(bcv.FitError, match=r"flat prior.*proper prior"):
        bcv.compare({"m": model}, groups=groups, cv=bcv.LOO())


def test_chains_start_in_a_narrow_support_and_none_where_it_is_out_of_reach(samplers):
    theta, bound, weight = pt.dvector(shape=(1,)), pt.dvector(), pt.dvector()
    logp = (weight * (pt.log(bound - theta) + theta)).sum()
    density, ones = Density(theta, [bound, weight], logp, [weight]), np.ones(1)

    def sample(below):
        data, weighting = FitData([below * ones, ones], None), Weighting(ones, ones)
        return density.sample(lambda _: data, weighting, np.zeros(1), sampler_settings(QUICK), 0)

    with pytest.raises(RuntimeError, match=r"NaN or infinite at all.*initval"):
        sample(below=-5.0)
    assert not samplers
    # One start in 200 is below the bound, and the distance from it is Gamma(2).
    draws, _ = sample(below=-0.99)
    distance = -0.99 - draws[..., 0]
    assert distance.min() > 0
    assert abs(distance.mean() - 2) < 4 * arviz.mcse(distance)
