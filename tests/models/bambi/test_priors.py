"""A fit on some rows has the posterior of the Bambi model that is built on those rows."""

import pickle
import warnings

import bambi as bmb
import numpy as np
import pandas as pd
import pytensor
import pytest
from scipy import sparse, special, stats

import bayescv as bcv
from bayescv.models.adapt import adapt
from bayescv.models.bayesian.chains import Chains
from bayescv.models.options import Context
from bayescv.models.pymc.graphs.interpreter import Program
from tests.support import assert_within_mcse, point

N = 24
HELD_OUT = [0, 7]


def table():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(3, 1, N), "z": rng.normal(size=N)})
    data["g"], data["kind"] = np.repeat(list("abcd"), 6), list("uvw") * 8
    data["y"], data["w"] = data.x + rng.normal(size=N), rng.uniform(0.2, 2, N)
    data["count"], data["won"] = rng.poisson(2, N), rng.integers(2, size=N)
    data.loc[0, ["x", "y"]] = 9.0, 30.0
    return data


DATA = table()
WIDE = bmb.Prior("Normal", mu=1, sigma=7)


def with_later_prior(data):
    model = bmb.Model("y ~ x + z + (1 | g)", data, priors={"z": WIDE})
    model.set_priors({"x": WIDE})
    return model


def with_aliases(data):
    model = bmb.Model("y ~ x + (x | g)", data)
    model.set_alias({"sigma": "s", "x": "slope", "Intercept": "a", "1|g": "u"})
    return model


MODELS = {
    "groups": lambda d: bmb.Model("y ~ x * kind + (z + kind | g)", d),
    "student": lambda d: bmb.Model("y ~ x", d, family="t", center_predictors=False),
    "logit": lambda d: bmb.Model("won ~ x + kind + z:kind + (1 | g)", d, family="bernoulli"),
    "poisson": lambda d: bmb.Model("count ~ x + offset(z)", d, family="poisson"),
    "categorical": lambda d: bmb.Model("kind ~ x + g", d, family="categorical"),
    "distributional": lambda d: bmb.Model(bmb.Formula("y ~ x", "sigma ~ z"), d),
    "weighted": lambda d: bmb.Model("weighted(y, w) ~ x", d),
    "given slope": lambda d: bmb.Model("y ~ x + z", d, priors={"x": WIDE}),
    "set_priors": with_later_prior,
    "aliases": with_aliases,
}


def adapted(model, unit=None):
    return adapt(model, Context(unit=unit))


def log_posterior(model, draws, training, weights=None):
    density = Program([model.density.theta, *model.density.arrays], [model.density.logp])
    weights = model.weights_of(training) if weights is None else weights
    data = model._fit_data(training, weights).arrays
    return np.array([density(theta, *data)[0] for theta in draws])


def near_start(model):
    return model.start + np.random.default_rng(1).uniform(-0.5, 0.5, (4, len(model.start)))


def bambis_log_posterior(whole, built, draws):
    """Evaluate the model `built` on some rows, at parameters centred on the `whole` data."""
    with (
        warnings.catch_warnings(action="ignore"),
        pytensor.config.change_flags(mode="FAST_COMPILE"),
    ):
        built.build()
        start, logp = built.backend.model.initial_point(), built.backend.model.compile_logp()
    for theta in draws:
        pieces = np.split(theta, np.cumsum([value.size for value in start.values()]))
        at = {name: p.reshape(start[name].shape) for name, p in zip(start, pieces, strict=False)}
        for name, part in built.conditional_parameters.items():
            intercept = part.intercept_term.alias or part.intercept_term.name
            for label, term in part.common_terms.items() if built.center_predictors else ():
                centre = whole.conditional_parameters[name].common_terms[label].data.mean(axis=0)
                move = np.dot(term.data.mean(axis=0) - centre, at[term.alias or term.name])
                at[intercept] = at[intercept] + move
        yield logp(at)


@pytest.mark.parametrize("name", MODELS)
def test_the_density_and_its_shift_are_those_of_a_model_built_on_the_training_rows(name):
    whole = MODELS[name](DATA)
    ours, everything = pickle.loads(pickle.dumps(adapted(whole))), np.ones(N)
    training, draws = np.where(np.isin(np.arange(N), HELD_OUT), 0.0, 1.0), near_start(ours)
    theirs = list(bambis_log_posterior(whole, MODELS[name](DATA.drop(HELD_OUT)), draws))
    assert np.ptp(log_posterior(ours, draws, training) - theirs) < 1e-7

    shift = ours.prior_shift(Chains(draws[None], 4, 0), everything)
    unshifted = log_posterior(ours, draws, everything, ours.weights_of(training))
    assert np.ptp(unshifted - theirs) > 1e-3
    assert np.ptp(unshifted + shift(sparse.csr_array([training - 1]))[0] - theirs) < 1e-7


def test_a_row_of_trials_sets_the_scales_until_its_last_trial_is_held_out():
    data = DATA.assign(n=DATA["count"] + 2)
    whole = bmb.Model("p(count, n) ~ x", data, family="binomial")
    ours = adapted(whole, "trial")
    trials, draws = ours.response.trials.astype(float), near_start(ours)
    in_first_row = ours.response.positions == 0
    one_trial = np.eye(len(trials))[0]
    changes = sparse.csr_array(-np.array([one_trial, trials * in_first_row]))
    one_out, row_out = ours.prior_shift(Chains(draws[None], 4, 0), trials)(changes)
    np.testing.assert_allclose(one_out, 0, atol=1e-12)

    training = trials * ~in_first_row
    rest = bmb.Model("p(count, n) ~ x", data.drop(0), family="binomial")
    theirs = list(bambis_log_posterior(whole, rest, draws))
    assert np.ptp(log_posterior(ours, draws, training) - theirs) < 1e-7
    assert np.ptp(log_posterior(ours, draws, trials, training) + row_out - theirs) < 1e-7


def test_single_precision_data_have_their_priors_scaled_too():
    model = adapted(bmb.Model("y ~ x", (DATA[["x", "y"]] + 1000).astype("float32")))
    assert model.priors.names == ["sigma", "x", "Intercept"]


def test_priors_that_the_user_gave_do_not_move():
    noise = bmb.Prior("HalfStudentT", nu=4, sigma=np.std(DATA.y.to_numpy()))
    given = bmb.Model("y ~ x", DATA, priors={"Intercept": WIDE, "x": WIDE, "sigma": noise})
    for model in (given, bmb.Model("y ~ x", DATA, auto_scale=False)):
        ours = adapted(model)
        assert ours.prior_shift(Chains(near_start(ours)[None], 4, 0), np.ones(N)) is None


def test_a_held_out_response_reaches_no_prior_even_of_a_level_that_only_it_has():
    training, densities = np.r_[0.0, np.ones(N - 1)], []
    for y in (30.0, -500.0):
        data = DATA.assign(y=np.r_[y, DATA.y[1:]], kind=["z", *DATA.kind[1:]])
        ours = adapted(bmb.Model("y ~ x + kind", data))
        draws = np.random.default_rng(0).normal(size=(4, len(ours.start)))
        densities.append(log_posterior(ours, draws, training))
    assert np.isfinite(densities).all()
    np.testing.assert_allclose(*densities, rtol=1e-10)


def test_an_automatic_prior_that_follows_another_rule_is_refused(monkeypatch, no_sampling):
    monkeypatch.setattr(bmb.priors.PriorScaler, "STD", 5)
    with pytest.raises(bcv.InputError, match="automatic prior of 'x'"):
        bcv.compare({"m": bmb.Model("y ~ x", DATA)})


def test_an_outlier_does_not_widen_the_priors_that_predict_it(compilations):
    y = np.r_[3.0, np.random.default_rng(0).normal(size=5)]
    folds = [(np.delete(np.arange(6), row), np.array([row])) for row in (0, 1)]
    model = bmb.Model("y ~ 1", pd.DataFrame({"y": y}))
    result = bcv.compare(
        {"m": model}, cv=bcv.Folds(folds, refit=False), sampler={"draws": 5000}, n_jobs=1
    )

    def by_quadrature(row, scaled_on):
        mu, sigma = np.meshgrid(np.linspace(-15, 15, 400), np.geomspace(0.05, 60, 400))
        terms = stats.norm.logpdf(y[:, None, None], mu, sigma)
        log_prior = stats.norm.logpdf(mu, scaled_on.mean(), 2.5 * scaled_on.std())
        log_prior += stats.t.logpdf(sigma / scaled_on.std(), 4) + np.log(sigma)
        joint = log_prior + terms.sum(axis=0)
        return special.logsumexp(joint) - special.logsumexp(joint - terms[row])

    exact = [by_quadrature(row, np.delete(y, row)) for row in (0, 1)]
    assert by_quadrature(0, y) > exact[0] + 9 * point(result).elpd_mcse[0]
    assert_within_mcse(point(result), np.r_[exact, np.full(4, np.nan)])
    assert len(compilations) == 1
