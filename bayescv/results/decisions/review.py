"""Findings about the comparison as a whole."""

from collections.abc import Iterator, Sequence

import numpy as np

from bayescv.findings import Finding, counted, listing
from bayescv.results.decisions.evidence import FEW_UNITS, simulation_bias
from bayescv.results.record import Record

MANY_MODELS, MANY_MEMBERS = 5, 3
DOMINANT_SHARE = 0.9


def review(record: Record, found: Sequence[Finding]) -> Iterator[Finding]:
    """Yield what only shows when the models and schemes are seen together, beyond `found`."""
    yield from _measures(record)
    yield from _bare_labels(record)
    yield from _simulated_means(record)
    yield from _dominant_output(record)
    yield from _missing_scores(record, found)
    rows = record.labels
    reserved = next((d.tested for d in record.designs.values() if d.is_final), False)
    for cv in record.schemes:
        design = record.designs[cv]
        untested = np.unique(record.positions[~design.tested & ~np.asarray(reserved)])
        if design.repeats is not None and len(untested):
            message = (
                f"{counted(len(untested), 'row')} of {len(rows):,} are never tested, and are left "
                "out of every model's total. Do not compare its ELPD with another scheme's."
            )
            yield Finding("untested_rows", None, message, tuple(rows[untested].tolist()), cv)

    if len(record.models) > 1:
        ranking_schemes = [cv for cv in record.schemes if not record.designs[cv].is_final]
        fewest = min(
            record.designs[cv].sample().n_independent for cv in ranking_schemes or record.schemes
        )
        if fewest < FEW_UNITS:
            message = (
                f"With {fewest:.0f} independent units, standard errors are rough and tend to be "
                "too small. For the size of a gap, go by the wider intervals of differences()."
            )
            yield Finding("small_sample", None, message)
    n_plain = sum(model not in record.settings["candidates"] for model in record.models)
    are_many = n_plain >= MANY_MODELS or any(
        len(f) >= MANY_MEMBERS for f in record.families.values()
    )
    if are_many and not any(design.is_final for design in record.designs.values()):
        message = (
            f"The best of {n_plain} models owes part of its score to luck, so that score is "
            "optimistic. result.optimism() estimates by how much. For an honest score, use "
            "Select(candidates), which is nested CV."
        )
        yield Finding("selection_bias", None, message)


def _measures(record: Record) -> Iterator[Finding]:
    checked = {model for (model, _), one in record.outcomes.items() if not one.is_unchecked}
    sets = max((record.ranking(cv, "elpd", checked).measures for cv in record.schemes), key=len)
    if len(sets) > 1:
        message = (
            "Some of these models give probabilities where others give densities, which change "
            f"with the units of y: {' against '.join(f'({listing(s)})' for s in sets)}. Their "
            "ELPDs are not ranked against each other. MSE compares those that have one."
        )
        yield Finding("mixed_measures", None, message)
        return
    unknown = {
        model
        for (model, _), outcome in record.outcomes.items()
        if outcome.values.elpd is not None and outcome.values.is_mass is None
    }
    if len(record.models) > 1:
        for model in sorted(unknown, key=record.models.index):
            message = (
                "It does not show whether its likelihood is a probability or a density. Its ELPD "
                "is ranked with the others', which is right only if all are of one kind."
            )
            yield Finding("unknown_measure", model, message)


def _bare_labels(record: Record) -> Iterator[Finding]:
    if any(len(record.ranking(cv, "mse").measures) > 1 for cv in record.schemes):
        message = (
            "It gives labels and no probabilities, so its MSE counts errors and is not ranked "
            "against the others' Brier scores. The error rate compares them all. "
            "CalibratedClassifierCV gives a classifier probabilities."
        )
        for (model, _), outcome in record.outcomes.items():
            if len(outcome.marked("is_label")):
                yield Finding("labels_only", model, message)


def _simulated_means(record: Record) -> Iterator[Finding]:
    for (model, cv), outcome in record.outcomes.items():
        design = record.designs[cv]
        bias, mse = simulation_bias(outcome, design), record.ranking(cv, "mse").scores[model]
        # Under normal errors, this much MSE is worth 1 ELPD.
        if bias > 2 * mse / design.trials.sum():
            message = (
                f"Its predictive means are simulated, which adds about {bias:.2g} to its MSE. The "
                "verdict allows for that; more draws shrink it."
            )
            yield Finding("simulated_mean", model, message, cv=cv)


def _dominant_output(record: Record) -> Iterator[Finding]:
    """Yield if one output has nearly all of the variance, and of the best model's error."""
    if record.n_outputs == 1 or record.classes:
        return
    cv, variances = record.scheme(None), record.target.var(axis=0)
    ranked, top = record.ranking(cv, "mse").ranked, int(variances.argmax())
    if not ranked or variances[top] <= 10 * np.delete(variances, top).min():
        return
    squares = np.square(record.outcomes[ranked[0], cv].values.filled("prediction") - record.target)
    errors = record.designs[cv].masses @ np.nan_to_num(squares)
    if errors[top] > DOMINANT_SHARE * errors.sum():
        message = (
            f"The output {record.outputs[top]!r} makes up {errors[top] / errors.sum():.0%} of the "
            "pooled MSE, as its units are the largest, so the others hardly count. Read "
            "result.by_output(), or put the outputs on one scale."
        )
        yield Finding("dominant_output", None, message)


def _missing_scores(record: Record, found: Sequence[Finding]) -> Iterator[Finding]:
    """Yield for models that lack a further metric for a reason that no other finding gives."""
    for metric in record.further_metrics:
        scored = {m for cv in record.schemes for m in record.ranking(cv, metric).scored}
        predicting = {m for cv in record.schemes for m in record.ranking(cv, "mse").scored}
        told = f"It has no {metric}."
        explained = {f.model for f in found if f.code == "no_score" and f.message.startswith(told)}
        for model in sorted(predicting - scored - explained, key=record.models.index):
            message = (
                f"It has no {metric}. That may need probabilities or a whole distribution, or "
                "folds that each hold every class."
            )
            yield Finding("no_score", model, message)
