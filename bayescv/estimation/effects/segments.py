"""Refuse an effect in a segment where the model only repeats what it assumes."""

from collections.abc import Hashable, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from bayescv.errors import InputError

# With a term of its own, the other means explain next to none of a level's mean in the segment.
MIN_OWN_SHARE = 0.05
# Along a trend, two distant segments leave under this share of what parts two close ones.
MAX_OFF_TREND = 0.5
# What parts two segments must part this share of the pairs of their rows. Chance gives a half.
MIN_PARTED = 0.85
MAX_CHECKED_DRAWS = 1000
ROUNDING = 1e-20


def thinned(draws: np.ndarray) -> np.ndarray:
    """Keep enough of the draws, which are the last axis, for the check of `by`."""
    return draws[..., :: -(-draws.shape[-1] // MAX_CHECKED_DRAWS)].copy()


def check_among(
    means: np.ndarray,
    patterns: np.ndarray,
    parts: np.ndarray,
    weights: np.ndarray,
    column: Hashable,
) -> None:
    """Refuse unless the effect in the segments can differ from that in the rows left out.

    `means` has the shape (levels, parts, draws), and `parts` gives each observation's. The rows
    that are left out are the last part.
    """
    last = means.shape[1] - 1
    _check_tells_apart(patterns, weights, parts < last, "the rows in among")
    inside = np.average(means[:, :last], axis=1, weights=np.bincount(parts, weights)[:last])
    sides = _centred(np.stack([inside, means[:, last]], axis=1))
    for level in range(1, len(means)):
        if not _is_alike(both := sides[[0, level]]) and _own_part(both, 0, 1)[0] < MIN_OWN_SHARE:
            raise _no_term(column, "in this segment", "the overall effect as the segment's")


def check_by(
    means: np.ndarray,
    of_rows: Sequence[np.ndarray],
    patterns: np.ndarray,
    parts: np.ndarray,
    weights: np.ndarray,
    names: pd.Index,
    column: Hashable,
) -> None:
    """Refuse unless the effect can differ between every two segments.

    `means` has the shape (levels, segments, draws). For each level, `of_rows` has the means of a
    few rows of each segment, in the shape (segments, rows, thinned draws).
    """
    shown, means = [repr(str(name)) for name in names], _centred(thinned(means))
    for part, name in enumerate(shown):
        _check_tells_apart(patterns, weights, parts == part, f"the segment {name}")
    for level in range(1, len(means)):
        if pair := _tied_pair(means[[0, level]], of_rows[level] - of_rows[0]):
            where = f"between {shown[pair[0]]} and {shown[pair[1]]}"
            raise _no_term(column, where, "what it assumes as their difference")


def _no_term(column: Hashable, where: str, harm: str) -> InputError:
    return InputError(
        f"it has no term that lets the effect of {column!r} differ {where}, so it would give "
        f"{harm}. Add the interaction of {column!r} with the segment."
    )


def _check_tells_apart(
    patterns: np.ndarray, weights: np.ndarray, is_inside: np.ndarray, which: str
) -> None:
    """Refuse a segment if most of its weight is in rows that the model also sees outside it."""
    has_twin = np.isin(patterns[is_inside], patterns[~is_inside & (weights > 0)])
    if weights[is_inside] @ has_twin > weights[is_inside].sum() / 2:
        raise InputError(
            f"it reads nothing that tells {which} from the others, so it would give their "
            "effect as the segment's. Give it the segment, and its interaction with the column."
        )


def _centred(draws: np.ndarray) -> np.ndarray:
    return draws - draws.mean(axis=-1, keepdims=True)


def _is_alike(means: np.ndarray, segment: int = 0) -> bool:
    """Tell whether two levels are one to the model, which has a warning of its own."""
    first, own = means[:, segment]
    return bool((own - first).var() <= ROUNDING * own.var())


def _tied_pair(means: np.ndarray, row_effects: np.ndarray) -> tuple[int, int] | None:
    """Find two segments such that the effect in one follows from the other's."""
    shares, mixed = {}, []
    for one, other in combinations(range(means.shape[1]), 2):
        # A segment in which the model has no effect at all can still be the other's baseline.
        pair = (other, one) if _is_alike(means, one) else (one, other)
        if _is_alike(means, pair[0]):
            continue
        shares[pair], residuals = _own_part(means, *pair)
        # An interaction with a covariate also parts segments that merely differ in their mix of it.
        inside, outside = (row_effects[segment] @ residuals for segment in pair)
        if np.mean(inside[:, None] > outside) < MIN_PARTED:
            mixed.append(pair)
    doubted = {*mixed, *(pair for pair, share in shares.items() if share < MIN_OWN_SHARE)}
    if not doubted:
        return None
    if (widest := max(shares, key=shares.__getitem__)) in doubted:
        return widest
    if len(mixed) > len(shares) / 2:
        return mixed[0]
    for pair in sorted(doubted):
        # Neighbours on a fitted trend differ little, but by no assumption.
        off_trend = _own_part(means, *pair, *widest)[0]
        if shares[pair] < ROUNDING or off_trend > MAX_OFF_TREND * shares[pair]:
            return pair
    return None


def _own_part(means: np.ndarray, segment: int, *others: int) -> tuple[float, np.ndarray]:
    """Give what other means leave unexplained of a level's in a segment: a share, and the draws.

    `means` has the shape (2, segments, draws), with the first level and then this one.
    """
    first, own = means[:, segment]
    known = np.vstack([first, *(means[:, one] for one in others if one != segment)]).T
    residuals = own - known @ np.linalg.lstsq(known, own)[0]
    return residuals.var() / min(own.var(), (own - first).var()), residuals
