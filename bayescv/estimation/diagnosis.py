"""Findings about one model under one scheme."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from bayescv.estimation.flagging.audit import UNITS_PER_PARAMETER
from bayescv.estimation.obstacles import sees_inside_forecast
from bayescv.findings import Finding, counted, listing
from bayescv.models.protocol import Diagnostics, Model, leaves
from bayescv.results.outcome import Design, Outcome
from bayescv.schemes.base import Plan
from bayescv.stats.distributions.predictives import are_counts
from bayescv.stats.pointwise import REFIT, Pointwise, repair_names
from bayescv.stats.waic import PENALTY_LIMIT

# A refit aims for a third of this.
ROUGH_REFIT = 0.25
MANY_HIGH_K = 3


def diagnose(
    label: str,
    model: Model,
    outcome: Outcome,
    news: Diagnostics,
    plan: Plan,
    metrics: Collection[str],
) -> list[Finding]:
    """Give the findings, each with its model and, unless it holds under all, its scheme."""
    found = [*of_fits(news), *_while_choosing(news.inner_findings)]
    if outcome.values.elpd is not None:
        found[:0] = _of_densities(outcome, plan, _remedy(model, news))
        found += _of_high_k(outcome, plan.design, news.n_parameters)
    found = [replace(finding, model=label, cv=plan.label) for finding in found]
    gaps = _of_gaps(model, outcome, plan, metrics)
    return found + [replace(finding, model=label) for finding in gaps]


def _remedy(model: Model, news: Diagnostics) -> str:
    if not model.traits.can_refit:
        return "Pass Bayes(model, idata), or a refit function, so that they can be refitted."
    if not news.fits_short:
        return "Use the default refit settings or, if you did, take more draws."
    return f"The budget ran out: raise max_fits by about {news.fits_short}."


def _of_densities(outcome: Outcome, plan: Plan, remedy: str) -> Iterator[Finding]:
    design, data, values = plan.design, plan.data, outcome.values

    def about(code: str, observations: np.ndarray, message: str) -> Iterator[Finding]:
        if len(observations):
            rows = data.name_rows(observations)
            most = 20 if code in ("high_pareto_k", "unrepaired") else 8
            named = f"{counted(len(rows), 'row')} ({listing(rows, most)})"
            if design.leaves_one_out and data.groups is not None and data.group_names is not None:
                groups = data.group_names[np.unique(data.groups[observations])]
                named = f"{counted(len(groups), 'group')} ({listing(list(groups), most)})"
            yield Finding(code, None, message.replace("{rows}", named), rows)

    flagged, unrepaired = outcome.marked("flagged"), outcome.marked("unrepaired")
    fate = f"Those estimates were repaired {_how(outcome, plan)}, so the scores are sound."
    if len(unrepaired):
        fate = f"Some were repaired {_how(outcome, plan)}, and some remain unrepaired."
        fate = fate if len(unrepaired) < len(flagged) else "None was repaired."
    yield from about("high_pareto_k", flagged, f"Pareto k is too high for {{rows}}. {fate}")
    yield from about(
        "unrepaired",
        unrepaired,
        f"Scores for {{rows}} are unreliable, and likely too good. {remedy}",
    )
    yield from about(
        "unaudited",
        outcome.marked("unaudited"),
        "PSIS can be too kind to {rows} although k is low, since units have parameters of their "
        f"own, depend on each other, or often have a high k. {remedy}",
    )
    yield from about(
        "noisy_rows",
        outcome.marked("noisy"),
        "Estimates for {rows} passed k but were noisy, and were repaired.",
    )
    yield from about(
        "audit",
        outcome.marked("audited"),
        "A low k proves little for this model, so repairs also covered {rows}, until the bias left "
        "was small.",
    )
    refitted = values.source == REFIT
    yield from about(
        "noisy_refit",
        np.flatnonzero(refitted & (values.filled("elpd_mcse") > ROUGH_REFIT)),
        f"Refits left a Monte Carlo error over {ROUGH_REFIT} in {{rows}}. Take more draws.",
    )
    yield from about(
        "zero_density",
        np.flatnonzero(values.filled("elpd") == -np.inf),
        "It gives zero probability to what happened in {rows}, so its ELPD is -inf. Use a model "
        "with wider support or calibrated probabilities, or go by another metric.",
    )
    if design.in_sample:
        yield from about(
            "waic_unreliable",
            np.flatnonzero(values.filled("p_eff") > PENALTY_LIMIT),
            f"WAIC's penalty exceeds {PENALTY_LIMIT} for {{rows}}, so go by another scheme.",
        )


def _how(outcome: Outcome, plan: Plan) -> str:
    """Say how the flagged rows were repaired, and name the rows if that differs among them."""
    rows = np.setdiff1d(outcome.marked("flagged"), outcome.marked("unrepaired"))
    ways = repair_names(outcome.values.take(rows)) if len(rows) else np.empty(0)
    if len(names := np.unique(ways)) == 1:
        return f"by {names[0]}"
    return " and ".join(f"by {n} ({listing(plan.data.name_rows(rows[ways == n]))})" for n in names)


def _of_gaps(
    model: Model, outcome: Outcome, plan: Plan, metrics: Collection[str]
) -> Iterator[Finding]:
    """Say why ELPD or MSE is missing, where it was asked for."""

    def lacks(metric: str) -> bool:
        return metric in metrics and bool(
            np.isnan(outcome.of(metric).pointwise[plan.design.tested]).any()
        )

    stated = [finding.code for _, leaf in leaves({"": model}) for finding in leaf.traits.findings]
    if switches_measure(model, outcome.values, outcome.choices):
        message = (
            "It chose models of counts in some fits and models with a density in others, so its "
            "ELPDs do not add up to a score. Compare it by MSE, or give it candidates of one kind."
        )
        yield Finding("mixed_measures", None, message, cv=plan.label)
    elif plan.has_weights_within and model.has_density:
        message = (
            "It has no ELPD, since the rows of a forecast have one joint density, in which they "
            "cannot have different weights. Go by MSE, or use a horizon of 1."
        )
        yield Finding("no_density", None, message, cv=plan.label)
    elif lacks("elpd") and "no_density" not in stated:
        yield Finding("no_density", None, _why_no_density(model, outcome, plan))
    if reason := sees_inside_forecast(model, plan):
        yield Finding("no_mean", None, reason, cv=plan.label)
    elif not plan.design.in_sample and lacks("mse"):
        yield _of_heavy_tails(model, outcome, plan) or Finding(
            "no_mean", None, _why_no_mean(model, outcome)
        )


def switches_measure(model: Model, values: Pointwise, choices: Sequence[str]) -> bool:
    """Tell whether a model's choices gave probabilities in some fits and densities in others."""
    # One sampled model can give both, as for censored rows.
    if len(set(choices)) < 2 or all(leaf.is_sampled for _, leaf in leaves({"": model})):
        return False
    is_mass = values.filled("is_mass")
    return bool((is_mass > 0).any() and (is_mass < 1).any())


def _why_no_density(model: Model, outcome: Outcome, plan: Plan) -> str:
    values, data = outcome.values, plan.data
    if (values.filled("is_mass") == 1).any() and not are_counts(data.target[plan.design.tested]):
        return (
            "It gives probabilities of counts, but y has other values, such as rates, so it has no "
            "ELPD. Model the counts themselves, or give it a density with WithNoise(...)."
        )
    is_regressor = not model.is_classifier and data.target.shape[1] == 1
    if is_regressor and model.has_density and not model.candidates:
        return (
            "It has no ELPD, since some rows have no density: its scale is 0 or unknown, its mean "
            "count is negative, or its transform of y is not monotone with a finite slope there."
        )
    if model.candidates and all(one.has_density for one in model.candidates.values()):
        return "It has no ELPD, since its candidates' densities are missing or not on one scale."
    return (
        "It gives no predictive density, so it has no ELPD. WithNoise(...) gives one to a "
        "regressor, and CalibratedClassifierCV to a classifier."
    )


def _of_heavy_tails(model: Model, outcome: Outcome, plan: Plan) -> Finding | None:
    """Name the rows whose draws gave no mean, which may differ from scheme to scheme."""
    prediction = outcome.values.prediction
    is_stated = any(leaf.traits.no_mean for _, leaf in leaves({"": model}))
    if prediction is None or is_stated or not model.is_sampled or np.isnan(plan.data.target).all():
        return None
    tested = np.arange(len(prediction))[plan.design.tested]
    rows = plan.data.name_rows(tested[np.isnan(prediction[tested]).any(axis=1)])
    message = (
        f"It has no MSE: its predictive mean does not exist for {counted(len(rows), 'row')} "
        f"({listing(rows, 8)}), or has so heavy a tail that a few draws would set it. Under a log "
        "link or transform, the usual cause is a scale that few rows or groups inform, or Student "
        "t effects. Compare it by ELPD, or use priors with lighter tails."
    )
    if model.traits.sampler is None and model.traits.can_refit:
        message += " A refit function must also return a posterior_predictive group."
    return Finding("no_mean", None, message, rows, cv=plan.label)


def _why_no_mean(model: Model, outcome: Outcome) -> str:
    for _, leaf in leaves({"": model}):
        if leaf.traits.no_mean:
            return leaf.traits.no_mean
    if model.traits.sampler is not None:
        return (
            "It has no MSE: its predictive mean does not exist (as for a Cauchy), or its "
            "custom likelihood has no random function. Compare it by ELPD."
        )
    if not model.is_sampled and outcome.values.prediction is not None:
        return (
            "It has no MSE: taken back through its transform of y, its predictive distribution "
            "has no mean in some rows, as under a negative power. Compare it by ELPD, or put it "
            "inside WithNoise(...) to score its own predictions."
        )
    return (
        "It has no MSE. Stored draws need posterior_predictive and observed_data groups, "
        "from a distribution that has a mean, and with no other observed variable redrawn "
        "(in PyMC, pass var_names=)."
    )


def of_fits(news: Diagnostics) -> Iterator[Finding]:
    """Give the findings about how some fits were sampled."""
    if news.problems:
        message = (
            f"Sampling stayed poor in {counted(len(news.problems), 'fit')} (first: "
            f"{news.problems[0]}), so these scores may be wrong. Take more draws, raise "
            "target_accept, or reparameterise."
        )
        yield Finding("poor_fit", None, message)
    elif news.n_retried:
        fits = counted(news.n_retried, "fit")
        message = f"{fits} sampled poorly at first, and passed on a careful retry."
        yield Finding("retried_fit", None, message)
    if news.n_laplace:
        message = "Its draws came from a Laplace proposal, checked and weighted, and not from NUTS."
        yield Finding("laplace", None, message)


def _while_choosing(inner: Sequence[Finding]) -> Iterator[Finding]:
    """Give one finding for each kind that the inner comparisons met."""
    kinds = defaultdict(list)
    for finding in inner:
        kinds[finding.code].append(finding)
    for code, (first, *others) in kinds.items():
        among = f" for its candidate {first.model!r}" if first.model else ""
        again = f", and {counted(len(others), 'more time')}" if others else ""
        rows = tuple(dict.fromkeys(row for finding in kinds[code] for row in finding.rows))
        yield Finding(code, None, f"Found while choosing{among}{again}: {first.message}", rows)


def _of_high_k(outcome: Outcome, design: Design, n_parameters: int | None) -> Iterator[Finding]:
    """Say whether many high k values point to a wrong model or only to a flexible one."""
    many = len(outcome.marked("flagged")) >= MANY_HIGH_K
    if not (design.leaves_one_out and many and n_parameters and outcome.values.p_eff is not None):
        return
    sample = design.sample()
    p_eff = sample.total(outcome.values.p_eff[design.tested])
    figures = f"p_eff is {p_eff:.1f} for {counted(n_parameters, 'parameter')}"
    if p_eff > 1.5 * n_parameters + 1 and design.clusters is None:
        message = (
            f"Several k are high and {figures}, so the model is probably misspecified. Look for "
            "outliers or overdispersion, and try a heavier-tailed likelihood."
        )
        yield Finding("misspecified", None, message)
    elif n_parameters > sample.n_independent / UNITS_PER_PARAMETER:
        message = (
            f"Several k are high, but {figures} and {sample.n_independent:,.0f} units. The model "
            "is flexible enough for one unit to move it, which is no sign that it is wrong."
        )
        yield Finding("flexible", None, message)
