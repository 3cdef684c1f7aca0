"""A series whose rows are drawn one from another: ``pm.AR``, GARCH, a random walk or a ``scan``."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pymc.distributions.timeseries import (
    GARCH11RV,
    AutoRegressiveRV,
    EulerMaruyamaRV,
    RandomWalkRV,
)
from pymc.logprob.scan import get_initval_from_scan_tap_input
from pytensor.graph.basic import Constant
from pytensor.graph.replace import graph_replace, vectorize_graph
from pytensor.graph.traversal import ancestors, toposort
from pytensor.scan.op import Scan
from pytensor.tensor.basic import Join
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import SpecifyShape
from pytensor.tensor.subtensor import Subtensor

from bayescv.models.pymc.graphs.batching import opened
from bayescv.models.pymc.graphs.freezing import Freezer
from bayescv.models.pymc.likelihoods.composition import is_distribution
from bayescv.models.pymc.likelihoods.resizing import resized


@dataclass(frozen=True)
class State:
    """Something that a step hands on to later steps.

    Attributes
    ----------
    update : graph
        Its new value, as a function of the step's inputs.
    lags : dict
        The inputs of the step that read it, each with how many steps back.
    history : graph
        Its initial values and then, once known, its value after each step of the observed series.
    """

    update: Any
    lags: dict[Any, int]
    history: Any

    @property
    def depth(self) -> int:
        """The number of initial values."""
        return max(self.lags.values(), default=0)

    def inputs(self, n_steps: int) -> dict[Any, Any]:
        """Give what the step reads of it, at each step."""
        return {v: self.history[self.depth - lag :][:n_steps] for v, lag in self.lags.items()}


@dataclass(frozen=True)
class Recursion:
    """One step of a series, and what it reads.

    Attributes
    ----------
    states : list of State
        The series itself comes first, so its `update` is the step's distribution.
    sequences, fixed : dict
        For the step's other inputs, their value at each step, or their one value.
    n_initial : int
        The rows before the first step.
    log_initial : graph
        Their log density.
    """

    states: list[State]
    sequences: dict[Any, Any]
    fixed: dict[Any, Any]
    n_initial: int
    log_initial: Any

    def given_the_past(self, y: np.ndarray) -> tuple[Any, Any]:
        """Give each row's distribution and term.

        The initial rows have the first step's distribution, and the first has the term of them all.
        """
        n_steps = len(y) - self.n_initial
        steps = np.maximum(np.arange(len(y)) - self.n_initial, 0)
        read = self.sequences | {k: v for s in self.states for k, v in s.inputs(n_steps).items()}
        inputs = {name: values[steps] for name, values in read.items()} | self.fixed
        (rows,) = side_by_side([self.states[0].update], inputs, len(y))
        terms = pm.logp(rows, y[self.n_initial + steps], warn_rvs=False)
        initial = pt.switch(np.arange(len(y)) == 0, self.log_initial, 0.0)
        return rows, pt.switch(np.arange(len(y)) >= self.n_initial, terms, initial)

    def frozen(self, freezer: Freezer) -> "Recursion":
        """Give the same with all that comes from outside the step as a function of theta."""

        def freeze(graph: Any) -> Any:
            return freezer.freeze([graph])[0]

        return replace(
            self,
            states=[replace(state, history=freeze(state.history)) for state in self.states],
            sequences={name: freeze(values) for name, values in self.sequences.items()},
            fixed={name: freeze(value) for name, value in self.fixed.items()},
        )


def find_recursion(rv: Any, y: np.ndarray) -> Recursion | None:
    """Recognise a single series whose every state follows from its observed past."""
    if y.ndim != 1:
        return None
    try:
        is_walk = isinstance(rv.owner.op, RandomWalkRV)
        found = _of_walk(rv, y.astype(rv.dtype)) if is_walk else _of_scan(rv, y.astype(rv.dtype))
        if found is not None:
            found.given_the_past(y)
    except (NotImplementedError, ValueError, RuntimeError):
        # This is how PyMC says that a graph has no density.
        return None
    return found


def _of_walk(rv: Any, y: np.ndarray) -> Recursion:
    first, noise = rv.owner.inputs[:2]
    past, sequences = pt.scalar(dtype=rv.dtype), {}

    def at_one_step(parameter: Any, ndim: int) -> Any:
        if isinstance(parameter, Constant) and parameter.data.size == 1:
            # PyMC sees that a side is unbounded only if its bound is a constant.
            return pt.constant(parameter.data.reshape([1] * ndim))
        values = pt.atleast_Nd(parameter, n=ndim + 1)
        name = pt.tensor(dtype=values.dtype, shape=values.type.shape[1:])
        sequences[name] = pt.broadcast_to(values, (len(y) - 1, *tuple(values.shape)[1:]))
        return name

    series = State(past + resized(noise, at_one_step, ()), {past: 1}, pt.constant(y))
    return Recursion([series], sequences, {}, 1, pm.logp(first, y[:1], warn_rvs=False).sum())


def _of_scan(rv: Any, y: np.ndarray) -> Recursion | None:
    if isinstance(rv.owner.op, AutoRegressiveRV | GARCH11RV | EulerMaruyamaRV):
        rv = opened(rv)
    rv, known, log_initial, n_initial = _plain(rv), {}, pt.zeros(()), 0
    if isinstance(rv.owner.op, Join) and len(parts := [v for v in rv.owner.inputs if v.ndim]) == 2:
        first, rv = _plain(parts[0]), _plain(parts[1])
        start = first.owner.inputs[0] if isinstance(first.owner.op, DimShuffle) else first
        if not is_distribution(start):
            return None
        n_initial = _length(first)
        known[start] = pt.constant(y[:n_initial] if start.ndim else y[0])
        log_initial = pm.logp(start, known[start], warn_rvs=False).sum()
    source = rv.owner.inputs[0] if isinstance(rv.owner.op, Subtensor) else rv
    op = getattr(source.owner, "op", None)
    if not isinstance(op, Scan) or op.info.n_mit_mot or op.info.as_while:
        return None
    outer = graph_replace(source.owner.inputs, known, strict=False)
    if not all(isinstance(v.type, RandomType) for v in op.outer_untraced_sit_sot(outer)):
        return None

    inner, steps = op.fgraph.unfreeze(), y[n_initial:]
    readers = iter([*op.inner_mitsot(inner.inputs), *op.inner_sitsot(inner.inputs)])
    buffers, states = [*op.outer_mitsot(outer), *op.outer_sitsot(outer)], []
    for update, taps, buffer in zip(inner.outputs, op.info.tap_array, buffers, strict=False):
        lags = {next(readers): -tap for tap in taps}
        states.append(State(update, lags, get_initval_from_scan_tap_input(buffer)))
    series = State(inner.outputs[source.index], {}, pt.constant(steps[:0]))
    series = states.pop(source.index) if source.index < len(states) else series
    series = replace(series, history=pt.concatenate([series.history, steps]))
    if not {v for state in (series, *states) for v in state.lags} & set(ancestors([series.update])):
        return None

    pairs = zip(op.inner_seqs(inner.inputs), op.outer_seqs(outer), strict=True)
    sequences = {name: values[: len(steps)] for name, values in pairs}
    fixed = dict(zip(op.inner_non_seqs(inner.inputs), op.outer_non_seqs(outer), strict=True))
    hidden = _filtered(states, series, sequences | series.inputs(len(steps)), fixed, steps)
    return Recursion([series, *hidden], sequences, fixed, n_initial, log_initial)


def _plain(variable: Any) -> Any:
    """Look through operations that leave a vector as it is."""
    is_same = isinstance(getattr(variable.owner, "op", None), SpecifyShape | DimShuffle)
    if is_same and variable.owner.inputs[0].ndim == 1:
        return _plain(variable.owner.inputs[0])
    return variable


def _length(vector: Any) -> int:
    return int(pm.pytensorf.constant_fold([vector.shape[0]])[0])


def _filtered(
    hidden: list[State], series: State, sequences: dict, fixed: dict, observed: np.ndarray
) -> list[State]:
    """Give the other states, such as a volatility, their history under the observed series."""
    if not hidden:
        return []
    outcome = series.update.type()
    updates = graph_replace([s.update for s in hidden], {series.update: outcome}, strict=False)
    if any(map(is_distribution, ancestors(updates))):
        raise NotImplementedError
    inputs = [outcome, *sequences, *(name for state in hidden for name in state.lags), *fixed]
    starts = [
        {"initial": s.history, "taps": [-lag for lag in s.lags.values()]}
        if s.depth > 1
        else s.history[0]
        for s in hidden
    ]
    results = pytensor.scan(
        lambda *args: graph_replace(updates, dict(zip(inputs, args, strict=True)), strict=False),
        sequences=[pt.constant(observed), *sequences.values()],
        outputs_info=starts,
        non_sequences=list(fixed.values()),
        return_updates=False,
        return_list=True,
    )
    pairs = zip(hidden, results, strict=True)
    return [replace(s, history=pt.concatenate([s.history, values])) for s, values in pairs]


def side_by_side(outputs: Sequence[Any], inputs: dict[Any, Any], count: Any) -> list[Any]:
    """Give graphs of one step a leading axis, along which all their noise is independent."""
    rebuilt = dict(inputs)

    def at_each_step(parameter: Any, ndim: int) -> Any:
        return vectorize_graph(pt.atleast_Nd(parameter, n=ndim), rebuilt)

    for node in toposort(outputs):
        if hasattr(node.op, "ndim_supp") and not isinstance(node.op, RandomVariable):
            # PyTensor cannot add an axis to a composed distribution. One with an axis of its own
            # is rebuilt by the mixture that holds it.
            if (drawn := node.default_output()).ndim == 0:
                rebuilt[drawn] = resized(drawn, at_each_step, (count,))
            continue
        known = {source: rebuilt[source] for source in node.inputs if source in rebuilt}
        results = vectorize_graph(node.outputs, known)
        if isinstance(node.op, RandomVariable) and results[1].ndim == node.outputs[1].ndim:
            results = change_dist_size(results[1], (count,), expand=True).owner.outputs
        rebuilt.update(zip(node.outputs, results, strict=True))
    return [rebuilt.get(output, output) for output in outputs]
