"""Leave-one-out of a BayesianGLM leaves the row out of its priors and its pipeline too."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.model_selection import LeaveOneOut
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import bayescv as bcv
from bayescv.stats.moments import NearbyMoments
from tests.support import (
    QUICK,
    assert_within_mcse,
    each_left_out,
    normal_glm_scores,
    point,
    regression,
)

N = 12
X, Y = regression(N, 2)
AWKWARD = {
    "outlier": (X, np.r_[20, Y[1:]]),
    "badly scaled": (X * [1e-9, 1e9], Y * 1e4),
    "offset": (X + 1e6, Y - 1e6),
    "collinear": (np.column_stack([X[:, 0], X[:, 0] + 1e-3 * X[:, 1]]), Y),
    "tied": (X.round(), Y.round()),
    "float32": (X.astype("float32"), Y),
    "lone level": (np.column_stack([X[:, 0], np.arange(N) == 3]), Y),
}


@pytest.mark.parametrize("kind", AWKWARD)
def test_loo_equals_quadrature_with_priors_scaled_on_the_other_rows(kind):
    X, y = AWKWARD[kind]
    schemes = {"default": bcv.LOO(), "k alone": bcv.LOO(k_threshold=0.4)}
    result = bcv.compare({"m": bcv.BayesianGLM()}, X, y, cv=schemes)
    values, by_k = (point(result, cv=cv) for cv in schemes)
    assert "psis" in by_k.source
    assert_within_mcse(by_k, normal_glm_scores(X.astype(float), y, each_left_out(N))[0])
    assert_within_mcse(values, normal_glm_scores(X.astype(float), y, each_left_out(N))[0])


def test_leave_one_group_out_likewise():
    groups, y = np.arange(N) // 2, np.r_[6, Y[1:]]
    splits = [(np.flatnonzero(groups != g), np.flatnonzero(groups == g)) for g in range(6)]
    values = point(bcv.compare({"m": bcv.BayesianGLM()}, X, y, groups=groups, cv=bcv.LOO()))
    assert_within_mcse(values, normal_glm_scores(X, y, splits)[0])


@pytest.mark.parametrize("family", ["normal", "poisson", "bernoulli"])
def test_a_tight_prior_moves_with_the_row_that_is_left_out(family):
    x = np.r_[4, X[1:, 0]]
    y = {"normal": x + Y / 3, "poisson": (2 * x + 4).round().clip(0), "bernoulli": x > 0}[family]
    schemes = {"psis": bcv.LOO(refit=False), "each": LeaveOneOut()}
    model = bcv.BayesianGLM(family, prior_scale=0.15)
    result = bcv.compare({"m": model}, x[:, None], y, cv=schemes)
    psis, each = point(result, cv="psis"), point(result, cv="each")
    errors = abs(psis.elpd - each.elpd) / np.hypot(psis.elpd_mcse, each.elpd_mcse)
    assert (errors[~psis.flagged] < 4.5).all()
    assert psis.flagged.sum() <= 1


def test_a_step_that_learns_from_the_rows_is_refitted_without_each():
    X, y = regression(N, 40)
    model = make_pipeline(PCA(2), bcv.BayesianGLM())
    schemes = {"loo": bcv.LOO(), "each": LeaveOneOut(), "waic": bcv.WAIC()}
    result = bcv.compare({"m": model}, X, y, cv=schemes, sampler=QUICK)
    np.testing.assert_array_equal(*(point(result, cv=cv).elpd for cv in ("loo", "each")))
    assert ("m", "waic") not in result.table.index


def test_steps_that_change_nothing_keep_the_shortcut():
    model = make_pipeline(
        PolynomialFeatures(include_bias=False), StandardScaler(), bcv.BayesianGLM()
    )
    result = bcv.compare({"m": model}, X[:, :1], Y, cv=bcv.LOO())
    assert result.table.n_fits.item() < N
    values = point(result)
    assert_within_mcse(values, normal_glm_scores(X[:, :1] ** [1, 2], Y, each_left_out(N))[0])


@pytest.mark.parametrize("seed", range(3))
def test_nearby_moments_equal_those_of_each_set(seed):
    rng = np.random.default_rng(seed)
    columns = np.column_stack([rng.normal(1e7, 1, 9), np.arange(9) == 0, np.r_[1e9, rng.random(8)]])
    trials = np.r_[1, rng.integers(1, 4, 7), 0] * 1.0
    changes = np.vstack([-np.eye(9)[:8], np.eye(9)[8]])
    means, stds = NearbyMoments(columns, trials)(sparse.csr_array(changes))
    for change, mean, std in zip(changes, means, stds, strict=True):
        rows = np.repeat(columns, (trials + change).astype(int), axis=0)
        np.testing.assert_allclose([mean, std], [rows.mean(axis=0), rows.std(axis=0)], rtol=1e-7)
