"""Write numbers to the precision that their errors allow."""

import numpy as np
from numpy.typing import ArrayLike

ABSENT = "–"
ERROR_DIGITS = 2


def number(value: float, decimals: int) -> str:
    """Write a value to some decimals, or round it to tens or more if they are negative."""
    if np.isnan(value):
        return ABSENT
    if value == 0:
        return "0"
    if decimals > 7 or abs(value) >= 1e10:
        return f"{value:.3g}"
    return f"{round(value, decimals):z,.{max(decimals, 0)}f}"


def decimals_for(values: ArrayLike, digits: int = 4) -> int:
    """Give the decimals that show the smallest of some values to a few significant digits."""
    sizes = np.abs(np.asarray(values, dtype=float))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return digits - 1 - int(np.floor(np.log10(sizes.min()))) if len(sizes) else 1


def to_error(value: float, error: float) -> str:
    """Write a value as far as the second digit of an error, or its own third if there is none."""
    decimals = decimals_for([error], ERROR_DIGITS) if error > 0 else decimals_for([value], 3)
    return number(value, decimals)


def with_error(value: float, error: float) -> tuple[str, str]:
    """Write a value and its error alike."""
    return to_error(value, error), to_error(error, error)
