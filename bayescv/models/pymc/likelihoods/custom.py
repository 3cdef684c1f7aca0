"""A likelihood that the user wrote, as a function of one row's response."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.custom import CustomDistRV, CustomSymbolicDistRV
from pymc.logprob.basic import transformed_conditional_logp
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import graph_inputs, toposort

from bayescv.models.pymc.graphs.batching import OverRows
from bayescv.models.pymc.graphs.freezing import Freezer, current_values, substitute
from bayescv.models.pymc.graphs.interpreter import Program
from bayescv.models.pymc.graphs.rows import select_rows
from bayescv.models.pymc.likelihoods.quadrature import LogDensity

# A whole circle in radians, degrees and hours, and the parts of it at which a density is tried.
TURNS, PHASES = (2 * np.pi, 360.0, 24.0), np.array([0, 0.13, 0.37, 0.71])


def is_custom(op: Any) -> bool:
    """Tell a CustomDist, whatever its class is called."""
    # In pymc.dims, only the function that made the class shows it.
    maker = getattr(vars(type(op)).get("rv_op"), "__qualname__", "")
    return isinstance(op, CustomDistRV | CustomSymbolicDistRV) or maker.startswith("CustomDist.")


def custom_operations(outputs: Sequence[Any], stop: Sequence[Any] = ()) -> Iterator[Any]:
    """Yield the CustomDists in a graph, and within its composite distributions."""
    for node in toposort(outputs, blockers=list(stop)):
        if is_custom(node.op):
            yield node.op
        if hasattr(node.op, "inner_outputs"):
            yield from custom_operations(node.op.inner_outputs)


def in_order_of(rv: Any, variable: Any) -> Any:
    """Put the axes of a variable from ``pymc.dims`` in the order that the response has them."""
    if not hasattr(rv.type, "dims"):
        return variable
    return variable.transpose(*(dim for dim in rv.type.dims if dim in variable.type.dims))


class CustomLogp:
    """The log-likelihood terms of a variable, with one entry of its response left free.

    Attributes
    ----------
    y : ndarray
        The flat response.
    data : list of ndarray
        The numbers in the likelihood: single ones, and arrays with one for each entry of `y`.
    """

    def __init__(self, model: Any, rv: Any, y: np.ndarray, freezer: Freezer) -> None:
        self.freezer, self.y, self.shape = freezer, y.ravel().astype(float), y.shape or (1,)
        self.dtype = np.dtype(rv.type.dtype)
        free = rv.type()
        (terms,) = transformed_conditional_logp(
            [rv],
            rvs_to_values=model.rvs_to_values | {rv: free},
            rvs_to_transforms=model.rvs_to_transforms,
        )
        inputs = list(graph_inputs([terms]))
        numeric = [
            v
            for v in inputs
            if isinstance(v, Constant | SharedVariable) and hasattr(v.type, "dtype")
        ]
        tensors = [v for v in numeric if hasattr(v.type, "shape")]
        values = dict(zip(tensors, current_values(tensors), strict=True))
        self.data = [a.ravel() for a in values.values() if np.size(a) == 1 or a.shape == y.shape]
        # A logp may ignore its first argument, and take the response from the enclosing code.
        copies = [v for v, data in values.items() if np.array_equal(data, y)]
        responses = [free] if free in inputs else copies

        self.row, self.value = freezer.free_input(np.int64(0)), freezer.free_input(np.float64(0))
        changed = pt.switch(pt.eq(np.arange(y.size).reshape(y.shape), self.row), self.value, y)
        replaced = {old: changed.astype(old.type.dtype) for old in responses}
        (terms,) = freezer.freeze(substitute([in_order_of(rv, terms)], replaced))
        self.terms = pt.atleast_1d(terms)

    @cached_property
    def _program(self) -> Program:
        return Program([self.freezer.theta, self.row, self.value], [self.terms])

    def all_terms(self, theta: np.ndarray, row: int = -1, value: float = 0.0) -> np.ndarray:
        """Give every term, with the response of one row changed."""
        return self._program(theta, np.asarray(row), np.asarray(value, dtype=float))[0].ravel()

    def is_periodic(self) -> bool:
        """Tell whether a row's density varies, and comes round again after a whole turn."""
        if self.dtype.kind != "f":
            return False
        theta = self.freezer.near_start(0, 0.1)
        (log_density,) = self.of_rows(np.zeros(1, dtype=int), [theta])[0]
        for turn in TURNS:
            once, again = (log_density(self.y[0] + turn * (n + PHASES)) for n in (0, 1))
            if np.isfinite(once).all() and np.ptp(once) > 1e-6 and np.allclose(once, again):
                return True
        return False

    def of_rows(self, rows: np.ndarray, thetas: Sequence[np.ndarray]) -> list[list[LogDensity]]:
        """Give, for each row and each theta, the log density as a function of that response."""
        graph = select_rows(self.freezer, {"terms": self.terms}, np.unravel_index(rows, self.shape))
        over_values = OverRows(
            self.value, [self.freezer.theta, self.row, *graph.leaves], graph.outputs
        )

        def evaluate(number: int, theta: np.ndarray, values: np.ndarray) -> np.ndarray:
            own = [data[[number]] for data in graph.leaves.values()]
            try:
                (terms,) = over_values.evaluate(
                    ("terms",), over_values.prepare(values), [theta, np.asarray(rows[number]), *own]
                )
            except (IndexError, ValueError, ArithmeticError):
                return _where_defined(
                    partial(evaluate, number, theta), values, self.y[rows[number]]
                )
            terms = np.broadcast_to(terms.ravel(), len(values))
            return np.where(terms < np.inf, terms, -np.inf)

        return [[partial(evaluate, n, theta) for theta in thetas] for n in range(len(rows))]


def _where_defined(evaluate: LogDensity, values: np.ndarray, y: float) -> np.ndarray:
    """Give a density of 0 to the values, beyond some distance from y, at which a logp raises."""
    logs = np.full(len(values), -np.inf)
    if len(values) == 1:
        return logs
    for side in (values < y, values >= y):
        order = np.flatnonzero(side)[np.argsort(np.abs(values[side] - y))]
        for part in np.array_split(order, 2):
            if len(part) and evaluate(values[part[:1]])[0] > -np.inf:
                logs[part] = evaluate(values[part])
    return logs
