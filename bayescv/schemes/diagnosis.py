"""Findings about one model under one scheme."""

from collections.abc import Iterator

import numpy as np

from bayescv.data.dataset import Dataset
from bayescv.findings import Finding, counted, listing
from bayescv.models.protocol import BayesianModel, Model, Scored
from bayescv.results.outcome import REFIT, Design, Outcome
from bayescv.stats.waic import PENALTY_LIMIT

# A refit aims for a third of this.
ROUGH_REFIT = 0.25
MANY_HIGH_K = 3


def diagnose(
    model: Model, outcome: Outcome, scores: list[Scored], design: Design, data: Dataset
) -> Iterator[Finding]:
    """Yield the findings, without their model and scheme."""

    def about(code: str, observations: np.ndarray, message: str) -> Iterator[Finding]:
        if len(observations):
            rows = data.name_rows(observations)
            most = 20 if code in ("high_pareto_k", "unrepaired") else 8
            named = f"{counted(len(rows), 'row')} ({listing(rows, most)})"
            if design.kind == "loo" and data.groups is not None and data.group_names is not None:
                groups = data.group_names[np.unique(data.groups[observations])]
                named = f"{counted(len(groups), 'group')} ({listing(list(groups), most)})"
            yield Finding(code, None, message.replace("{rows}", named), rows)

    flagged, unrepaired = outcome.marked("flagged"), outcome.marked("unrepaired")
    fate = "Refits replaced those estimates, so there is nothing to do."
    if len(unrepaired):
        fate = "Some remain unrepaired." if len(unrepaired) < len(flagged) else "None was refitted."
    yield from about("high_pareto_k", flagged, f"Pareto k is too high for {{rows}}. {fate}")
    can_refit = not isinstance(model, BayesianModel) or model.can_refit
    remedy = (
        "Use the default refit settings."
        if can_refit
        else "Pass Bayes(model, idata), or a refit function, so that they can be refitted."
    )
    yield from about(
        "unrepaired",
        unrepaired,
        f"Scores for {{rows}} are unreliable, and likely too good. {remedy}",
    )
    yield from about(
        "unaudited",
        outcome.marked("unaudited"),
        "PSIS can be too kind to {rows} although k is low, since units have parameters of their "
        f"own or many are flagged. {remedy}",
    )
    yield from about(
        "noisy_rows",
        outcome.marked("noisy"),
        "Estimates for {rows} passed k but were noisy, and were refitted.",
    )
    yield from about(
        "audit",
        outcome.marked("audited"),
        "A low k proves little for this model, so {rows} were refitted too, until the bias left "
        "was small.",
    )
    refitted = outcome.columns["source"] == REFIT
    yield from about(
        "noisy_refit",
        np.flatnonzero(refitted & (outcome.column("elpd_mcse") > ROUGH_REFIT)),
        f"Refits left a Monte Carlo error over {ROUGH_REFIT} in {{rows}}. Take more draws.",
    )
    yield from about(
        "zero_density",
        np.flatnonzero(outcome.column("elpd") == -np.inf),
        "It gives zero probability to what happened in {rows}, so its ELPD is -inf. Use a model "
        "with wider support or calibrated probabilities, or compare by MSE.",
    )
    if design.kind == "waic":
        yield from about(
            "waic_unreliable",
            np.flatnonzero(outcome.column("p_eff") > PENALTY_LIMIT),
            f"WAIC's penalty exceeds {PENALTY_LIMIT} for {{rows}}, so it is unreliable. Go by LOO.",
        )
    yield from _missing_scores(model, outcome, design)
    yield from _fit_findings(scores)


def _missing_scores(model: Model, outcome: Outcome, design: Design) -> Iterator[Finding]:
    if np.isnan(outcome.column("elpd")[design.tested]).any():
        message = (
            "It gives no predictive density, so it has no ELPD. WithNoise(...) gives one to a "
            "regressor, and CalibratedClassifierCV to a classifier."
        )
        yield Finding("no_density", None, message)
    if design.kind != "waic" and np.isnan(outcome.column("squared_error")[design.tested]).any():
        stored = isinstance(model, BayesianModel) and model.sampler is None
        message = (
            "It has no MSE. Stored draws need posterior_predictive and observed_data groups, "
            "from a distribution that has a mean, and with no other observed variable redrawn "
            "(in PyMC, pass var_names=)."
            if stored
            else "It has no MSE: its predictive mean does not exist (as for a Cauchy), or its "
            "custom likelihood has no random function. Compare it by ELPD."
        )
        yield Finding("no_mean", None, message)


def _fit_findings(scores: list[Scored]) -> Iterator[Finding]:
    problems = [problem for scored in scores for problem in scored.problems]
    if problems:
        message = (
            f"Sampling stayed poor in {counted(len(problems), 'fit')} (first: {problems[0]}), so "
            "these scores may be wrong. Take more draws, raise target_accept, or reparameterise."
        )
        yield Finding("poor_fit", None, message)
    elif n_retried := sum(scored.n_retried for scored in scores):
        message = (
            f"{counted(n_retried, 'fit')} sampled poorly at first, and passed on a careful retry."
        )
        yield Finding("retried_fit", None, message)


def read_high_k(outcome: Outcome, design: Design, n_parameters: int | None) -> Iterator[Finding]:
    """Say whether many high k values point to a wrong model or only to a flexible one."""
    if design.kind != "loo" or len(outcome.marked("flagged")) < MANY_HIGH_K or not n_parameters:
        return
    sample = design.sample()
    p_eff = sample.total(outcome.column("p_eff")[design.tested])
    figures = f"p_eff is {p_eff:.1f} for {counted(n_parameters, 'parameter')}"
    if p_eff > 1.5 * n_parameters + 1 and design.clusters is None:
        message = (
            f"Several k are high and {figures}, so the model is probably misspecified. Look for "
            "outliers or overdispersion, and try a heavier-tailed likelihood."
        )
        yield Finding("misspecified", None, message)
    elif n_parameters > sample.n_independent / 5:
        message = (
            f"Several k are high, but {figures} and {sample.n_independent:,.0f} units. The model "
            "is flexible enough for one unit to move it, which is no sign that it is wrong."
        )
        yield Finding("flexible", None, message)
