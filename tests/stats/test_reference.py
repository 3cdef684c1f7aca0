"""Against R's loo 2.9.0."""

import json

import numpy as np
import pytest

import bayescv as bcv
from tests.support import FILES, point, stored

R = json.loads((FILES / "loo_r.json").read_text())
MATRICES = {name: values.astype(float) for name, values in np.load(FILES / "log_lik.npz").items()}


@pytest.fixture(scope="module")
def result():
    return bcv.compare({name: stored(MATRICES[name]) for name in R["models"]})


@pytest.mark.parametrize("name", R["models"])
def test_psis_waic_and_differences_equal_r(result, name):
    expected, loo, waic = R["models"][name], *(result.table.loc[name, cv] for cv in ("loo", "waic"))
    found = {
        "elpd_loo_i": point(result, name, "loo").elpd,
        "pareto_k": point(result, name, "loo").pareto_k,
        "elpd_loo": loo.elpd,
        "elpd_loo_se": loo.elpd_se,
        "p_loo": loo.p_eff,
        "elpd_waic_i": point(result, name, "waic").elpd,
        "elpd_waic": waic.elpd,
        "p_waic": waic.p_eff,
        "elpd_diff": loo.elpd_diff,
        "elpd_diff_se": loo.elpd_diff_se,
    }
    assert found.keys() == expected.keys()
    for key, value in found.items():
        np.testing.assert_allclose(value, expected[key], atol=1e-9, rtol=0, err_msg=key)


@pytest.mark.parametrize("shift", [0, 800])
def test_stacking_equals_r_at_any_level(shift):
    result = bcv.compare({name: stored(MATRICES[name] - shift) for name in R["models"]})
    assert result.weights("loo").to_dict() == pytest.approx(R["stacking"], abs=0.01)
    assert result.weights("loo", "pseudo-bma+").sum() == pytest.approx(1)


def test_arviz_accepts_the_converted_scores(result):
    import arviz as az

    converted = result.to_arviz("loo")
    compared = az.compare(converted, round_to="none")
    assert list(compared.index) == ["cubic", "quadratic", "linear"]
    assert compared.elpd["linear"] == pytest.approx(R["models"]["linear"]["elpd_loo"])
    assert az.plot_khat(converted["linear"], backend="matplotlib") is not None
