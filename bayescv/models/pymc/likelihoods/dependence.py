"""Whether a row's distribution was built from its own outcome, or from those of other rows.

A model's data reach its graph as plain arrays, so that only their values show where they came
from.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Constant
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import graph_inputs, toposort
from pytensor.tensor.random.type import RandomType

from bayescv.models.pymc.graphs.freezing import Freezer
from bayescv.models.pymc.graphs.interpreter import Program
from bayescv.models.pymc.graphs.rows import Index, select_rows

# Fewer rows than this can fall into a pattern by chance.
MIN_ROWS = 5
N_EXAMINED = 200
MAX_LAG = 12


def bound_follows_outcome(bound: np.ndarray, y: np.ndarray) -> bool:
    """Tell a bound that was set after seeing y from a limit that each row had in advance."""
    if (bound == bound[0]).all():
        return False
    unreached, counts = np.unique(bound[bound != y], return_counts=True)
    telltale = np.setdiff1d(bound[bound == y], unreached)
    # Rows that stayed short of their bound share a placeholder for it, such as infinity.
    if len(telltale) and len(unreached) <= 1:
        return True
    if len(telltale) > len(unreached) and (counts > 1).all():
        return True
    # Or the bound rises with y, as the edges of a bin do.
    ordered = bound[bound != y][np.lexsort([-bound[bound != y], y[bound != y]])]
    rises = len(unreached) > 1 and bool((ordered[1:] >= ordered[:-1]).all())
    return rises and len(ordered) >= 2 * MIN_ROWS


def parameters_of(simulator: Any) -> list[Any]:
    """Give the inputs of a frozen random graph that are not themselves random."""
    random = {v for v in graph_inputs([simulator]) if isinstance(v.type, RandomType)}
    parameters = []
    for node in toposort([simulator]):
        if random.intersection(node.inputs):
            random.update(node.outputs)
            parameters += [source for source in node.inputs if source not in random]
    return [v for v in dict.fromkeys(parameters) if isinstance(v.type, pt.TensorType)]


def data_follow_outcome(
    freezer: Freezer, parameters: Sequence[Any], index: Index, y: np.ndarray, at_atom: np.ndarray
) -> bool:
    """Tell whether a row's parameters read y in another form, or whether it lies on an atom.

    `index` gives the place of each entry of `y` in the parameters' leading axes.
    """
    sides = [np.flatnonzero(at_atom), np.flatnonzero(~at_atom)]
    rows = np.concatenate([side[:: len(side) // N_EXAMINED + 1] for side in sides])
    graph = select_rows(freezer, dict(enumerate(parameters)), tuple(i[rows] for i in index))
    for data in graph.leaves.values():
        columns = data.reshape(len(rows), -1)
        if _marks(columns, at_atom[rows]) or _marks(columns, ~at_atom[rows]):
            return True
        if data.dtype.kind == "f" and _restates(columns, y[rows]):
            return True
    return False


def _marks(columns: np.ndarray, marked: np.ndarray) -> bool:
    """Tell whether some column has one value on the marked rows, and on no other."""
    if marked.all() or not marked.any():
        return False
    inside, outside = columns[marked], columns[~marked]
    telling = (inside == inside[0]).all(axis=0) & (outside != inside[0]).all(axis=0)
    if len(inside) < MIN_ROWS:
        telling &= (outside == outside[0]).all(axis=0) & (len(outside) >= MIN_ROWS)
    return bool(telling.any())


def _restates(columns: np.ndarray, y: np.ndarray) -> bool:
    """Tell whether some column is y, its root or its logarithm, up to a shift and a scale."""
    if len(np.unique(y)) < MIN_ROWS:
        return False
    with np.errstate(all="ignore"):
        forms = np.stack([y, np.sqrt(y), np.log(y)])
        forms, columns = forms - forms.mean(axis=1)[:, None], columns - columns.mean(axis=0)
        spreads = np.outer(np.square(forms).sum(axis=1), np.square(columns).sum(axis=0))
        return bool((np.square(forms @ columns) > (1 - 1e-12) * spreads).any())


def offsets_read(evaluate: Callable[[int, float], np.ndarray], y: np.ndarray) -> np.ndarray:
    """Give how far behind each row lie the responses that it reads; 0 stands for its own.

    `evaluate(row, value)` gives something of every row, with one entry of the flat `y` changed.
    """
    offsets = []
    # Several rows, since one of them may end a series within a panel.
    for row in range(len(y) // 3, min(len(y), len(y) // 3 + 3)):
        other = y.max() if y[row] < y.max() else y.min()
        before, after = (evaluate(row, value).reshape(len(y), -1) for value in (y[row], other))
        same = np.isclose(before, after, rtol=1e-12, atol=0, equal_nan=True).all(axis=1)
        offsets.append(np.flatnonzero(~same) - row)
    return np.unique(np.concatenate(offsets))


def offsets_in_parameters(freezer: Freezer, parameters: Sequence[Any], y: np.ndarray) -> np.ndarray:
    """Give `offsets_read` for parameters that are computed from the whole of y, as by a filter."""
    copies = [
        v
        for v in graph_inputs(parameters)
        if isinstance(v, Constant)
        and np.ndim(v.data) == 1 == y.ndim
        and len(v.data) >= max(2 * MIN_ROWS, len(y) - MAX_LAG)
        and np.array_equal(v.data, y[: len(v.data)])
    ]
    if not copies:
        return np.zeros(0, dtype=int)
    inputs = [copy.type() for copy in copies]
    outputs = clone_replace(list(parameters), dict(zip(copies, inputs, strict=True)))
    program, theta = Program([freezer.theta, *inputs], outputs), freezer.near_start(0, 0.1)

    def evaluate(row: int, value: float) -> np.ndarray:
        changed = np.where(np.arange(len(y)) == row, value, y)
        results = program(theta, *(changed[: len(v.data)].astype(v.dtype) for v in copies))
        return np.hstack([result.reshape(len(y), -1) for result in results])

    return offsets_read(evaluate, y)
