import gc
import os

import matplotlib
import pytensor
import pytest

from bayescv.models.bayesian import model

matplotlib.use("Agg")
# Densities are compiled by Numba. PyTensor would also start a C compiler for stray operations,
# at a second or two each. The examples run in processes of their own, with the defaults.
pytensor.config.cxx = ""
# Recording where each variable was made takes a tenth of the time spent on graphs.
pytensor.config.traceback__limit = 0
# The test workers, which start from this environment, fill the cores. Threads that spin while they
# wait for each other would slow the oracles many times over.
os.environ |= {"OPENBLAS_NUM_THREADS": "1", "OMP_WAIT_POLICY": "passive"}


def pytest_collection_finish():
    """Spare the collector the libraries' objects, which it would scan again and again."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(autouse=True, scope="session")
def other_seeds():
    """With BAYESCV_SEED_SHIFT set, give every sampler other seeds, as another processor may."""
    shift, sample = int(os.environ.get("BAYESCV_SEED_SHIFT", "0")), model._sample_task

    def shifted(models, where, weighting, seed):
        return sample(models, where, weighting, (seed + 7919 * shift) % 2**32)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(model, "_sample_task", shifted if shift else sample)
        yield sample


@pytest.fixture
def same_seeds(other_seeds, monkeypatch):
    """Undo that shift, which does not reach other processes and which a cache would notice."""
    monkeypatch.setattr(model, "_sample_task", other_seeds)


@pytest.fixture
def compilations(monkeypatch):
    """Record each compilation, starting from none in memory."""
    from bayescv.models.pymc.samplers import nuts

    made, compile_density = [], nuts.compile_density

    def counting(density):
        made.append(density.digest)
        return compile_density(density)

    monkeypatch.setattr(nuts, "compile_density", counting)
    monkeypatch.setattr(nuts, "_compiled", type(nuts._compiled)())
    return made


@pytest.fixture
def no_sampling(monkeypatch):
    """Fail the test if anything is compiled or sampled."""
    from bayescv.models.pymc.samplers import nuts

    monkeypatch.setattr(nuts.Density, "sample", lambda *_: pytest.fail("sampling started"))
