"""From draws of each level's mean response to the table that a decision is read from."""

import warnings
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayescv.errors import BayesCVWarning, InputError
from bayescv.findings import listing
from bayescv.results.decisions.verdict import Verdict
from bayescv.results.fits import Fits, LevelDraws
from bayescv.results.record import Record

MAX_REASONS = 4


def effect_of(
    record: Record,
    verdict: Verdict,
    fits: Fits,
    column: Hashable,
    model: str | None,
    reference: Any,
    among: Any,
    higher_is_better: bool,
) -> pd.DataFrame:
    """Read the arguments of `Result.effect`, and give its table."""
    if not pd.api.types.is_scalar(column):
        raise InputError("An effect needs the column's name, and not its values.")
    if model is not None and model not in record.models:
        raise InputError(f"There is no model {model!r}. Choose from {listing(record.models)}.")
    marks = record.by_observation(np.ones(len(record.labels), bool) if among is None else among)
    if marks.dtype.kind != "b" or marks.hasnans:
        raise InputError("among must be True or False in each row.")
    labels = _by_merit(record, verdict) if model is None else [model]
    return effect_table(fits, labels, column, marks.to_numpy(bool), reference, higher_is_better)


def _by_merit(record: Record, verdict: Verdict) -> list[str]:
    """List the recommended model, and then the others from the best down."""
    ranked = record.ranking(*record.view(verdict.cv, verdict.metric)).ranked
    return sorted(dict.fromkeys([*ranked, *record.models]), key=lambda m: m != verdict.recommended)


def effect_table(
    fits: Fits,
    labels: Sequence[str],
    column: Hashable,
    among: np.ndarray,
    reference: Any,
    higher_is_better: bool,
) -> pd.DataFrame:
    """Give the effect under the first of some models that has one."""
    label, found, refusals = _first_able(fits, labels, column, among)
    draws, levels = found.draws, list(found.draws.columns)
    if reference is not None and reference not in levels:
        raise InputError(f"reference must be one of the levels {levels}, not {reference!r}.")
    place = 0 if reference is None else levels.index(reference)
    gaps = draws.sub(draws.iloc[:, place], axis=0)
    gains = draws if higher_is_better else -draws
    losses = gains.rsub(gains.max(axis=1), axis=0)
    is_best = losses <= _rounding(draws)
    # A share of a mean that may be 0 could be anything.
    low, high = draws.iloc[:, place].quantile([0.025, 0.975])
    base = abs(draws.iloc[:, place].mean()) if found.is_rate or low * high > 0 else np.nan
    table = pd.DataFrame(
        {
            "mean": draws.mean(),
            "diff": gaps.mean(),
            "low": gaps.quantile(0.025),
            "high": gaps.quantile(0.975),
            "lift": gaps.mean() / base,
            "p_best": is_best.div(is_best.sum(axis=1), axis=0).mean(),
            "expected_loss": losses.mean(),
        }
    )
    cautions = list(_cautions(label, found))
    for caution in cautions:
        warnings.warn(caution, BayesCVWarning, stacklevel=4)
    table.attrs = {
        "model": label,
        "reference": levels[place],
        "higher_is_better": higher_is_better,
        "is_rate": found.is_rate,
        "event": found.event,
        "n_rows": found.n_rows,
        "passed_over": refusals,
        "cautions": cautions,
    }
    # Whoever prints the table sees which model it is from.
    return table.rename_axis(columns=f"model: {label}")


def _first_able(
    fits: Fits, labels: Sequence[str], column: Hashable, among: np.ndarray
) -> tuple[str, LevelDraws, dict[str, str]]:
    """Give a model, its draws, and why each one before it has none."""
    refusals = {}
    for label in labels:
        try:
            found = fits.level_draws(label, column, among)
        except InputError as error:
            refusals[label] = str(error)
            continue
        if len(_alike(found.draws)[0]) < found.draws.shape[1]:
            return label, found, refusals
        refusals[label] = (
            f"Model {label!r}: its mean response does not depend on {column!r}, so its effect is 0 "
            "by assumption. Use a model that reads the column, with no step or Select to drop it."
        )
    reasons = list(refusals.values())
    if len(reasons) > 1:
        reasons = [f"No model gives the effect of {column!r}.", *reasons[:MAX_REASONS]]
    raise InputError("\n".join(reasons))


def _rounding(draws: pd.DataFrame) -> float:
    return 1e-12 * draws.abs().max(axis=None)


def _alike(draws: pd.DataFrame) -> list[list[Any]]:
    """Group the levels whose means are equal in every draw."""
    values, rounding = draws.to_numpy().T, _rounding(draws)
    groups: dict[np.intp, list[Any]] = {}
    for level, own in zip(draws.columns, values, strict=True):
        first = np.argmax(np.abs(values - own).max(axis=1) <= rounding)
        groups.setdefault(first, []).append(level)
    return list(groups.values())


def _cautions(label: str, found: LevelDraws) -> Iterator[str]:
    for levels in _alike(found.draws):
        if len(levels) > 1:
            yield (
                f"Model {label!r} gives the levels {listing(levels)} one mean by assumption, so "
                "they share their chance of being best. To tell them apart, name another model."
            )
    for problem in found.problems:
        yield f"Model {label!r} sampled poorly: {problem}. Take more draws before deciding."
