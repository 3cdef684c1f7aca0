"""A potential that holds likelihood is scored as the observed variable that it stands for."""

import re

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import bayescv as bcv
from bayescv.models.adapt import adapt
from bayescv.models.bayesian.chains import Chains
from bayescv.models.options import Context
from bayescv.stats.draws import Need
from tests.support import (
    QUICK,
    assert_within_mcse,
    built,
    codes,
    conjugate_covariance,
    conjugate_model,
    each_left_out,
    exact_scores,
    finding,
    point,
    with_outlier,
)

X, Y = with_outlier()
TIME = np.random.default_rng(0).exponential(2, 20)
SEEN, CENSORED = np.minimum(TIME, 2.5), TIME > 2.5


def in_a_potential(finish=lambda terms: terms):
    def define():
        mean = X @ pm.Normal("beta", 0, 3, shape=2)
        pm.Potential("terms", finish(pm.logp(pm.Normal.dist(mean, 1), Y)))

    return bcv.Bayes(built(define), var_name="terms")


def test_a_potential_equals_the_closed_form_with_or_without_a_final_sum():
    models = {"m": in_a_potential(), "sum": in_a_potential(pt.sum), "twin": conjugate_model(X, Y)}
    halves = [(np.arange(10), np.arange(10, 20)), (np.arange(10, 20), np.arange(10))]
    result = bcv.compare(models, cv={"loo": bcv.LOO(), "folds": halves}, sampler=QUICK)
    for scheme, splits in {"loo": each_left_out(20), "folds": halves}.items():
        exact = exact_scores(conjugate_covariance(X), Y, splits)[0]
        for model in ("m", "sum"):
            assert_within_mcse(point(result, model, scheme), exact)
    table = result.table.xs("loo", level="cv")
    assert table.n_refit["m"] >= 1
    assert table.mse.isna().to_dict() == {"m": True, "sum": True, "twin": False}
    assert "a potential gives a density" in finding(result, "no_mean").message
    assert "beta" in result.fits["m"]["posterior"]


def test_a_lag_among_a_potentials_data_is_found():
    series = np.random.default_rng(0).normal(size=61).cumsum()
    for past, lag in [(series[:-1], 1), (np.cos(np.arange(60) ** 2), None)]:
        with pm.Model() as model:
            pm.Potential("terms", pm.logp(pm.Normal.dist(pm.Normal("a") * past), series[1:]))
        assert adapt(bcv.Bayes(model, var_name="terms"), Context()).traits.lag == lag


def events_and_a_potential():
    dist = pm.Exponential.dist(rate := pm.Gamma("rate", 2, 2))
    pm.Exponential("events", rate, observed=SEEN[~CENSORED])
    pm.Potential("survival", pt.log1mexp(pm.logcdf(dist, SEEN[CENSORED])))


def censored():
    pm.Censored("y", pm.Exponential.dist(pm.Gamma("rate", 2, 2)), None, 2.5, observed=SEEN)


def test_events_and_a_potential_for_the_censored_rows_equal_their_censored_twin():
    named = {"var_name": ["events", "survival"], "censored": CENSORED, "normalised": True}
    models = {"m": bcv.Bayes(built(events_and_a_potential), **named), "twin": built(censored)}
    result = bcv.compare(models, cv=bcv.LOO(), sampler=QUICK)
    others = stats.lomax(2 + (~CENSORED).sum() - ~CENSORED, scale=2 + SEEN.sum() - SEEN)
    for model in models:
        exact = np.where(CENSORED, others.logsf(SEEN), others.logpdf(SEEN))
        assert_within_mcse(point(result, model), exact)
    assert not codes(result) & {"mixed_measures", "unknown_measure"}
    assert result.table.elpd_diff.notna().all()


def test_a_potential_may_add_to_the_rows_of_an_observed_variable():
    def truncated_by_hand():
        mu = pm.Normal("mu")
        y = pm.Normal("y", mu, observed=TIME)
        pm.Potential("kept", -pm.logcdf(pm.Normal.dist(-mu), 0 * y))

    model, grid = built(truncated_by_hand), np.linspace(-4, 5, 400)[:, None]
    with pytest.raises(bcv.InputError, match="Score both"):
        bcv.compare({"m": bcv.Bayes(model, var_name="kept")})
    both = bcv.Bayes(model, var_name=["y", "kept"], combine="add")
    result = bcv.compare({"m": both}, y=TIME, cv=bcv.LOO(), sampler=QUICK)
    terms = stats.truncnorm.logpdf(TIME, -grid, np.inf, grid)
    whole = terms.sum(axis=1, keepdims=True) + stats.norm.logpdf(grid)
    assert_within_mcse(
        point(result), special.logsumexp(whole) - special.logsumexp(whole - terms, 0)
    )
    assert np.isnan(point(result).pit).all()


def test_refusals_name_the_remedy(no_sampling):
    model, names = built(events_and_a_potential), ["events", "survival"]
    for models, message in [
        ({"m": model}, r"var_name=\['events', 'survival'\]"),
        ({"m": in_a_potential(pt.logsumexp)}, "no plain sum of rows"),
        ({"m": bcv.Bayes(model, var_name=names), "twin": built(censored)}, "censored=mask"),
        ({"m": bcv.Bayes(model, var_name=names, censored=~CENSORED)}, "rows of the potential"),
    ]:
        with pytest.raises(bcv.InputError, match=message):
            bcv.compare(models)


LEVEL = np.random.default_rng(1).normal(1, 1.5, 12)
COUNTS = np.array([1, 2, 4, 1, 3])


def normal(mu, y=LEVEL, sigma=1):
    return pm.logp(pm.Normal.dist(mu, sigma), y)


def mixed(mu, axis):
    return pt.stack([np.log(0.3) + normal(mu), np.log(0.7) + normal(-mu, sigma=2)], axis=axis)


def counts(mu):
    return pm.logp(pm.Poisson.dist(pt.exp(mu)), COUNTS)


def half_seen(mu):
    return pt.log(1 + pt.exp(-pt.exp(mu))) - np.log(2)


def multiples(mu):
    return pt.stack([n * mu for n in range(5)])


def exact_rows(mu):
    plain, rate = stats.norm.logpdf(LEVEL, mu), np.exp(mu)
    return {
        "plain": plain,
        "scale": stats.norm.logpdf(LEVEL, 0, rate),
        "twice": plain + stats.norm.logpdf(2 * LEVEL, mu),
        "mixed": np.log(0.3 * np.exp(plain) + 0.7 * stats.norm.pdf(LEVEL, -mu, 2)),
        "zeros": np.r_[stats.poisson.logpmf(COUNTS, rate), [np.log((1 + np.exp(-rate)) / 2)] * 7],
        "positive": stats.truncnorm.logpdf(abs(LEVEL), -mu, np.inf, mu),
        "labels": special.log_expit(np.r_[mu * COUNTS, -mu * COUNTS[:3]]),
        "classes": np.log(special.softmax(mu * np.arange(5.0))[COUNTS]),
    }


# Each gives its potentials by name, the rows that they stand for, and which suggestion is right.
FORMS = {
    "priors on both sides": (
        lambda mu: {"a": -(mu**2), "terms": normal(mu).sum(), "z": pt.log(pt.sigmoid(mu))},
        *("plain", 0),
    ),
    "two sets of rows": (
        lambda mu: {
            "a": normal(mu, LEVEL[:5]),
            "prior": -(mu**2),
            "b": normal(mu, LEVEL[5:]).sum(),
        },
        *("plain", 0),
    ),
    "equal sets": (lambda mu: {"a": normal(mu, LEVEL[:6]), "b": normal(mu, LEVEL[6:])}, "plain", 1),
    "two terms a row": (lambda mu: {"a": normal(mu), "b": normal(mu, 2 * LEVEL)}, "twice", 0),
    "a loop": (
        lambda mu: {f"row {n}": normal(mu, y) for n, y in enumerate(LEVEL)} | {"z": -(mu**2)},
        *("plain", 0),
    ),
    "a stacked loop": (
        lambda mu: {"terms": pt.stack([normal(mu, y) for y in LEVEL]).sum(), "z": -(mu**2)},
        *("plain", 0),
    ),
    "two sums": (
        lambda mu: {"terms": normal(mu, LEVEL[:5]).sum() + normal(mu, LEVEL[5:]).sum()},
        *("plain", 0),
    ),
    "by hand": (
        lambda mu: {
            "terms": -pt.sum((LEVEL / pt.exp(mu)) ** 2) / 2 - 12 * mu - 6 * np.log(2 * np.pi)
        },
        *("scale", 0),
    ),
    "a count of zeros": (
        lambda mu: {"terms": counts(mu).sum() + 7 * half_seen(mu)},
        *("zeros", 0),
    ),
    "the constants apart": (
        lambda mu: {
            "squares": -pt.sum((LEVEL / pt.exp(mu)) ** 2) / 2,
            "rest": -12 * mu - 6 * np.log(2 * np.pi),
        },
        *("scale", 0),
    ),
    "truncated rows": (
        lambda mu: {"a": normal(mu, abs(LEVEL)), "b": -12 * pm.logcdf(pm.Normal.dist(-mu), 0)},
        *("positive", 0),
    ),
    "an index for each label": (
        lambda mu: {
            "ones": pt.log(pt.sigmoid(multiples(mu)[COUNTS])),
            "zeros": pt.log1p(-pt.sigmoid(multiples(mu)[COUNTS[:3]])),
        },
        *("labels", 0),
    ),
    "a truncated prior": (
        lambda mu: {"terms": normal(mu), "z": -pm.logcdf(pm.Normal.dist(mu), 1.5)},
        *("plain", 0),
    ),
    "an index": (
        lambda mu: {"terms": pt.special.log_softmax(mu * np.arange(5.0))[COUNTS], "z": -(mu**2)},
        *("classes", 0),
    ),
    "logsumexp down": (lambda mu: {"m": pt.logsumexp(mixed(mu, 0), axis=0).sum()}, "mixed", 0),
    "logsumexp across": (lambda mu: {"m": pt.logsumexp(mixed(mu, 1), axis=1)}, "mixed", 0),
    "keepdims": (lambda mu: {"m": pt.logsumexp(mixed(mu, 0), axis=0, keepdims=True)}, "mixed", 0),
    "logaddexp": (lambda mu: {"m": pt.logaddexp(mixed(mu, 0)[0], mixed(mu, 0)[1])}, "mixed", 0),
}


def of_potentials(potentials):
    return built(lambda: [pm.Potential(*pair) for pair in potentials(pm.Normal("mu")).items()])


def suggested(model):
    with pytest.raises(bcv.InputError) as refusal:
        adapt(model, Context())
    calls = re.findall(r"Bayes\(model, .*?\)", str(refusal.value))
    return [eval(call, {"Bayes": bcv.Bayes, "model": model}) for call in calls]


@pytest.mark.parametrize("form", FORMS)
def test_the_call_that_a_refusal_suggests_gives_the_rows(form):
    potentials, rows, right = FORMS[form]
    model = adapt(suggested(of_potentials(potentials))[right], Context())
    evaluate = model.evaluator(Chains(np.array([[[0.4], [-1.0]]]), 2, 0))
    terms = evaluate(np.arange(len(model.patterns)), Need.DENSITY).log_lik
    np.testing.assert_allclose(terms.T, [exact_rows(mu)[rows] for mu in (0.4, -1)], rtol=1e-6)


@pytest.mark.parametrize(
    "prior",
    [
        lambda b: -b @ (np.eye(30) + 0.1) @ b,
        lambda b: pm.logp(pm.TruncatedNormal.dist(lower=-3), b),
        lambda b: -((b[np.tile(np.arange(30), 2)] - b[np.arange(60) // 2]) ** 2).sum(),
    ],
)
def test_the_prior_of_a_vector_is_not_taken_for_rows(prior):
    with pm.Model() as model:
        pm.Potential("prior", prior(b := pm.Normal("b", shape=30)))
        pm.Potential("terms", normal(b[0]))
    assert [call.var_name for call in suggested(model)] == ["terms"]


@pytest.mark.slow
@pytest.mark.parametrize("form", ["logsumexp down", "a count of zeros"])
def test_such_a_call_equals_quadrature(form):
    potentials, rows, right = FORMS[form]
    model, grid = suggested(of_potentials(potentials))[right], np.linspace(-5, 5, 600)
    terms = np.array([exact_rows(mu)[rows] for mu in grid])
    whole = (terms.sum(axis=1) - grid**2 / 2)[:, None]
    exact = special.logsumexp(whole) - special.logsumexp(whole - terms, axis=0)
    assert_within_mcse(point(bcv.compare({"m": model}, cv=bcv.LOO())), exact, floor=0.03)


@pytest.mark.slow
def test_a_potential_for_each_of_many_groups_compiles():
    y = np.random.default_rng(0).normal(size=32)
    model = of_potentials(lambda mu: {f"y{n}": normal(mu, y[2 * n :][:2]) for n in range(16)})
    result = bcv.compare({"m": suggested(model)[1]}, cv=bcv.LOO(), sampler=QUICK)
    assert_within_mcse(point(result), exact_scores(1 + np.eye(32), y, each_left_out(32))[0])


@pytest.mark.parametrize(
    "likelihood",
    [
        lambda mu: pt.logsumexp(mixed(mu, 0).sum(axis=1)),
        lambda mu: normal(mu).sum() + pt.log(pt.sigmoid(mu)),
    ],
)
def test_no_call_is_suggested_where_no_row_has_a_term(likelihood):
    model = of_potentials(lambda mu: {"terms": likelihood(mu), "z": -(mu**2)})
    assert not suggested(model)
    with pytest.raises(bcv.InputError, match=r"'terms' reads the data.* one term for each row"):
        adapt(model, Context())


def test_an_unchecked_density_is_not_ranked_until_the_user_vouches_for_it(tmp_path):
    y = np.random.default_rng(0).normal(1, 1, 30)
    observed = built(lambda: pm.Normal("y", pm.Normal("mu", 0, 10), 1, observed=y))
    lacking = built(lambda: pm.Potential("loglik", -0.5 * (y - pm.Normal("mu", 0, 10)) ** 2))

    def compared(**options):
        models = {"observed": observed, "m": bcv.Bayes(lacking, var_name="loglik", **options)}
        return bcv.compare(models, cv=bcv.LOO(), sampler=QUICK)

    unchecked = compared()
    for result in (unchecked, bcv.load(unchecked.save(tmp_path / "result.nc"))):
        assert result.table.elpd.notna().all()
        assert result.table.elpd_diff.isna().all()
        assert result.verdict.winner is None
        assert "normalised=True" in str(result.verdict)
        with pytest.raises(bcv.InputError, match="unchecked"):
            result.weights()
    assert compared(normalised=True).verdict.winner == "m"
    select = bcv.Select({"a": observed, "b": bcv.Bayes(lacking, var_name="loglik")}, metric="elpd")
    with pytest.raises(bcv.InputError, match="normalised=True"):
        bcv.compare({"m": select}, cv=2)
