"""Which effects differ between segments, allowing for the number of comparisons."""

from itertools import combinations
from typing import Any

import numpy as np

CONFIDENCE = 0.95


def clearest_gaps(effects: np.ndarray) -> list[dict[str, Any]]:
    """Give, for each level whose effect is shown to differ, the widest gap that shows it.

    `effects` has the shape (draws, segments, levels). A gap is shown if it lies outside a band that
    holds the gaps of all pairs and levels at once, in 95% of the draws. Each entry has the places
    of the ``level``, the ``higher`` segment and the ``lower`` one, and the gap's ``diff``, ``low``
    and ``high``.
    """
    pairs = list(combinations(range(effects.shape[1]), 2))
    centres, rounding = effects.mean(axis=0), 1e-9 * effects.std(axis=0).max()
    furthest, scores = np.zeros(len(effects)), np.zeros((len(pairs), effects.shape[2]))
    for number, (first, second) in enumerate(pairs):
        gaps = effects[:, first] - effects[:, second]
        centre, spread = centres[first] - centres[second], gaps.std(axis=0)
        spread[spread <= rounding] = np.inf
        scores[number] = centre / spread
        furthest = np.maximum(furthest, (np.abs(gaps - centre) / spread).max(axis=1))
    is_shown, found = np.abs(scores) > np.quantile(furthest, CONFIDENCE), []
    widths = np.abs([centres[first] - centres[second] for first, second in pairs])
    for level in np.flatnonzero(is_shown.any(axis=0)):
        best = (widths * is_shown)[:, level].argmax()
        higher, lower = pairs[best] if scores[best, level] > 0 else pairs[best][::-1]
        gap = effects[:, higher, level] - effects[:, lower, level]
        low, high = np.quantile(gap, [0.025, 0.975]).tolist()
        places = {"level": int(level), "higher": higher, "lower": lower}
        found.append(places | {"diff": float(gap.mean()), "low": low, "high": high})
    return found
