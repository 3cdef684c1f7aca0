"""A private copy of a model's graphs, as functions of one flat parameter vector."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_expression
from pymc.logprob.utils import CheckParameterValue
from pymc.pytensorf import find_rng_nodes
from pytensor.compile import SharedVariable
from pytensor.compile.ops import ViewOp
from pytensor.graph import rewrite_graph
from pytensor.graph.basic import Constant, clone_get_equiv
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors, graph_inputs, toposort
from pytensor.scalar.basic import LogicalComparison, Second
from pytensor.tensor.basic import Alloc, MakeVector
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.math import All
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.xtensor.type import XTensorType, as_xtensor

from bayescv.models.pymc.graphs.interpreter import Program, perform


def as_tensors(variables: Sequence[Any]) -> list[Any]:
    """Express graphs from ``pymc.dims`` in plain tensors."""
    variables = [v.values if isinstance(v.type, XTensorType) else v for v in variables]
    if any(isinstance(v.type, XTensorType) for v in ancestors(variables)):
        copies = clone_get_equiv(list(graph_inputs(variables)), variables, copy_inputs=False)
        outputs = [copies[v] for v in variables]
        # A Deterministic is a view of its formula, which lowering would not see through.
        for node in list(toposort(outputs)):
            node.inputs[:] = map(_viewed, node.inputs)
        return rewrite_graph(outputs, include=("lower_xtensor",))
    return variables


def _viewed(variable: Any) -> Any:
    is_view = isinstance(getattr(variable.owner, "op", None), ViewOp)
    return _viewed(variable.owner.inputs[0]) if is_view else variable


def substitute(variables: Sequence[Any], tensors: dict[Any, Any]) -> list[Any]:
    """Replace variables by tensors, throughout a copy of the graphs."""
    replacements = {
        old: as_xtensor(new, dims=old.type.dims) if isinstance(old.type, XTensorType) else new
        for old, new in tensors.items()
    }
    return as_tensors(clone_replace(list(variables), replacements, rebuild_strict=False))


def current_values(variables: Sequence[Any], seed: int = 0) -> list[np.ndarray]:
    """Evaluate graphs whose only inputs are data and random number generators."""
    variables = as_tensors(variables)
    shared = [v for v in graph_inputs(variables) if isinstance(v, SharedVariable)]
    rng, generators = np.random.default_rng(seed), find_rng_nodes(variables)
    return Program(shared, variables)(*(rng if v in generators else v.get_value() for v in shared))


def initial_values(model: Any, given: dict[str, Any]) -> dict[Any, np.ndarray]:
    """Give the starting value of each value variable, as PyMC would choose it if none is given."""
    expressions = make_initial_point_expression(
        free_rvs=model.free_RVs,
        rvs_to_transforms=model.rvs_to_transforms,
        initval_strategies=model.rvs_to_initial_values | {model[k]: v for k, v in given.items()},
        return_transformed=True,
    )
    value_vars = [model.rvs_to_values[rv] for rv in model.free_RVs]
    return dict(zip(value_vars, current_values(expressions), strict=True))


class Freezer:
    """Rebuilds graphs on `theta`, with the data as constants and all else about them folded in.

    PyMC's parameter checks span all rows, so that one invalid row would reject a draw for every
    row, held out or not. Here each row answers for itself.
    """

    def __init__(
        self, start: dict[Any, np.ndarray], fixed: dict[Any, np.ndarray], check_bounds: bool
    ) -> None:
        self.fixed = {variable: _constant(variable, value) for variable, value in fixed.items()}
        self.check_bounds = check_bounds
        self.start = np.concatenate([np.ravel(value) for value in start.values()], dtype=float)
        self.continuous = np.concatenate(
            [np.full(value.size, value.dtype.kind == "f") for value in start.values()]
        )
        self.theta = pt.tensor("theta", shape=self.start.shape)
        self.entries: dict[Any, np.ndarray] = {}
        self.pieces, offset = {}, 0
        for variable, value in start.items():
            flat = self.theta[offset : offset + value.size] if value.ndim else self.theta[offset]
            shaped = flat.reshape(value.shape) if value.ndim > 1 else flat
            piece = pt.specify_shape(shaped, value.shape) if value.ndim else shaped
            self.pieces[variable] = piece.astype(variable.type.dtype)
            self.entries[variable] = offset + np.arange(value.size).reshape(value.shape)
            offset += value.size
        self._values: dict[Any, Any] = {self.theta: self.start}

    def near_start(self, seed: int, width: float) -> np.ndarray:
        """Give a point at which the continuous parameters have lost their special values."""
        moves = np.random.default_rng(seed).uniform(-width, width, len(self.start))
        return self.start + moves * self.continuous

    def free_input(self, example: np.generic) -> Any:
        """Give a scalar that stays an input of the graphs that are frozen."""
        variable = pt.scalar(dtype=example.dtype.name)
        self._values[variable] = np.asarray(example)
        return variable

    def value(self, variable: Any) -> Any:
        """Evaluate a frozen variable at the starting point."""
        if isinstance(variable, Constant):
            return variable.data
        if variable.owner is None and isinstance(variable.type, RandomType):
            return np.random.default_rng(0)
        if variable not in self._values:
            with np.errstate(all="ignore"):
                for node in list(toposort([variable], blockers=self._values)):
                    results = perform(node, [self.value(source) for source in node.inputs])
                    self._values.update(zip(node.outputs, results, strict=True))
        return self._values[variable]

    def shape(self, variable: Any) -> tuple[int, ...]:
        """Give a frozen variable's shape."""
        static = variable.type.shape
        return static if None not in static else np.shape(self.value(variable))

    def freeze(self, variables: Sequence[Any]) -> list[Any]:
        """Rebuild graphs of the model's value variables."""
        variables = _with_booleans_counted(substitute(variables, self.pieces | self.fixed))
        frozen: dict[Any, Any] = {}

        def lookup(variable: Any) -> Any:
            if variable not in frozen and isinstance(variable, SharedVariable):
                is_rng = isinstance(variable.type, RandomType)
                frozen[variable] = (
                    variable.type() if is_rng else _constant(variable, variable.get_value())
                )
            return frozen.get(variable, variable)

        for node in toposort(variables):
            inputs = [lookup(variable) for variable in node.inputs]
            frozen.update(zip(node.outputs, self._rebuild(node, inputs), strict=True))
        return [lookup(variable) for variable in variables]

    def _rebuild(self, node: Any, inputs: list[Any]) -> list[Any]:
        op = node.op
        if isinstance(op, CheckParameterValue) and op.can_be_replaced_by_ninf:
            return [self._checked(*inputs) if self.check_bounds else inputs[0]]
        if isinstance(op, Shape | Shape_i):
            shape = np.array(self.shape(inputs[0]), dtype="int64")
            return [pt.constant(shape if isinstance(op, Shape) else shape[op.i], dtype="int64")]
        if all(isinstance(variable, Constant) for variable in inputs):
            with np.errstate(all="ignore"):
                results = perform(node, [variable.data for variable in inputs])
            return list(map(_constant, node.outputs, results))
        return op.make_node(*inputs).outputs

    def _checked(self, terms: Any, *conditions: Any) -> Any:
        shape = self.shape(terms)
        tests = []
        for test in (part for condition in conditions for part in _conjuncts(condition)):
            if isinstance(test, Constant) and np.all(test.data):
                continue
            if test.ndim > len(shape):
                test = pt.all(test, axis=tuple(range(len(shape), test.ndim)))
            sizes = self.shape(test)
            if not all(size in (1, full) for size, full in zip(sizes, shape, strict=False)):
                test = pt.all(test)
            tests.append(pt.shape_padright(test, len(shape) - test.ndim))
        if not tests:
            return terms
        checked = pt.switch(reduce(pt.and_, tests), terms, -np.inf).astype(terms.dtype)
        if isinstance(terms, Constant) and all(isinstance(test, Constant) for test in tests):
            return _constant(checked, self.value(checked))
        return checked


def _with_booleans_counted(variables: list[Any]) -> list[Any]:
    """Make ``(t > a) + (t > b)`` a count in the arithmetic that uses it.

    Its type is boolean, so NumPy gives "or". PyMC samples the count all the same, since the
    compiler fuses the sum into that arithmetic, unless it has folded the sum as a constant.
    """
    nodes = list(toposort(variables))
    if not any(map(_adds_booleans, nodes)):
        return variables
    rebuilt: dict[Any, Any] = {}
    counts: dict[Any, Any] = {}
    for node in nodes:
        inputs, result = [rebuilt.get(v, v) for v in node.inputs], node.outputs[0]
        if isinstance(node.op, Elemwise):
            counted = [
                counts[old] if old in counts and old.broadcastable == result.broadcastable else new
                for old, new in zip(node.inputs, inputs, strict=True)
            ]
            if _adds_booleans(node):
                counts[result] = pt.add(*(term.astype("int16") for term in counted))
            elif result.dtype != "bool" or isinstance(
                node.op.scalar_op, LogicalComparison | Second
            ):
                inputs = counted
        elif isinstance(node.op, RandomVariable | Alloc):
            # A mean or a replicate must read its parameter as the density does.
            inputs = [counts.get(old, new) for old, new in zip(node.inputs, inputs, strict=True)]
        rebuilt.update(zip(node.outputs, node.op.make_node(*inputs).outputs, strict=True))
    return [rebuilt.get(variable, variable) for variable in variables]


def _adds_booleans(node: Any) -> bool:
    if node.op != pt.add or node.outputs[0].dtype != "bool":
        return False
    return not all(isinstance(source, Constant) for source in graph_inputs(node.outputs))


def _conjuncts(condition: Any) -> list[Any]:
    """Undo the ``all`` reductions with which PyMC joins its conditions."""
    node = condition.owner
    if node is not None and isinstance(node.op, MakeVector):
        return [part for source in node.inputs for part in _conjuncts(source)]
    if node is not None and isinstance(node.op, All) and condition.ndim == 0:
        return _conjuncts(node.inputs[0])
    if not isinstance(condition.type, pt.TensorType):
        return _conjuncts(node.inputs[0]) if node else [pt.constant(np.asarray(condition.data))]
    return [condition]


def _constant(like: Any, value: Any) -> Any:
    if isinstance(like.type, pt.TensorType):
        return pt.constant(np.array(value, dtype=like.type.dtype), dtype=like.type.dtype)
    return like.type.make_constant(value)
