"""Find the new rows that index past a PyMC model's levels, and the population to draw them from."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors, graph_inputs, toposort
from pytensor.scalar import EQ, Add, Mul, Sub
from pytensor.tensor.subtensor import AdvancedSubtensor, indices_from_subtensor

from bayescv.errors import InputError
from bayescv.findings import listing
from bayescv.models.pymc.graphs.freezing import Freezer, substitute
from bayescv.models.pymc.graphs.interpreter import Program
from bayescv.models.pymc.likelihoods.simulation import Simulation
from bayescv.models.pymc.new_rows import NewLevels

if TYPE_CHECKING:
    from bayescv.models.pymc.adapter import PyMCModel


def redirect_new_levels(
    model: Any,
    adapter: "PyMCModel",
    simulation: Simulation,
    before: Freezer,
    asked: Freezer,
    columns: Mapping[Any, np.ndarray],
) -> list[NewLevels]:
    """Point the simulation's indices of new levels at a known one, and give those rows.

    `before` has the old data, and `asked` the new `columns`. The data stay as they are, since a
    trend may read the same year as a varying effect does.
    """
    levels, by_row = [], list(columns)
    _check_indicators(model, simulation.sources, before, asked, columns)
    lookups = list(_lookups(model, simulation.sources, by_row))
    while lookups:
        lookup, axis, key, data = lookups.pop(0)
        size = before.shape(before.freeze([lookup.owner.inputs[0]])[0])[axis]
        known, places = (one.value(one.freeze([key])[0]) for one in (before, asked))
        # pandas gives -1 to a level that it does not know.
        if not (is_new := (places < min(0, known.min())) | (places >= size)).any():
            continue
        names = _population(model, adapter, before, simulation.sources, lookup, axis)
        if names is None or is_new.ndim > 1:
            rows = is_new.reshape(len(is_new), -1).any(axis=1)
            raise InputError(_unseen(data[0].name, columns[data[0]][rows]))
        safe, node = pt.constant(np.where(is_new, known[0], places)), lookup.owner
        redirected = node.op(*(safe if one is key else one for one in node.inputs))
        simulation.sources = substitute(simulation.sources, {lookup: redirected})
        lookups = list(_lookups(model, simulation.sources, by_row))
        levels.append(NewLevels(is_new, names))
    return levels


def _check_indicators(
    model: Any,
    sources: list[Any],
    before: Freezer,
    asked: Freezer,
    columns: Mapping[Any, np.ndarray],
) -> None:
    """Refuse a level that has no column among indicators made as ``eq(g[:, None], levels)``."""
    for node in toposort(sources):
        if not isinstance(getattr(node.op, "scalar_op", None), EQ) or node.outputs[0].ndim != 2:
            continue
        read = set(graph_inputs(node.outputs))
        data = [variable for variable in columns if variable in read]
        if len(data) != 1 or data[0].ndim > 1 or not read.isdisjoint(model.value_vars):
            continue
        marks, given = asked.value(asked.freeze(node.outputs)[0]), columns[data[0]]
        # The rows of a reference level have no mark either.
        is_new = ~np.isin(given, before.value(before.freeze(data)[0]))
        if len(marks) == len(given) and marks.shape[1] > 1 and (is_new & ~marks.any(axis=1)).any():
            raise InputError(
                f"{data[0].name!r} has a new level, for which its indicators have no column. Write "
                f"the effect as effects[{data[0].name}], so that a varying one can be drawn."
            )


def _lookups(
    model: Any, sources: list[Any], by_row: list[Any]
) -> Iterator[tuple[Any, int, Any, list[Any]]]:
    """Yield what the rows pick out of other arrays, with the axis, the index and its data."""
    for node in toposort(sources):
        if isinstance(node.op, AdvancedSubtensor):
            for axis, key in enumerate(indices_from_subtensor(node.inputs[1:], node.op.idx_list)):
                read = set() if isinstance(key, slice) else set(graph_inputs([key]))
                data = [variable for variable in by_row if variable in read]
                if data and key.dtype != "bool" and read.isdisjoint(model.value_vars):
                    yield node.outputs[0], axis, key, data


def _population(
    model: Any, adapter: "PyMCModel", freezer: Freezer, sources: list[Any], lookup: Any, axis: int
) -> list[str] | None:
    """Name the variables behind a varying effect; None unless its levels are drawn alike."""
    table = lookup.owner.inputs[0]
    (frozen,) = freezer.freeze([table])
    size, read = freezer.shape(frozen)[axis], set(graph_inputs([table]))
    own = {v: at for v, at in freezer.entries.items() if v in read and size in at.shape}
    rvs, others = [model.values_to_rvs[v] for v in own], freezer.entries.keys() - own.keys()
    # A fixed effect has a prior too, but no spread that was learned from its levels.
    is_learned = (
        _are_scaled(table, set(own), others)
        or any(rv not in rvs and rv in model.free_RVs for rv in ancestors(rvs))
        or any(others & set(graph_inputs([factor])) for factor in _factors(sources, lookup))
    )
    if not (own and is_learned):
        return None
    # Every level moves, and its neighbours change.
    cycle, order = np.random.default_rng(0).permutation(size), np.empty(size, dtype=int)
    order[cycle], theta = np.roll(cycle, 1), freezer.near_start(0, 1)
    shuffled = theta.copy()
    for at in own.values():
        shuffled[at] = theta[at].take(order, at.shape.index(size))
    values = Program([freezer.theta], [frozen])
    priors = adapter.terms_of_priors(np.array([theta, shuffled]))[0].sum(axis=0)
    is_alike = np.allclose(values(theta)[0].take(order, axis), values(shuffled)[0])
    return (
        [rv.name for rv in rvs]
        if is_alike and np.isclose(priors[0], priors[1], rtol=1e-9)
        else None
    )


def _are_scaled(table: Any, own: set[Any], others: set[Any]) -> bool:
    """Tell whether other parameters do more to the levels' own than to shift them."""
    for node in toposort([table]):
        reads = [set(graph_inputs([one])) for one in node.inputs]
        meet = any(one & own for one in reads) and any(
            one & others and not one & own for one in reads
        )
        if meet and not isinstance(getattr(node.op, "scalar_op", None), Add | Sub):
            return True
    return False


def _factors(sources: list[Any], lookup: Any) -> Iterator[Any]:
    """Yield what multiplies the values that were picked out."""
    for variable in ancestors(sources):
        if isinstance(getattr(getattr(variable.owner, "op", None), "scalar_op", None), Mul):
            apart = [one for one in variable.owner.inputs if lookup not in ancestors([one])]
            yield from apart if len(apart) < len(variable.owner.inputs) else ()


def _unseen(name: str, levels: np.ndarray) -> str:
    return (
        f"{name!r} has the new level {listing(np.unique(levels).tolist())}, of an effect that is "
        "fixed or whose levels are not drawn alike, so the fit says nothing of it. Use a varying "
        "effect; or, if its levels have predictors of their own, pass Rebuild(function)."
    )
