"""Check on a few rows that a logp written by the user sums or integrates to 1.

Such a logp often does not restrict its own support: log(rate) - rate * y is a density only from
0 up. So any support is accepted that ends at the same numbers of the model in every row checked.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayescv.errors import InputError
from bayescv.models.pymc.graphs.interpreter import Program
from bayescv.models.pymc.likelihoods.custom import CustomLogp
from bayescv.models.pymc.likelihoods.quadrature import LARGEST_COUNT, LogDensity, masses_from

MAX_ROWS, N_POINTS = 8, 3
TOLERANCE, MAX_TOLERANCE = 1e-3, 0.2
USUAL_ENDS = (-1.0, 0.0, 1.0, -np.pi, np.pi, 2 * np.pi)
# Stand-ins for infinity. The nearer ones stop short of overflow, and of any floor on a density.
FAR = np.array([1e3, 1e6, 1e12, 1e30])


@dataclass(frozen=True)
class Measure:
    """What a normalised logp is a density of.

    Attributes
    ----------
    discrete : bool or None
        None if it both sums and integrates to 1, as a wide normal on whole numbers does.
    atoms : list of ndarray
        The values, a single one or one a row, on which a continuous distribution puts mass.
    """

    discrete: bool | None
    atoms: list[np.ndarray]


@dataclass(frozen=True)
class _Case:
    """One row at one theta. `ends` are the fixed numbers of the model, then its parameters."""

    y: float
    log_density: LogDensity
    ends: np.ndarray


def find_measure(
    name: str, logp: CustomLogp, parameters: Sequence[Any], eligible: np.ndarray
) -> Measure | None:
    """Refuse a logp that is not normalised in the `eligible` rows. None if none can be checked."""
    y, scale = logp.y, 1 + np.abs(logp.y).max()
    constants = np.array([data.item() for data in logp.data if data.size == 1], dtype=float)
    # An end, such as a Pareto's minimum, may appear only as its logarithm.
    numbers = [*USUAL_ENDS, y.min(), y.max(), *constants, *np.exp(constants.clip(max=50))]
    fixed = [np.array([n]) for n in np.unique([*numbers, *FAR * scale, *-FAR * scale])]
    fixed += [data.astype(float) for data in logp.data if data.size > 1]
    fixed = [ends for ends in fixed if not np.isnan(ends).any()]
    thetas = _points(logp)
    finite = np.all([np.isfinite(logp.all_terms(theta)) for theta in thetas], axis=0)
    rows = _varied_rows([y, *(ends for ends in fixed if ends.size > 1)], eligible & finite)
    if not len(rows):
        return None

    program, cases = Program([logp.freezer.theta], parameters), []
    moving = [[a.ravel() for a in program(theta)] for theta in thetas]
    for row, functions in zip(rows, logp.of_rows(rows, thetas), strict=True):
        for function, values in zip(functions, moving, strict=True):
            ends = [a[[row]] if a.size == y.size else a[:MAX_ROWS] for a in (*fixed, *values)]
            ends = np.nan_to_num(np.concatenate(ends)).clip(-FAR[-1] * scale, FAR[-1] * scale)
            cases.append(_Case(y[row], function, ends))

    sums = bool((y % 1 == 0).all()) and _is_normalised(cases, len(fixed), True)
    atoms = [number for number, ends in enumerate(fixed) if _is_atom(logp, ends, number, cases)]
    # A jump on which no response lies may be a mere step in the density.
    occupied = [number for number in atoms if (y == fixed[number]).any()]
    if logp.dtype.kind == "f" and not (sums and occupied):
        for tried in dict.fromkeys([tuple(atoms), tuple(occupied)]):
            if _is_normalised(cases, len(fixed), False, tried):
                return Measure(None if sums else False, [fixed[number] for number in tried])
    if sums:
        return Measure(True, [])
    raise InputError(
        f"the logp of {name!r} does not sum or integrate to 1 over the response, so it cannot be "
        "compared with other likelihoods. Include every constant, take out any weights, and give "
        "-inf outside the support. If some rows hold the probability of being censored, as in a "
        "survival model, mark them all with Bayes(model, censored=...)."
    )


def _points(logp: CustomLogp) -> list[np.ndarray]:
    """Give the starting point, and others as far from it as leaves the terms of like size."""
    points = [logp.freezer.start]
    at_start = logp.all_terms(points[0])
    usable = np.isfinite(at_start)
    for seed in range(1, N_POINTS):
        for width in 0.5 * 0.1 ** np.arange(8):
            theta = logp.freezer.near_start(seed, width)
            if (np.abs(logp.all_terms(theta)) < 100 * (10 + np.abs(at_start)))[usable].all():
                points.append(theta)
                break
    return points


def _varied_rows(columns: Sequence[np.ndarray], eligible: np.ndarray) -> np.ndarray:
    """Pick the extremes of each column, so that any weight or status shows. Flags go first."""
    rows = np.flatnonzero(eligible)
    if not len(rows):
        return rows
    y, *others = (column[rows] for column in columns)
    others.sort(key=lambda column: len(np.unique(column)))
    places = [pick(column) for column in (y, *others) for pick in (np.argmin, np.argmax)]
    return rows[list(dict.fromkeys(places))[:MAX_ROWS]]


def _is_atom(logp: CustomLogp, values: np.ndarray, number: int, cases: Sequence[_Case]) -> bool:
    """Tell whether the logp jumps at a number of the model, from each side that has data."""
    if logp.dtype.kind != "f":
        return False
    sides = [side for side in (-1, 1) if (side * (logp.y - values) > 0).any()] or [-1, 1]
    reached = [case for case in cases if abs(case.ends[number]) < FAR[1] * (1 + abs(case.y))]
    for case in reached:
        at = case.ends[number]
        step = np.finfo(logp.dtype).eps ** (2 / 3) * abs(at) or 1e-7 * min(1, np.ptp(logp.y) or 1)
        for side in sides:
            on, near, next_ = case.log_density(at + side * step * np.array([0, 1, 1.1]))
            smooth = 1e-4 + 30 * abs(near - next_) if np.isfinite(near) else np.inf
            if not (-np.inf < on <= 0 and abs(on - near) > smooth):
                return False
    return bool(reached)


def _is_normalised(
    cases: Sequence[_Case], n_fixed: int, discrete: bool, atoms: Sequence[int] = ()
) -> bool:
    """Tell whether one pair of ends holds a mass of 1 in every case."""
    possible: Any = True
    for case in cases:
        ends, movable = case.ends, np.arange(len(case.ends)) >= n_fixed
        if discrete:
            # An end may or may not belong to the support.
            ends = np.r_[np.ceil(ends), np.floor(ends) + 1].clip(-LARGEST_COUNT, LARGEST_COUNT)
            movable = np.tile(movable, 2)
        mass, error = masses_from(case.y, ends, case.log_density, discrete)
        total, error = mass[:, None] + mass, error[:, None] + error
        for at in np.unique(case.ends[list(atoms)]):
            inside = (ends[:, None] <= at) & (at <= ends)
            total += inside * np.exp(case.log_density(np.array([at]))[0])
        around = (ends[:, None] <= case.y) & (ends > case.y if discrete else ends >= case.y)
        # Half of a doubled density is no density, so a support ends at a parameter only if it must.
        if total[around].max() < 100:
            around &= ~(movable[:, None] | movable)
        tolerance = np.minimum(TOLERANCE + 100 * error, MAX_TOLERANCE)
        possible = possible & around & (np.abs(total - 1) <= tolerance)
        if not possible.any():
            return False
    return True
