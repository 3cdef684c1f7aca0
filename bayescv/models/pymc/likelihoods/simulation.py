"""Simulate a block of rows at all draws in one call."""

from functools import cached_property
from typing import Any, Self

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors, graph_inputs
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Shape, Shape_i

from bayescv.models.pymc.graphs.batching import OverRows
from bayescv.models.pymc.graphs.freezing import Freezer
from bayescv.models.pymc.graphs.interpreter import PYTENSOR_LOCK, Program
from bayescv.models.pymc.graphs.rows import RowGraph
from bayescv.models.pymc.likelihoods.composition import innermost, is_distribution
from bayescv.models.pymc.likelihoods.resizing import resized

N_TRIED = 3


class Simulation:
    """A distribution of one number a row, built again on parameters that are plain inputs.

    The rows of all draws go end to end, so a user's own ``random`` function sees just more rows.

    Attributes
    ----------
    rv : graph
    sources : list of graph
        What each input stands for in the model, with the axes of one row's parameter last.
    """

    def __init__(self, rv: Any) -> None:
        self.sources: list[Any] = []
        self._inputs: list[Any] = []
        self.size = pt.lscalar("size")
        self.rv = resized(rv, self._stand_in, (self.size,))
        if _count_distributions(self.rv) != _count_distributions(innermost(rv)):
            # Noise that is used twice would be drawn twice.
            raise NotImplementedError

    @classmethod
    def of(cls, rv: Any) -> Self | None:
        """Give the simulation of a variable, if PyMC can build it again."""
        try:
            return cls(rv)
        except (NotImplementedError, AttributeError, TypeError, ValueError):
            return None

    def _stand_in(self, parameter: Any, ndim: int) -> Any:
        self.sources.append(pt.atleast_Nd(parameter, n=ndim))
        self._inputs.append(pt.tensor(dtype=parameter.dtype, shape=(None,) * (1 + ndim)))
        return self._inputs[-1]

    def parameters(self, freezer: Freezer, shape: tuple[int, ...]) -> dict[str, Any]:
        """Give the frozen sources for rows of some shape, as outputs of a row graph."""
        outputs = {}
        for name, source, one in zip(self.names, self.sources, self._inputs, strict=True):
            (frozen,) = freezer.freeze([source])
            own = freezer.shape(frozen)[frozen.ndim + 1 - one.ndim :]
            (outputs[name],) = freezer.freeze([pt.broadcast_to(source, (*shape, *own))])
        return outputs

    @property
    def names(self) -> tuple[str, ...]:
        """The names of those outputs."""
        return tuple(f"parameter {number}" for number in range(len(self.sources)))

    def program(self, outputs: list[Any]) -> Program:
        """Give graphs of `rv` as a function of the size, the parameters and its generators."""
        generators = [v for v in graph_inputs(outputs) if isinstance(v.type, RandomType)]
        return Program([self.size, *self._inputs, *generators], outputs)

    def works(self, freezer: Freezer, parameters: dict[str, Any]) -> bool:
        """Try a few rows, since a user's function may expect other shapes, or not exist."""
        pairs = zip(map(freezer.value, parameters.values()), self._inputs, strict=True)
        rows = [
            values.reshape(-1, *values.shape[values.ndim + 1 - one.ndim :]) for values, one in pairs
        ]
        some = [values[np.zeros(N_TRIED, dtype=int)] for values in rows]
        try:
            return run(self.program([self.rv]), some, N_TRIED, 0)[0].shape == (N_TRIED,)
        except Exception:
            return False


def _count_distributions(rv: Any) -> int:
    """Count those that are drawn from, and not those whose shape alone is read."""
    shapes = [v for v in ancestors([rv]) if v.owner and isinstance(v.owner.op, Shape | Shape_i)]
    return sum(
        is_distribution(v) and v is v.owner.default_output() for v in ancestors([rv], shapes)
    )


def run(program: Program, parameters: list[np.ndarray], size: int, seed: Any) -> list[np.ndarray]:
    """Call a program of a `Simulation`."""
    generators = [np.random.default_rng(seed)] * (len(program.inputs) - len(parameters) - 1)
    return program(np.array(size), *parameters, *generators)


class RowSimulator:
    """Runs a simulation on the parameters that a row graph gives."""

    def __init__(self, simulation: Simulation, theta: Any, graph: RowGraph) -> None:
        self.simulation, self.names = simulation, simulation.names
        outputs = {name: graph.outputs[name] for name in self.names}
        leaves = graph.leaves_of(list(outputs.values()))
        self.data = [graph.leaves[leaf] for leaf in leaves]
        self.over_rows = OverRows(theta, leaves, outputs)

    def parameters(self, prepared: list[np.ndarray], rows: np.ndarray, n_draws: int) -> list:
        """Give each parameter with the draws of the first row first."""
        found = self.over_rows.evaluate(self.names, prepared, [data[rows] for data in self.data])
        wide = (np.broadcast_to(one, (n_draws, len(rows), *one.shape[2:])) for one in found)
        return [one.swapaxes(0, 1).reshape(-1, *one.shape[2:]) for one in wide]

    @cached_property
    def _program(self) -> Program:
        with PYTENSOR_LOCK:
            return self.simulation.program([self.simulation.rv])

    def replicates(self, parameters: list[np.ndarray], size: int, seed: Any) -> np.ndarray:
        """Give a replicate for each entry of the parameters, or NaN where they are invalid."""
        try:
            return run(self._program, parameters, size, seed)[0].astype(float)
        except ValueError:
            # NumPy refuses a whole call for one invalid parameter, which a held-out row may have.
            if size == 1:
                return np.full(1, np.nan)
        halves = enumerate(np.array_split(np.arange(size), 2))
        return np.concatenate(
            [self.replicates([p[at] for p in parameters], len(at), [*seed, n]) for n, at in halves]
        )
