import warnings

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
import xarray as xr
from scipy import special, stats
from sklearn.linear_model import LogisticRegression, Ridge

import bayescv as bcv
from bayescv.models.adapt import adapt
from bayescv.models.options import Context
from tests.support import (
    QUICK,
    assert_within_mcse,
    codes,
    conjugate_covariance,
    conjugate_draws,
    conjugate_model,
    each_left_out,
    exact_scores,
    finding,
    point,
    regression,
    tree,
    with_outlier,
)

X, Y = with_outlier()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def model_of(define, **options):
    with warnings.catch_warnings(action="ignore"), pm.Model(**options) as model:
        define(pm.Normal("mu"))
    return model


def two_variables(mu):
    pm.Normal("a", mu, observed=Y)
    pm.Normal("b", mu, observed=Y)


def hidden(potential, y=Y):
    return lambda mu: pm.Potential("extra", potential(mu, pm.Normal("y", mu, observed=y)))


@pytest.mark.parametrize(
    ("define", "message"),
    [
        (
            lambda mu: pm.CustomDist("y", mu, logp=lambda y, m: -((y - m) ** 2).sum(), observed=Y),
            "joint",
        ),
        (lambda mu: pm.Normal("y", mu, observed=Y, total_size=100), "total_size"),
        (
            lambda mu: pm.Potential("y", pm.logp(pm.Normal.dist(mu), Y)),
            r"Bayes\(model, var_name='y'\)",
        ),
        (hidden(lambda mu, y: -((y - mu) ** 2)), "depends on the observed data"),
        (hidden(lambda mu, y: pm.logp(pm.Normal.dist(mu), Y)), "array of data"),
        (hidden(lambda mu, y: pm.logp(pm.Normal.dist(mu), Y[:7])), "array of data"),
        (hidden(lambda mu, y: 5 * pm.logcdf(pm.Normal.dist(mu), 2.0)), "distribution function"),
        (two_variables, r"several observed variables \(a, b\)"),
        (
            lambda mu: pm.Normal("y", mu + np.where(Y[7] == Y, np.nan, 0), observed=Y),
            "NaN in rows 7",
        ),
        (lambda mu: pm.Poisson("y", pt.exp(mu), observed=[1, 2, -1]), "infinite in rows 2"),
        (lambda mu: pm.Binomial("y", 9, logit_p=mu, observed=[1, 2]), "unit='trial'"),
        (lambda mu: pm.Normal("z", pm.Normal("y", mu, observed=Y)), "depends on the response"),
        (
            lambda mu: pm.Normal("y", pm.Censored("z", pm.Normal.dist(mu), 0, None), observed=Y),
            "censored but not observed",
        ),
        (
            lambda mu: pm.Simulator(
                "y", lambda rng, m, size: rng.normal(m, 1, size), mu, observed=Y
            ),
            "Simulator",
        ),
    ],
)
def test_what_cannot_be_scored_is_refused_before_any_sampling(define, message, no_sampling):
    with pytest.raises(bcv.InputError, match=f"Model 'bad'.*{message}"):
        bcv.compare({"fine": conjugate_model(X, Y), "bad": model_of(define)})


def test_a_model_of_other_data_than_y_is_refused(no_sampling):
    with pytest.raises(bcv.InputError, match="in order"):
        bcv.compare({"m": conjugate_model(X, Y), "ridge": Ridge()}, X[::-1], Y[::-1])


def state_of(model):
    variables = list(model.named_vars.values())
    shared = [v for v in pytensor.graph.graph_inputs(variables) if hasattr(v, "get_value")]
    values = [v.get_value(borrow=True) for v in shared]
    return (
        pytensor.dprint(variables, id_type="id", file="str"),
        [str(getattr(getattr(v, "bit_generator", v), "state", v)) for v in values],
        str([model.basic_RVs, model.potentials, model.rvs_to_initial_values]),
    )


def test_one_compilation_no_change_to_the_model_and_the_same_table_again(compilations, capfd):
    with pm.Model() as model:
        beta = pm.Normal("beta", 0, 3, shape=2, initval=[1, 1])
        pm.Normal("y", pm.Data("X", X) @ beta, 1, observed=pm.Data("data", Y))
    before = state_of(model)
    first = bcv.compare({"m": model}, sampler=QUICK, n_jobs=1)
    assert first.table.n_refit.sum() > 0
    assert state_of(model) == before
    second = bcv.compare({"m": model}, sampler=QUICK, n_jobs=2)
    pd.testing.assert_frame_equal(second.table, first.table, check_exact=True)
    assert len(compilations) == 1
    assert not bcv.compare({"m": model}, sampler=QUICK, seed=1).table.equals(first.table)
    assert capfd.readouterr() == ("", "")


def test_a_held_out_row_with_an_invalid_parameter_does_not_truncate_the_posterior(rng):
    x = np.r_[np.linspace(0, 1, 30), 20.0]
    y = np.r_[rng.poisson(20 - 15 * x[:30]), 0]
    with pm.Model() as model:
        pm.Poisson("y", 20 + pm.Normal("slope", 0, 20) * x, observed=y)
    result = bcv.compare({"m": model}, cv=[(np.arange(29), np.array([29]))])
    grid = np.linspace(-20, -5, 3000)
    log_post = (
        stats.poisson.logpmf(y[:29, None], 20 + x[:29, None] * grid).sum(axis=0) - grid**2 / 800
    )
    assert point(result).prediction[29] == pytest.approx(
        20 + special.softmax(log_post) @ grid, abs=0.1
    )
    assert "poor_fit" not in codes(result)


@pytest.mark.slow
def test_a_held_out_row_that_overflows_does_not_reach_the_gradient(rng):
    x = np.r_[np.linspace(-1, 1, 30), 5000.0]
    y = np.r_[rng.poisson(np.exp(1 + x[:30])), 0]

    def fitted(rows):
        with pm.Model() as model:
            pm.ZeroInflatedPoisson("y", 0.9, pt.exp(1 + pm.Normal("b") * x[rows]), observed=y[rows])
        return bcv.compare({"m": model}, cv=[(np.arange(29), np.array([29]))])

    with_row, without = fitted(slice(None)), fitted(slice(30))
    assert "poor_fit" not in codes(with_row)
    assert_within_mcse(point(with_row).isel(obs=slice(30)), point(without).elpd.values)


@pytest.mark.parametrize("likelihood", ["normal", "poisson"])
def test_missing_responses_keep_the_labels_of_the_other_rows(likelihood):
    y = np.array([3, 2, np.nan, 4, 3, 2, 3, 4, 3, 60, 2, 3])
    with (
        warnings.catch_warnings(action="ignore"),
        pm.Model(coords={"row": list("abcdefghijkl")}) as model,
    ):
        if likelihood == "normal":
            pm.Normal("y", pm.Normal("mu", 0, 9), 3, observed=y, dims="row")
        else:
            pm.Poisson("y", pm.Gamma("mu", 2, 0.5), observed=y, dims="row")
    result = bcv.compare({"m": bcv.Bayes(model, var_name="y")}, cv=bcv.LOO())
    assert "".join(point(result).obs.values) == "abdefghijkl"
    assert finding(result, "high_pareto_k").rows == ("j",)
    assert finding(result, "missing_response").rows == ("c",)
    seen = y[~np.isnan(y)]
    exact = stats.nbinom.logpmf(seen, 2 + seen.sum() - seen, 10.5 / 11.5)
    if likelihood == "normal":
        exact = exact_scores(81 + 9 * np.eye(11), seen, each_left_out(11))[0]
    assert_within_mcse(point(result), exact)


def test_a_missing_censored_response_is_not_sampled():
    y = np.r_[np.nan, np.minimum(Y[:15], 1.5)]

    def scored(values):
        model = model_of(
            lambda mu: pm.Censored("y", pm.Normal.dist(mu), None, 1.5, observed=values)
        )
        return bcv.compare({"m": model}, cv=bcv.LOO(), sampler=QUICK)

    result = scored(y)
    assert not codes(result) & {"poor_fit", "retried_fit"}
    assert_within_mcse(point(result), point(scored(y[1:])).elpd.values)


def test_several_variables_are_chosen_added_or_stacked(rng):
    a, b = rng.normal(1, 1, (2, 12))
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 3)
        pm.Normal("a", mu, observed=a)
        pm.Normal("b", mu, observed=b)
    y, covariance = np.r_[a, b], conjugate_covariance(np.ones((24, 1)))
    one_out = exact_scores(covariance, y, each_left_out(24))[0]

    def scored(**options):
        return point(bcv.compare({"m": bcv.Bayes(model, **options)}, cv=bcv.LOO()))

    assert_within_mcse(scored(var_name="b"), one_out[12:])
    stacked = scored(var_name=["a", "b"], combine="stack")
    assert_within_mcse(stacked, one_out)
    assert stacked.obs.values[12] == "b[0]"
    whole = stats.multivariate_normal(cov=covariance).logpdf(y)
    rest = stats.multivariate_normal(cov=covariance[2:, 2:])
    pairs = np.array([whole - rest.logpdf(np.delete(y, [i, i + 12])) for i in range(12)])
    assert_within_mcse(scored(var_name=["a", "b"], combine="add"), pairs)
    with pytest.raises(bcv.InputError, match="combine='add'"):
        scored(var_name=["a", "b"])

    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 3), observed=np.column_stack([a, b]))
    assert_within_mcse(scored(), one_out.reshape(2, 12).T.ravel())
    assert_within_mcse(scored(by="row"), pairs)


def test_discrete_latent_variables_are_sampled():
    y = np.array([-1.1, -0.4, 0.3, 0.2, 1.4, 0.9])
    with pm.Model() as model:
        centre = pm.Normal("mu") + pm.Bernoulli("shifted", 0.5)
        pm.Normal("y", centre, 1, observed=y)
    result = bcv.compare({"m": model}, cv={"loo": bcv.LOO(), "half": 2}, sampler=QUICK)

    def evidence(values):
        covariance = 1 + np.eye(len(values))
        return np.logaddexp(
            *(stats.multivariate_normal(cov=covariance).logpdf(values - s) for s in (0, 1))
        )

    exact = np.array([evidence(y) - evidence(np.delete(y, i)) for i in range(6)])
    assert_within_mcse(point(result, cv="loo"), exact)
    assert result.table.elpd["m", "half"] == pytest.approx(exact.sum(), abs=2)


def test_a_poor_fit_is_retried_and_then_reported():
    with pm.Model() as model:
        a, b = pm.Flat("a"), pm.Flat("b")
        pm.Normal("y", a + b, observed=Y[:8])
    with pytest.warns(bcv.ConvergenceWarning, match="R-hat"):
        result = bcv.compare({"m": model}, cv=bcv.WAIC(), sampler=QUICK | {"max_treedepth": 3})
    assert finding(result, "poor_fit").model == "m"


def test_a_fit_that_passes_on_its_retry_is_scored_rightly_and_noted():
    X, y = regression(20, 2)
    # Steps this long are mostly rejected, and the retry takes shorter ones.
    careless = QUICK | {"target_accept": 0.05}
    result = bcv.compare({"m": conjugate_model(X, y)}, cv=bcv.LOO(), sampler=careless)
    assert finding(result, "retried_fit").model == "m"
    assert "poor_fit" not in codes(result)
    assert result.fits["m"]["posterior"].sizes["draw"] == QUICK["draws"]
    assert_within_mcse(
        point(result), exact_scores(conjugate_covariance(X), y, each_left_out(20))[0]
    )


def test_a_potential_without_data_is_kept_as_a_prior_and_noted(rng):
    y = rng.normal(2, 1, 8)
    model = model_of(hidden(lambda mu, _: -1.5 * mu**2, y))
    result = bcv.compare(
        {"m": model, "vouched": bcv.Bayes(model, potentials="prior")}, cv=bcv.LOO()
    )
    assert [found.model for found in result.findings if found.code == "potential_as_prior"] == ["m"]
    assert_within_mcse(point(result), exact_scores(1 / 4 + np.eye(8), y, each_left_out(8))[0])


def test_a_likelihood_that_may_be_a_probability_or_a_density_is_noted(rng):
    y = rng.integers(-6, 6, 15)

    def wide_normal(mu):
        pm.CustomDist("y", mu, logp=lambda y, m: pm.logp(pm.Normal.dist(m, 3), y), observed=y)

    known = model_of(lambda mu: pm.Normal("y", mu, 3, observed=y))
    result = bcv.compare({"m": model_of(wide_normal), "known": known}, cv=bcv.LOO(), sampler=QUICK)
    assert [found.model for found in result.findings if found.code == "unknown_measure"] == ["m"]
    assert result.table.elpd_diff.notna().all()


def test_codes_match_the_labels_of_a_classifier_in_either_direction(rng):
    x = rng.normal(size=(60, 1))
    won = rng.random(60) < special.expit(2 * x[:, 0])
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Normal("b") * x[:, 0], observed=won)
    models = {"m": model, "logistic": LogisticRegression()}
    first, second = (
        bcv.compare(models, x, np.where(won, *names), cv=bcv.LOO())
        for names in (["z", "a"], ["a", "z"])
    )
    np.testing.assert_allclose(first.table.mse, second.table.mse, atol=1e-4)
    np.testing.assert_allclose(point(first).prediction, 1 - point(second).prediction)
    assert first.table.mse.max() < 0.22


def test_a_probability_is_not_ranked_against_a_density(rng):
    y = rng.poisson(4, 30)
    models = {
        "poisson": model_of(lambda mu: pm.Poisson("y", pt.exp(mu), observed=y)),
        "normal": model_of(lambda mu: pm.Normal("y", 4 + mu, 2, observed=y)),
    }
    result = bcv.compare(models, cv=bcv.LOO(), sampler=QUICK)
    assert result.table.elpd_diff.isna().all()
    assert result.table.mse_diff.notna().all()
    assert "mixed_measures" in codes(result)
    assert result.verdict.metric == "mse"
    for ask in (result.weights, lambda: result.select(metric="elpd")):
        with pytest.raises(bcv.InputError, match="densities"):
            ask()


def test_a_student_t_with_one_degree_of_freedom_has_no_mse():
    result = bcv.compare(
        {"m": model_of(lambda mu: pm.StudentT("y", 1, mu=mu, observed=Y))}, cv=bcv.LOO()
    )
    assert np.isnan(result.table.mse.item())
    assert np.isfinite(result.table.elpd.item())
    assert "no_mean" in codes(result)


class TestOwnDraws:
    @pytest.fixture(scope="class")
    @classmethod
    def idata(cls):
        return pm.sample(
            600,
            tune=350,
            chains=2,
            target_accept=0.9,
            model=conjugate_model(X, Y),
            random_seed=0,
            quiet=True,
        )

    def test_they_are_used_and_refits_inherit_their_settings(self, idata):
        result = bcv.compare({"m": bcv.Bayes(conjugate_model(X, Y), idata)}, cv=bcv.LOO())
        assert result.fits["m"] is idata
        settings = result._record.settings["samplers"]["m"]
        assert [settings[name] for name in ("draws", "tune", "chains", "target_accept")] == [
            600,
            350,
            2,
            0.9,
        ]
        assert_within_mcse(
            point(result), exact_scores(conjugate_covariance(X), Y, each_left_out(20))[0]
        )

    @pytest.mark.parametrize(
        ("features", "y", "message"),
        [(X, Y + 1, "other values"), (X * 1.01, Y, "does not follow"), (X[:, :1], Y, "shape")],
    )
    def test_those_of_another_model_are_refused(self, idata, features, y, message):
        with pytest.raises(bcv.InputError, match=message):
            bcv.compare({"m": bcv.Bayes(conjugate_model(features, y), idata)})

    def test_thinned_ones_pass_on_the_length_of_their_run(self, idata):
        numbered = conjugate_draws(X, Y, n_draws=2400)["posterior"].to_dataset()
        other = xr.DataTree.from_dict({"posterior": numbered.assign_coords(draw=range(1, 601))})
        for whole in (idata, other):
            thinned = bcv.Bayes(conjugate_model(X, Y), whole.isel(draw=slice(None, None, 5)))
            assert adapt(thinned, Context()).traits.sampler["draws"] == 600

    def test_those_of_compound_steps_are_accepted(self):
        def built(y):
            return model_of(lambda mu: pm.Normal("y", mu + pm.Normal("b") * X[:, 1], observed=y))

        with pytensor.config.change_flags(mode="FAST_COMPILE"), built(Y) as model:
            steps = [pm.NUTS([model["mu"]]), pm.Metropolis([model["b"]])]
            idata = pm.sample(200, tune=100, chains=1, step=steps, random_seed=0, quiet=True)
        assert bcv.compare({"m": bcv.Bayes(model, idata)}, cv=bcv.WAIC()).fits["m"] is idata
        del idata["observed_data"]
        with pytest.raises(bcv.InputError, match="does not follow"):
            bcv.compare({"m": bcv.Bayes(built(Y + 1), idata)})

    def test_those_of_a_variational_fit_are_refused(self, no_sampling):
        with pytensor.config.change_flags(mode="FAST_COMPILE"), conjugate_model(X, Y) as model:
            idata = pm.ADVI(random_seed=0).approx.sample(100)
        with pytest.raises(bcv.InputError, match="approximation"):
            bcv.compare({"m": bcv.Bayes(model, idata)})

    def test_mean_field_draws_of_unknown_origin_are_told_from_exact_ones(self, rng):
        design = X + np.array([0, 3])
        model, precision = conjugate_model(design, Y), design.T @ design + np.eye(2) / 9
        best = rng.normal(
            np.linalg.solve(precision, design.T @ Y), np.diag(precision) ** -0.5, (1, 1000, 2)
        )
        bcv.compare({"m": bcv.Bayes(model, conjugate_draws(design, Y))}, cv=bcv.WAIC())
        with pytest.raises(bcv.InputError, match="not its shape"):
            bcv.compare({"m": bcv.Bayes(model, tree(posterior={"beta": best}))})

    def test_those_of_another_sampler_are_checked_by_their_gradient(self):
        model = conjugate_model(X, Y)
        bcv.compare({"m": bcv.Bayes(model, conjugate_draws(X, Y))}, cv=bcv.WAIC())
        with pytest.raises(bcv.InputError, match="does not follow"):
            bcv.compare({"m": bcv.Bayes(model, conjugate_draws(X, Y, np.arange(20) < 19))})
