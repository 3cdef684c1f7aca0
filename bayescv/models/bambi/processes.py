"""Bambi's ``hsgp()``, whose basis takes its centre, its boundary and its scale from the rows."""

from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from formulae.environment import Environment
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor.basic import Join
from scipy.spatial.distance import pdist, squareform

from bayescv.errors import InputError
from bayescv.models.bambi.adapter import BambiModel, on_scale_of_y
from bayescv.models.bambi.interventions import with_own_terms
from bayescv.models.bambi.priors import name_of
from bayescv.models.bayesian.model import BayesianModel
from bayescv.models.bayesian.wrappers.relearned import Learner, Relearned
from bayescv.models.options import Bayes, Context
from bayescv.models.pymc.graphs.freezing import current_values
from bayescv.models.pymc.graphs.interpreter import PYTENSOR_LOCK
from bayescv.running.workers import pickling


def read_bambi(options: Bayes, context: Context) -> BayesianModel:
    """Read a Bambi model. Any ``hsgp()`` in it gets the basis of each training set."""
    if context.is_rebuilt or not _processes(options.model):
        return _on_its_scale(BambiModel(options, context), options, context)
    bases = _Bases(options, replace(context, is_rebuilt=True, table=None))
    numbers = bases.of_rows(np.ones(len(_processes(options.model)[0].data), dtype=bool))[0]
    whole = bases.build(numbers)
    sampler = {**(options.sampler or {}), **(whole.traits.sampler or {})}
    bases.options = replace(bases.options, idata=None, sampler=sampler)
    bases.rows = whole.response.positions
    return Relearned(whole, bases, numbers)


def _on_its_scale(model: BambiModel, options: Bayes, context: Context) -> BayesianModel:
    return on_scale_of_y(model, context.y) if options.transform is None else model


def _processes(spec: Any) -> list[Any]:
    return [
        term for one in spec.conditional_parameters.values() for term in one.hsgp_terms.values()
    ]


def _levels(term: Any) -> list[np.ndarray]:
    """Mark the rows of each level of ``by``, or else all rows."""
    if term.by_levels is None:
        return [np.ones(len(term.data), dtype=bool)]
    return [term.by == level for level in range(len(term.by_levels))]


class _Bases(Learner):
    """For each term, the numbers are each level's least, greatest and mean inputs, and a diameter.

    `rows` has the row of each observation.
    """

    rows: np.ndarray

    def __init__(self, options: Bayes, context: Context) -> None:
        self.options, self.context = replace(options, model=with_own_terms(options.model)), context

    def learn(self, is_trained: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Judge all numbers by the range of the inputs."""
        n_rows = len(_processes(self.options.model)[0].data)
        return self.of_rows(np.bincount(self.rows, is_trained, n_rows) > 0)

    def of_rows(self, is_trained: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Do as `learn`, for rows of the data frame."""
        numbers, sizes = [], []
        for term, ends in zip(_processes(self.options.model), self._furthest, strict=True):
            for level in _levels(term):
                inputs = term.data[level & is_trained]
                if not (len(inputs) and np.ptp(inputs, axis=0).all()):
                    raise InputError(
                        f"some training set has no range of inputs for {term.name}, as when a "
                        "whole level of by= is held out. Hold out rows within each level, or leave "
                        "out by=."
                    )
                numbers += [inputs.min(axis=0), inputs.max(axis=0), inputs.mean(axis=0)]
                sizes += [np.ptp(inputs, axis=0) / 2] * 3
            trained = term.data[is_trained]
            pair = term.data[ends] if is_trained[ends].all() else trained[_furthest_pair(trained)]
            numbers.append(pdist(pair))
            sizes.append(pdist(pair))
        return np.concatenate(numbers), np.concatenate(sizes)

    @cached_property
    def _furthest(self) -> list[np.ndarray]:
        return [_furthest_pair(term.data) for term in _processes(self.options.model)]

    def build(self, numbers: np.ndarray) -> BayesianModel:
        """Give the model of all rows, with the basis that these numbers stand for."""
        with PYTENSOR_LOCK:
            model = BambiModel(self.options, self.context, partial(_build_on, numbers))
        return _on_its_scale(model, self.options, self.context)

    def describe(self) -> Any:
        """Give the inputs, and the settings that turn them into a basis."""
        terms = _processes(self.options.model)
        return [(term.term.data, term.hsgp_attributes, term.scale_predictors) for term in terms]

    def __reduce__(self) -> tuple:
        # A formula holds the caller's namespace, which building no longer needs.
        return _restore, (pickling.dumps(vars(self), lambda v: isinstance(v, Environment) or None),)


def _restore(pickled: bytes) -> _Bases:
    bases = object.__new__(_Bases)
    vars(bases).update(pickling.loads(pickled, {True: Environment([])}))
    return bases


def _furthest_pair(inputs: np.ndarray) -> np.ndarray:
    if inputs.shape[1] == 1:
        return np.array([inputs.argmin(), inputs.argmax()])
    return np.array(divmod(squareform(pdist(inputs)).argmax(), len(inputs)))


def _build_on(numbers: np.ndarray, spec: Any) -> None:
    """Build a model whose bases are those of some training rows, and cover all its rows.

    Bambi takes a basis from whatever inputs it is given. So it gets stand-ins with the training
    rows' extremes, and the true inputs are then put through that basis, as its predict would.
    """
    stand_in, left = with_own_terms(spec), numbers
    for term in _processes(stand_in):
        levels, width = _levels(term), term.data.shape[1]
        own, (diameter,), left = np.split(left, 3 * len(levels) * width + np.arange(2))
        lows, highs, means = own.reshape(len(levels), 3, width).swapaxes(0, 1)
        term.term = copy(term.term)
        term.term.data = data = term.term.data.astype(float)
        for level, low, high in zip(levels, lows, highs, strict=True):
            data[level, :width], data[level.argmax(), :width] = low, high
        mean = means[0] if term.by_levels is None else means
        term.hsgp_attributes = term.hsgp_attributes | {"mean": mean, "maximum_distance": diameter}
    stand_in.build()
    spec.backend, spec.built = stand_in.backend, True

    for term, built in zip(_processes(spec), _processes(stand_in), strict=True):
        _put_through(term, built, spec.backend.model[name_of(built)])


def _put_through(term: Any, built: Any, graph: Any) -> None:
    """Overwrite the basis functions at the stand-ins with those at a term's true inputs."""
    processes = [built.hsgp] if built.by_levels is None else list(built.hsgp.values())
    parts = [graph]
    if len(processes) > 1:
        # Levels can have equal stand-ins, so only its place in the graph tells whose a basis is.
        while not isinstance(graph.owner.op, Join):
            graph = graph.owner.inputs[0]
        parts = graph.owner.inputs[-len(processes) :]
    unit = built.maximum_distance if built.scale_predictors else 1.0
    for process, part, level, mean in zip(
        processes, parts, _levels(term), np.atleast_2d(built.mean), strict=True
    ):
        inputs = [(one.data[level] - mean) / unit for one in (built, term)]
        was, true = current_values([process.prior_linearized(one)[0] for one in inputs])
        matrices = [v.data for v in graph_inputs([part]) if isinstance(v, Constant)]
        (matrix,) = [m for m in matrices if np.shape(m) == was.shape and np.allclose(m, was)]
        matrix[...] = true
