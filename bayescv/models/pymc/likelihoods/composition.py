"""What an observed variable is made of: its distributions, its bounds and its parameters."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from pymc.distributions.censored import CensoredRV
from pymc.distributions.continuous import TruncatedNormalRV
from pymc.distributions.distribution import DiracDeltaRV, PartialObservedRV
from pymc.distributions.truncated import TruncatedRV
from pytensor.graph.traversal import ancestors, toposort
from pytensor.scalar import Add, Clip, Maximum, Minimum
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.random.basic import VonMisesRV
from pytensor.tensor.shape import SpecifyShape

from bayescv.models.pymc.graphs.batching import opened
from bayescv.models.pymc.graphs.freezing import Freezer
from bayescv.models.pymc.likelihoods import dependence
from bayescv.models.pymc.likelihoods.custom import is_custom


def innermost(rv: Any) -> Any:
    """Give what a CustomDist's ``dist`` function returned, or any other variable as it is."""
    op = rv.owner.op
    if isinstance(op, SpecifyShape):
        return innermost(rv.owner.inputs[0])
    return innermost(opened(rv)) if is_custom(op) and hasattr(op, "inner_outputs") else rv


class Composition:
    """Looks inside a variable that is given as a function of the parameters.

    Attributes
    ----------
    parts : list
        The distributions in it.
    parameters : list
        Their frozen inputs.
    atoms : list of ndarray
        Values on which mass is piled, with one for each entry of the flat response. They leave
        out any shift of the whole variable, such as a random walk's last value.
    is_circular : bool
        Whether any of its distributions is one of angles.
    """

    def __init__(self, rv: Any, y: np.ndarray, freezer: Freezer) -> None:
        self._freezer, self._y = freezer, y
        # The parameters also cover any entries whose response is missing.
        present = np.ones(y.shape or 1, dtype=bool)
        if isinstance(rv.owner.op, PartialObservedRV):
            present = ~self._at_start(rv.owner.inputs[-1])
        self._shape, self._index = present.shape, np.nonzero(present)

        inner = innermost(rv)
        self.parts = [v for v in ancestors([inner]) if is_distribution(v)]
        self.is_circular = any(isinstance(op, VonMisesRV) for op in _operations([inner]))
        self.parameters = dependence.parameters_of(freezer.freeze([inner])[0])
        self.atoms = [
            *self._last_inputs(CensoredRV, 2),
            *self._last_inputs(DiracDeltaRV, 1),
            *(self._of_entries(bound) for v in ancestors([inner]) for bound in _clip_bounds(v)),
        ]
        shifts = _fixed_inputs(inner, Add) if self.atoms else []
        self._unshifted = y.ravel() - sum(map(self._of_entries, shifts), 0.0)

    def _at_start(self, variable: Any) -> np.ndarray:
        return self._freezer.value(self._freezer.freeze([variable])[0])

    def _of_entries(self, variable: Any) -> np.ndarray:
        return np.broadcast_to(self._at_start(variable), self._shape)[self._index].astype(float)

    def _last_inputs(self, kind: Any, count: int) -> list[np.ndarray]:
        nodes = [part.owner for part in self.parts if isinstance(part.owner.op, kind)]
        return [self._of_entries(source) for node in nodes for source in node.inputs[-count:]]

    def at_atom(self) -> np.ndarray:
        """Mark the entries of the flat response that lie on an atom."""
        y = self._unshifted
        return np.any([np.zeros(len(y), dtype=bool), *(y == atom for atom in self.atoms)], axis=0)

    def offsets_read(self) -> np.ndarray:
        """Give how far behind each row lie the responses that it reads; 0 stands for its own."""
        y, shape = self._y.ravel().astype(float), self._freezer.shape
        by_row = [v for v in self.parameters if shape(v)[: len(self._shape)] == self._shape]
        offsets = np.zeros(0, dtype=int)
        if self._shape == self._y.shape:
            offsets = dependence.offsets_in_parameters(self._freezer, by_row, self._y)
        bounds = [*self.atoms, *self._last_inputs(TruncatedRV | TruncatedNormalRV, 2)]
        follows = any(dependence.bound_follows_outcome(bound, self._unshifted) for bound in bounds)
        follows = follows or dependence.data_follow_outcome(
            self._freezer, by_row, self._index, y, self.at_atom()
        )
        return np.append(offsets, 0) if follows else offsets


def is_distribution(variable: Any) -> bool:
    """Tell whether a variable is the output of a distribution."""
    return variable.owner is not None and hasattr(variable.owner.op, "ndim_supp")


def _operations(outputs: list[Any]) -> Iterator[Any]:
    """Yield the operations of a graph, and those inside its composed distributions."""
    for node in toposort(outputs):
        yield node.op
        if isinstance(node.op, TruncatedRV):
            yield node.op.base_rv_op
        if hasattr(node.op, "inner_outputs"):
            yield from _operations(node.op.inner_outputs)


def _clip_bounds(variable: Any) -> list[Any]:
    """Give the bounds of censoring that is written as a clip, a minimum or a maximum."""
    return _fixed_inputs(variable, Clip | Minimum | Maximum)


def _fixed_inputs(variable: Any, kind: Any) -> list[Any]:
    """Give what an operation of some kind combines a random variable with."""
    op = getattr(variable.owner, "op", None)
    if not (isinstance(op, Elemwise) and isinstance(op.scalar_op, kind)):
        return []
    inputs = variable.owner.inputs
    fixed = [source for source in inputs if not any(map(is_distribution, ancestors([source])))]
    return fixed if len(fixed) < len(inputs) else []
