"""Refuse an effect in a segment where the model only repeats what it assumes."""

from collections.abc import Hashable

import numpy as np

from bayescv.errors import InputError

# With a term of its own, the other means explain next to none of a level's mean in the segment.
MIN_OWN_SHARE = 0.05


def check_tells_apart(patterns: np.ndarray, inside: np.ndarray, outside: np.ndarray) -> None:
    """Refuse a segment if most of its weight is in rows that the model also sees outside it."""
    has_twin = np.isin(patterns, patterns[outside > 0])
    if inside @ has_twin > inside.sum() / 2:
        raise InputError(
            "it reads nothing that tells the rows in among from the others, so it would give their "
            "effect as the segment's. Give it the segment, and its interaction with the column."
        )


def check_has_own_effect(inside: np.ndarray, outside: np.ndarray, name: Hashable) -> None:
    """Refuse if a segment's effect follows from other means. Both are draws by levels."""
    for level in range(1, inside.shape[1]):
        own, others = inside[:, level], np.column_stack([inside[:, 0], outside[:, [0, level]]])
        own, others = own - own.mean(), others - others.mean(axis=0)
        residuals = own - others @ np.linalg.lstsq(others, own)[0]
        spread = min(own.var(), (own - others[:, 0]).var())
        if spread > 1e-20 * own.var() and residuals.var() < MIN_OWN_SHARE * spread:
            raise InputError(
                f"it has no term that lets the effect of {name!r} differ in this segment, so it "
                f"would give the overall effect as the segment's. Add the interaction of {name!r} "
                "with the segment."
            )
