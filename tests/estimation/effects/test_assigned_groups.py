"""Arms that were given to whole groups, against Welch's interval on the groups' means."""

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures

import bayescv as bcv
from tests.support import QUICK

FLAT = bcv.BayesianLinear(1e-6)


def shops(n_shops, size, seed=0):
    rng = np.random.default_rng(seed)
    shop = rng.permutation(n_shops * size) % n_shops
    return shop, 2 * rng.normal(size=n_shops)[shop] + rng.normal(size=len(shop))


def effect(arm, y, shop, model=FLAT, **options):
    X = pd.DataFrame({"arm": arm})
    return bcv.compare({"m": model}, X, y, cv=2, groups=shop, n_jobs=1, **options).effect("arm")


def half_width(row):
    return (row.high - row.low) / 2


def of_means(y, shop, arm, weights=None):
    """Give half of the t interval from equally many groups in each arm."""
    weights = np.ones(len(y)) if weights is None else weights
    means = np.bincount(shop, weights * y) / np.bincount(shop, weights)
    arms = np.bincount(shop, arm) > 0
    return np.ptp(stats.ttest_ind(means[arms], means[~arms]).confidence_interval()) / 2


@pytest.mark.parametrize(("n_shops", "size"), [(6, 40), (20, 50), (300, 3)])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_interval_is_that_of_the_groups_means(n_shops, size, is_weighted):
    shop, y = shops(n_shops, size)
    weights = 1.0 + pd.Series(shop).groupby(shop).cumcount().to_numpy() % 3 * is_weighted
    found = effect(shop % 2, y, shop, sample_weight=weights).loc[1]
    # A covariance from 10,000 draws and a quantile of them are each good to about 1.5%.
    assert half_width(found) == pytest.approx(of_means(y, shop, shop % 2, weights), rel=0.08)


def test_intervals_cover_with_unequal_groups_and_a_few_stray_rows():
    covered = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        shop = np.repeat(np.arange(14), rng.integers(3, 25, 14))
        arm = (shop < 5) ^ (rng.random(len(shop)) < 0.05)
        found = effect(arm, rng.normal(size=14)[shop] + rng.normal(size=len(shop)), shop).iloc[1]
        covered.append(found.low < 0 < found.high)
    assert sum(covered) >= stats.binom.ppf(1e-4, 60, 0.95)


def test_covariates_of_whole_groups_take_degrees_of_freedom():
    ratios = []
    for seed in range(12):
        shop, y = shops(16, 10, seed)
        design = np.column_stack(
            [np.arange(16) % 2, np.random.default_rng(seed + 99).normal(size=(16, 6))]
        )
        noise = np.random.default_rng(seed).normal(size=(160, 7)) * [0, *[1e-3] * 6]
        result = bcv.compare({"m": FLAT}, design[shop] + noise, y, cv=2, groups=shop, n_jobs=1)
        design = np.column_stack([design, np.ones(16)])
        squares = np.linalg.lstsq(design, np.bincount(shop, y) / 10)[1].item()
        se = np.sqrt(squares / 8 * np.linalg.inv(design.T @ design)[0, 0])
        ratios.append(half_width(result.effect(0).iloc[1]) / (stats.t.ppf(0.975, 8) * se))
    # One sandwich is about 20% from the regression on the groups' means, and 30% under it without.
    assert np.mean(ratios) == pytest.approx(1, abs=3 * 0.2 / np.sqrt(12))


def test_arms_that_were_given_within_groups_keep_the_posterior():
    shop, y = shops(4, 50)
    arm = pd.Series(shop).groupby(shop).cumcount() % 2
    pd.testing.assert_frame_equal(effect(arm, y, shop), effect(arm, y, None))


def test_arms_within_sites_of_unequal_size_and_share_are_not_refused():
    shop = np.repeat([0, 1, 2], [1000, 60, 60])
    arm = (np.arange(1120) % 4 < np.array([2, 1, 3])[shop]) * 1
    y = np.random.default_rng(0).normal(size=1120)
    pd.testing.assert_frame_equal(effect(arm, y, shop), effect(arm, y, None))


def test_an_effect_on_the_treated_allows_for_the_groups_too():
    shop, y = shops(12, 40)
    X = pd.DataFrame({"arm": shop % 2, "x": np.random.default_rng(1).normal(size=480) + shop % 2})
    model = make_pipeline(PolynomialFeatures(interaction_only=True, include_bias=False), FLAT)
    result = bcv.compare({"m": model}, X, y, cv=2, groups=shop)
    treated, everyone = (result.effect("arm", among=rows).loc[1] for rows in (X.arm == 1, None))
    assert half_width(treated) == pytest.approx(half_width(everyone), rel=0.15)


def test_each_segment_goes_by_its_own_groups():
    shop, y = shops(36, 20)
    X = pd.DataFrame({"arm": shop % 2, "north": (shop < 8).astype(int)})
    model = make_pipeline(PolynomialFeatures(interaction_only=True, include_bias=False), FLAT)
    table = bcv.compare({"m": model}, X, y, cv=3, groups=shop).effect("arm", by="north")
    for north, inside in enumerate([shop >= 8, shop < 8]):
        own = np.unique(shop[inside], return_inverse=True)[1]
        exact = of_means(y[inside], own, X.arm[inside])
        assert half_width(table.loc[north, 1]) == pytest.approx(exact, rel=0.08)


@pytest.mark.parametrize("unit", ["row", "trial"])
def test_counts_that_vary_between_groups(unit):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"shop": range(16), "arm": np.arange(16) % 2, "visitors": 2000})
    data["orders"] = rng.binomial(2000, rng.uniform(0.1, 0.3, 16))
    model = bmb.Model("p(orders, visitors) ~ arm", data, family="binomial")
    options = {"cv": bcv.LOO(refit=False), "groups": data.shop, "unit": unit}
    found = bcv.compare({"m": model}, **options).effect("arm").loc[1]
    exact = of_means(data.orders / 2000, data.shop, data.arm)
    # From 2,000 effective draws, a covariance and a quantile are each good to about 3%.
    assert half_width(found) == pytest.approx(exact, rel=0.17)


def test_a_level_in_one_group_needs_a_model_of_the_groups():
    shop, y = shops(8, 10)
    with pytest.raises(bcv.InputError, match="level 1 rests on one group"):
        effect((shop == 0).astype(int), y, shop)
    data = pd.DataFrame({"shop": shop, "arm": (shop == 0).astype(int), "y": y})
    models = {"pooled": bmb.Model("y ~ arm", data), "m": bmb.Model("y ~ arm + (1|shop)", data)}
    table = bcv.compare(models, cv=bcv.LOO(refit=False), groups=shop, sampler=QUICK).effect("arm")
    assert table.attrs["model"] == "m"


def test_one_group_to_each_arm_is_no_varying_intercept():
    shop, y = shops(2, 20)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mean", 0, 9, shape=2)[pm.Data("arm", shop)], 1, observed=y)
    result = bcv.compare({"m": model}, cv=bcv.LOO(refit=False), groups=shop, sampler=QUICK)
    with pytest.raises(bcv.InputError, match="rests on one group"):
        result.effect("arm")


def test_replicates_add_up_within_a_group():
    shop, y = shops(20, 10)
    model = bmb.Model("weighted(y, w) ~ arm", pd.DataFrame({"y": y, "w": 4, "arm": shop % 2}))
    found = bcv.compare({"m": model}, cv=bcv.LOO(refit=False), groups=shop).effect("arm").loc[1]
    assert half_width(found) == pytest.approx(of_means(y, shop, shop % 2), rel=0.17)


def test_a_small_arm_leaves_the_interval_between_large_ones_alone():
    shop, y = shops(42, 5)
    X = pd.DataFrame({"arm": np.where(shop < 40, shop % 2, 2)})
    model = make_pipeline(OneHotEncoder(drop="first", sparse_output=False), FLAT)
    found = bcv.compare({"m": model}, X, y, cv=bcv.LOO(), groups=shop).effect("arm").loc[1]
    large = shop < 40
    assert half_width(found) == pytest.approx(
        of_means(y[large], shop[large], X.arm[large]), rel=0.1
    )


def test_segments_of_a_trend_rest_on_all_groups():
    shop, y = shops(20, 10)
    X = pd.DataFrame({"arm": shop % 2, "size": shop / 10 - 0.95})
    model = make_pipeline(PolynomialFeatures(interaction_only=True, include_bias=False), FLAT)
    result = bcv.compare({"m": model}, X, y, cv=2, groups=shop)
    table, overall = result.effect("arm", by="size", bins=20), result.effect("arm").loc[1]
    assert half_width(table.xs(1, level="arm").iloc[10]) == pytest.approx(
        half_width(overall), rel=0.1
    )
