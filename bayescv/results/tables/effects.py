"""From draws of each level's mean response to the table that a decision is read from."""

import warnings
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayescv.errors import BayesCVWarning, InputError
from bayescv.findings import listing
from bayescv.results.decisions.verdict import Verdict
from bayescv.results.fits import Fits, LevelDraws, Segments
from bayescv.results.record import Record
from bayescv.results.tables.segment_gaps import clearest_gaps

MAX_REASONS, MAX_SEGMENTS = 4, 100
ENDS = (0.025, 0.975)


@dataclass(frozen=True)
class Question:
    """The arguments of `Result.effect`, with `by` as each observation's segment."""

    column: Hashable
    model: str | None = None
    reference: Any = None
    by: pd.Series | None = None
    reference_segment: Any = None
    among: Any = None
    higher_is_better: bool = True


def effect_of(record: Record, verdict: Verdict, fits: Fits, asked: Question) -> pd.DataFrame:
    """Give the table of `Result.effect`, under the first model that has one."""
    if not pd.api.types.is_scalar(asked.column):
        raise InputError("An effect needs the column's name, and not its values.")
    if asked.model is not None and asked.model not in record.models:
        raise InputError(
            f"There is no model {asked.model!r}. Choose from {listing(record.models)}."
        )
    labels = _by_merit(record, verdict) if asked.model is None else [asked.model]
    segments, window = _segments(record, asked), record.window(None)
    label, found, refusals = _first_able(fits, labels, asked.column, segments, window)
    table = effect_table(found, asked, label, refusals)
    for caution in table.attrs["cautions"]:
        warnings.warn(caution, BayesCVWarning, stacklevel=3)
    return table


def _segments(record: Record, asked: Question) -> Segments:
    among = np.ones(len(record.labels), bool) if asked.among is None else asked.among
    marks = record.by_observation(among)
    if marks.dtype.kind != "b" or marks.hasnans:
        raise InputError("among must be True or False in each row.")
    if asked.by is None:
        return Segments(np.where(marks, 0, -1), pd.RangeIndex(1))
    if asked.by.name == asked.column:
        raise InputError(f"by is {asked.column!r} too. Pass another column, or give it a new name.")
    codes, names = pd.factorize(asked.by, sort=True, use_na_sentinel=False)
    codes = np.where(marks, codes, -1)
    if (count := len(np.unique(codes[codes >= 0]))) > MAX_SEGMENTS:
        raise InputError(
            f"by gives {count:,} segments, past the limit of {MAX_SEGMENTS}. Join the small ones."
        )
    default = "by" if asked.column == "segment" else "segment"
    name = default if asked.by.name is None else asked.by.name
    return Segments(codes, pd.Index(names.tolist(), name=name, tupleize_cols=False))


def _by_merit(record: Record, verdict: Verdict) -> list[str]:
    """List the recommended model, and then the others from the best down."""
    ranked = record.ranking(*record.view(verdict.cv, verdict.metric)).ranked
    return sorted(dict.fromkeys([*ranked, *record.models]), key=lambda m: m != verdict.recommended)


def effect_table(
    found: LevelDraws, asked: Question, label: str, refusals: dict[str, str]
) -> pd.DataFrame:
    """Sum up one model's draws. ``attrs`` has what a report needs, in plain values."""
    place = _place(found.levels, asked.reference, "reference", "levels")
    facts = {
        "model": label,
        "reference": found.levels.tolist()[place],
        "higher_is_better": asked.higher_is_better,
        "is_rate": found.is_rate,
        "event": found.event,
        "n_rows": found.n_rows,
        "is_subset": asked.among is not None,
        "passed_over": refusals,
        "cautions": list(_cautions(label, found)),
    }
    columns = _columns(found.pooled(), place, asked.higher_is_better)
    index = found.levels
    if asked.by is not None:
        home = _place(found.segments, asked.reference_segment, "reference_segment", "segments")
        effects = found.draws - found.draws[..., [place]]
        index = _crossed(found.segments, found.levels)
        facts |= {
            "index": [str(pair) for pair in index],
            "overall": {name: values.ravel().tolist() for name, values in columns.items()},
            "reference_segment": found.segments.tolist()[home],
            "reference_place": home,
            "segment_gaps": clearest_gaps(effects),
        }
        gaps = effects - effects[:, [home]]
        low, high = np.quantile(gaps, ENDS, axis=0)
        columns = _columns(found, place, asked.higher_is_better)
        columns |= {"segment_diff": gaps.mean(axis=0), "segment_low": low, "segment_high": high}
    table = pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index)
    table.attrs = facts
    # Whoever prints the table sees which model it is from.
    return table.rename_axis(columns=f"model: {label}")


def _place(names: pd.Index, given: Any, argument: str, kind: str) -> int:
    """Find a level or a segment. A bin is found by any number in it."""
    if given is None:
        return 0
    for place, name in enumerate(names):
        holds = isinstance(name, pd.Interval) and pd.api.types.is_number(given) and given in name
        if holds or (not pd.isna(name) and name == given):
            return place
    raise InputError(f"{argument} must be one of the {kind} {names.tolist()}, not {given!r}.")


def _crossed(segments: pd.Index, levels: pd.Index) -> pd.MultiIndex:
    """Pair them, in an order that pandas takes for sorted, so that it does not warn."""
    codes = np.divmod(np.arange(len(segments) * len(levels)), len(levels))
    return pd.MultiIndex([segments, levels], codes, names=[segments.name, levels.name])


def _columns(found: LevelDraws, place: int, higher_is_better: bool) -> dict[str, np.ndarray]:
    """Give each column of the table, in the shape (segments, levels)."""
    draws, base = found.draws, found.draws[..., [place]]
    gaps, gains = draws - base, draws if higher_is_better else -draws
    losses = gains.max(axis=2, keepdims=True) - gains
    is_best = losses <= _rounding(draws)
    low, high = np.quantile(gaps, ENDS, axis=0)
    # A share of a mean that may be 0 could be anything.
    has_lift = np.quantile(base, ENDS, axis=0).prod(axis=0) > 0
    base = np.where(has_lift, base, np.nan)
    with np.errstate(invalid="ignore", divide="ignore"):
        lift_low, lift_high = np.quantile(gaps / np.abs(base), ENDS, axis=0)
        # Widened draws of a rare event can pass 0, but no rate falls by more than all of it.
        lift_low = np.maximum(lift_low, -1) if found.is_rate else lift_low
        observed = found.totals / found.masses
    return {
        "mean": draws.mean(axis=0),
        "diff": gaps.mean(axis=0),
        "low": low,
        "high": high,
        "lift": gaps.mean(axis=0) / np.abs(base.mean(axis=0)),
        "p_best": (is_best / is_best.sum(axis=2, keepdims=True)).mean(axis=0),
        "expected_loss": losses.mean(axis=0),
        "lift_low": lift_low,
        "lift_high": lift_high,
        "n": found.counts,
        "observed": observed,
    }


def _first_able(
    fits: Fits, labels: Sequence[str], column: Hashable, segments: Segments, window: int | None
) -> tuple[str, LevelDraws, dict[str, str]]:
    """Give a model, its draws, and why each one before it has none."""
    refusals = {}
    for label in labels:
        try:
            found = fits.level_draws(label, column, segments, window)
        except InputError as error:
            refusals[label] = str(error)
            continue
        if len(_alike(found.draws, found.levels)) > 1:
            return label, found, refusals
        refusals[label] = (
            f"Model {label!r}: its mean response does not depend on {column!r}, so its effect is 0 "
            "by assumption. Use a model that reads the column, with no step or Select to drop it."
        )
    reasons = list(refusals.values())
    if len(reasons) > 1:
        reasons = [f"No model gives the effect of {column!r}.", *reasons[:MAX_REASONS]]
    raise InputError("\n".join(reasons))


def _rounding(draws: np.ndarray) -> float:
    return 1e-12 * np.abs(draws).max()


def _alike(draws: np.ndarray, levels: pd.Index) -> list[list[Any]]:
    """Group the levels, which are the last axis, whose means are equal in every draw."""
    values, rounding = draws.reshape(-1, len(levels)).T, _rounding(draws)
    groups: dict[np.intp, list[Any]] = {}
    for level, own in zip(levels, values, strict=True):
        first = np.argmax(np.abs(values - own).max(axis=1) <= rounding)
        groups.setdefault(first, []).append(level)
    return list(groups.values())


def _cautions(label: str, found: LevelDraws) -> Iterator[str]:
    places: dict[tuple, list[str]] = {}
    for number, segment in enumerate(found.segments):
        for levels in _alike(found.draws[:, number], found.levels):
            if len(levels) > 1:
                places.setdefault(tuple(levels), []).append(str(segment))
    for tied, segments in places.items():
        where = "" if len(segments) == len(found.segments) else f" in {listing(segments)}"
        yield (
            f"Model {label!r} gives the levels {listing(tied)} one mean{where} by assumption, so "
            "they share their chance of being best. To tell them apart, name another model."
        )
    empty = [f"{found.levels[j]} in {found.segments[i]}" for i, j in np.argwhere(found.counts == 0)]
    if empty and len(found.segments) > 1:
        yield (
            f"No row has the level {listing(empty)}, so that mean rests on the form and the priors "
            f"of model {label!r}. Join such a segment to another."
        )
    for problem in found.problems:
        yield f"Model {label!r} sampled poorly: {problem}. Take more draws before deciding."
