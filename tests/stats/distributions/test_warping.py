"""A mean from few quantiles equals that from many, or leaves the row to them."""

import numpy as np
import pytest
from scipy import special

from bayescv.stats.distributions import warping
from bayescv.stats.distributions.predictives import StudentT
from bayescv.stats.distributions.warping import Warp, Warped

MAPS = {
    "log": (np.log1p, np.expm1),
    "cube root": (np.cbrt, lambda z: z**3),
    "falling": (lambda y: -np.log(y), lambda z: np.exp(-z)),
    "pole": (np.reciprocal, np.reciprocal),
    "fold": (np.sqrt, np.square),
    "edge": (lambda y: special.boxcox(y, 0.4), lambda z: special.inv_boxcox(z, 0.4)),
    "kink": (lambda y: np.minimum(y, (y + 2) / 3), lambda z: np.maximum(z, 3 * z - 2)),
}
TYPICAL = np.linspace(0.5, 3, 20)


@pytest.mark.parametrize("df", [None, 8.0])
@pytest.mark.parametrize("kind", MAPS)
def test_few_quantiles_equal_many_or_step_aside(kind, df, monkeypatch):
    rng = np.random.default_rng(0)
    base = StudentT(rng.uniform(0.3, 2, 600), np.geomspace(0.003, 5, 600), df)
    warped = Warped(base, Warp(*MAPS[kind], TYPICAL))
    monkeypatch.setattr(warping, "BLOCK_ROWS", 100)
    with np.errstate(all="ignore"):
        found = warped.mean()
        monkeypatch.setattr(warping, "SMOOTH_TOLERANCE", 0)
        np.testing.assert_allclose(found, warped.mean(), rtol=1e-7)


def test_a_lognormal_mean_needs_only_the_few(monkeypatch):
    monkeypatch.setattr(Warped, "_quantiles", None)
    loc, scale = np.linspace(-3, 9, 50), np.linspace(0.01, 3, 50)
    found = Warped(StudentT(loc, scale), Warp(*MAPS["log"], TYPICAL)).mean()
    np.testing.assert_allclose(found, np.expm1(loc + scale**2 / 2), rtol=1e-12)
