"""The methods section of a report."""

from collections.abc import Iterator

import numpy as np

from bayescv.findings import counted, listing
from bayescv.results.outcome import Outcome
from bayescv.results.record import Record
from bayescv.stats.pointwise import FIRST_SOURCES, INTEGRATING, REFITTING, repair_names

REPAIRS = {
    INTEGRATING: "integrating out a unit's own parameters",
    REFITTING: (
        "refitting, for several units at once (Silva and Zanella 2024) or for each with bridge "
        "sampling (Meng and Wong 1996)"
    ),
}


def methods(record: Record) -> list[str]:
    """Describe what was done, in paragraphs that a paper could use."""
    settings = record.settings
    response = "Brier score" if record.classes else "mean squared error"
    of_response = f" of {settings['response']}" if settings.get("response") else ""
    weighted = any(design.weights is not None for design in record.designs.values())
    _, metric = record.view(None, None)
    instead = f", but no model has it, so {record.title(metric)} decided"
    instead = "" if metric == record.deciding_metric else instead
    paragraphs = [
        f"We scored {counted(len(record.models), 'model')}{of_response} "
        f"on {len(record.labels):,} rows, "
        f"holding out {settings['unit']}s, with random seed {settings['seed']}. ELPD is the sum "
        f"of held-out log predictive densities, and MSE is the {response} pooled over all "
        "held-out rows. Differences are paired, and values after ± are standard errors. "
        f"{record.title(record.deciding_metric)} was fixed beforehand as the metric that decides"
        f"{instead}. "
        "Two models were told apart if their difference exceeded both a floor worth 4 ELPD and "
        "about two standard errors, or that floor and the 1% level of a Bayesian bootstrap. "
        "Intervals also allow for the noise of training sets, folds and Monte Carlo sampling.",
        *(["Every fit and every score used the sampling weights."] if weighted else []),
        *_schemes(record),
        *_sampling(record),
    ]
    for model, candidates in settings["candidates"].items():
        paragraphs.append(
            f"'{model}' judged {counted(len(candidates), 'candidate')} on each training set alone, "
            "so its scores are nested."
        )
    sampling = ("pymc", "pytensor", "nutpie", "numba", "arviz", "bambi")
    used = {
        k: v for k, v in settings["versions"].items() if settings["samplers"] or k not in sampling
    }
    return [*paragraphs, f"Software: {', '.join(f'{k} {v}' for k, v in used.items())}."]


def _schemes(record: Record) -> Iterator[str]:
    for cv in record.schemes:
        design = record.designs[cv]
        low, high = design.train_sizes
        unit = "trial" if design.trials.max() > 1 else "row"
        sizes = counted(high, unit) if low == high else f"{low:,} to {high:,} {unit}s"
        scored = f"{design.trials.sum():,.0f} {unit}s"
        if design.horizon > 1:
            scored = f"{design.n_folds:,} forecasts"
        text = (
            f"The scheme '{cv}' was {design.description}, which scores the prediction of "
            f"{design.task}. Models were trained on {sizes}, and {scored} were scored."
        )
        if design.clusters is not None:
            text += f" Standard errors were clustered ({design.sample().n_units} clusters)."
        if design.overlap:
            text += " Standard errors allow for overlapping forecasts (Newey-West)."
        if design.n_repeats > 1:
            text += f" Each row's losses were averaged over the {design.n_repeats} repeats first."
        weighted = [
            model
            for model, outcome in record.under(cv).items()
            if outcome.values.pareto_k is not None
        ]
        if weighted and (design.leaves_one_out or design.grows):
            text += (
                f" For {listing(weighted)} we used Pareto-smoothed importance sampling (Vehtari, "
                "Simpson, Gelman, Yao and Gabry 2024)."
            )
        outcomes = record.under(cv).values()
        if any(outcome.values.elpd_first is not None for outcome in outcomes):
            ways = {way for outcome in outcomes for way in _repairs(outcome)}
            described = " or by ".join(REPAIRS.get(way, way) for way in sorted(ways))
            text += f" Unreliable densities were estimated again, by {described}."
        if n_moves := sum(outcome.n_moves for outcome in outcomes):
            text += (
                f" For {counted(n_moves, 'hold-out')}, the draws of another fit were moved by an "
                "affine map and weighted to the exact posterior. Moves were checked against "
                "climbs from dispersed starts and, if any went far, against a run of NUTS."
            )
        counts = [outcome.n_fits for outcome in record.under(cv).values() if outcome.n_fits]
        yield f"{text} It took {counted(sum(counts), 'fit')}." if counts else text


def _repairs(outcome: Outcome) -> list[str]:
    is_repaired = ~np.isin(outcome.values.filled("source"), ("", *FIRST_SOURCES))
    return repair_names(outcome.values.take(np.flatnonzero(is_repaired))).tolist()


def _sampling(record: Record) -> Iterator[str]:
    alike: dict[tuple, list[str]] = {}
    for model, sampler in record.settings["samplers"].items():
        alike.setdefault(tuple(sampler.items()), []).append(model)
    for items, models in alike.items():
        sampler = dict(items)
        yield (
            f"Fits of {listing(models)} used {counted(sampler['chains'], 'chain')} of "
            f"{sampler['draws']:,} draws after {sampler['tune']:,} tuning steps, with target "
            f"acceptance {sampler['target_accept']} and tree depth up to "
            f"{sampler['max_treedepth']}. Each was checked by R-hat, effective sample size and "
            "divergences, and repeated once with stricter settings if it failed."
        )
    if by_laplace := list(dict.fromkeys(f.model for f in record.findings if f.code == "laplace")):
        yield (
            f"For {listing(by_laplace)}, a Laplace proposal stood in for the sampler wherever it "
            "passed its checks. Its draws were weighted to the exact posterior, and rows of little "
            "influence were scored from a part of them."
        )
    draws = {model: outcome.n_draws for (model, _), outcome in record.outcomes.items()}
    for model, n_draws in draws.items():
        if n_draws and model not in record.settings["samplers"]:
            yield f"'{model}' was scored from {n_draws:,} stored draws."
