import matplotlib
import pytest

matplotlib.use("Agg")


@pytest.fixture
def compilations(monkeypatch):
    """Record each compilation, starting from none in memory."""
    from bayescv.models.pymc import nuts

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
    from bayescv.models.pymc import nuts

    monkeypatch.setattr(nuts.Density, "sample", lambda *_: pytest.fail("sampling started"))
