"""Set a PyMC model's ``pm.Data`` to new rows, in a private copy of its graph."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import ancestors, graph_inputs, toposort
from pytensor.scalar import Mul
from pytensor.tensor.subtensor import AdvancedSubtensor, indices_from_subtensor

from bayescv.data.new_features import as_frame, check_columns
from bayescv.errors import InputError
from bayescv.findings import listing
from bayescv.models.bayesian.posterior import Evaluator
from bayescv.models.pymc.graphs.freezing import Freezer
from bayescv.models.pymc.graphs.interpreter import PYTENSOR_LOCK, Program
from bayescv.models.pymc.new_rows import NewLevels, evaluator_of, freezer_of, simulation_of

if TYPE_CHECKING:
    from bayescv.models.pymc.adapter import PyMCModel


def with_new_data(
    model: Any, old: Mapping[Any, Any], adapter: "PyMCModel", draws: np.ndarray, seed: int, X: Any
) -> tuple[Evaluator, np.ndarray]:
    """Evaluate the model with the values in `X` in place of the `old` ones."""
    with PYTENSOR_LOCK:
        sources = simulation_of(model, adapter).sources
        inputs = list(graph_inputs(sources))
        _check_inputs(model, inputs, adapter)
        given = X if isinstance(X, Mapping) else dict(as_frame(X).items())
        named = [v for v in inputs if v in old and v.name in model.named_vars]
        by_row = [v for v in named if np.shape(old[v])[:1] == (adapter.response.n_rows,)]
        check_columns(given, [variable.name for variable in by_row])
        new = {
            v: _read(v, _in_order(model, v.name, given[v.name]), old[v], v in by_row)
            for v in named
            if v.name in given
        }
        n_rows = _count_rows([new[v] for v in by_row] or [v for v in given.values() if np.ndim(v)])

        levels, before = [], freezer_of(model, adapter, old)
        asked = freezer_of(model, adapter, {**old, **new})
        for lookup, axis, key, data in _lookups(model, sources, by_row):
            size = before.shape(before.freeze([lookup.owner.inputs[0]])[0])[axis]
            known, places = (one.value(one.freeze([key])[0]) for one in (before, asked))
            # pandas gives -1 to a level that it does not know.
            if (is_new := (places < min(0, known.min())) | (places >= size)).any():
                names = _population(model, adapter, before, sources, lookup, axis)
                if names is None or is_new.ndim > 1 or len(data) > 1:
                    rows = is_new.reshape(n_rows, -1).any(axis=1)
                    raise InputError(_unseen(data[0].name, new[data[0]][rows]))
                levels.append((data[0], NewLevels(is_new, names)))
        for variable, one in levels:
            new[variable] = np.where(one.is_new, old[variable][0], new[variable])
        _check_rows_stand_alone(model, adapter, old, by_row)
        freezer = freezer_of(model, adapter, {**old, **new})
    found = [one for _, one in levels]
    return evaluator_of(model, adapter, freezer, np.arange(n_rows), draws, seed, found)


def _check_rows_stand_alone(
    model: Any, adapter: "PyMCModel", old: Mapping[Any, Any], by_row: list[Any]
) -> None:
    """Refuse unless some of the old rows, taken apart and backwards, keep their distributions."""
    simulation, rows = simulation_of(model, adapter), np.arange(adapter.response.n_rows)
    some, found = rows[::-2], []
    for taken in (rows, some):
        freezer = freezer_of(model, adapter, {**old, **{v: old[v][taken] for v in by_row}})
        graphs = list(simulation.parameters(freezer, taken.shape).values())
        found.append(Program([freezer.theta], graphs)(freezer.near_start(0, 1)))
    if not all(np.allclose(a[some], b, equal_nan=True) for a, b in zip(*found, strict=True)):
        raise InputError(
            "it computes something across rows, such as a column's mean or a lag, which would "
            "change with the new rows. Use a fixed number for it, or make it a pm.Data of its own."
        )


def _in_order(model: Any, name: str, given: Any) -> Any:
    """Put a frame's columns in the order of the coordinate that names them."""
    dims = model.named_vars_to_dims.get(name) or [None]
    names = model.coords.get(dims[-1]) or ()
    is_named = hasattr(given, "columns") and names and set(names) <= set(given.columns)
    return as_frame(given)[list(names)] if is_named else given


def _check_inputs(model: Any, inputs: list[Any], adapter: "PyMCModel") -> None:
    n_rows = adapter.response.n_rows
    if any(isinstance(v, Constant) and n_rows in np.shape(v.data) for v in inputs):
        raise InputError(
            "it reads plain arrays with a value for each row, which cannot be set. Pass each of "
            "them as pm.Data(name, values), and the new values to predict as {name: values}."
        )
    for name, entries in adapter.entries.items():
        if model.rvs_to_values[model[name]] in inputs and n_rows in entries.shape:
            raise InputError(
                f"{name!r} has a value for each row, and none for new ones. Pass the model as "
                "Rebuild(function), which builds it with the new rows."
            )


def _read(variable: Any, given: Any, old: np.ndarray, is_by_row: bool) -> np.ndarray:
    name, skipped = variable.name, int(is_by_row)
    if np.any(pd.isna(np.asarray(given))):
        raise InputError(f"{name!r} has missing values. Drop those rows, or fill them in.")
    try:
        values = np.asarray(given, dtype=float)
    except ValueError as error:
        raise InputError(f"its pm.Data {name!r} holds numbers. Pass codes, not labels.") from error
    if values.ndim != old.ndim or values.shape[skipped:] != old.shape[skipped:]:
        raise InputError(f"{name!r} has the shape {values.shape}, and had {old.shape} in the fit.")
    if old.dtype.kind != "f" and (values != values.astype(old.dtype)).any():
        raise InputError(
            f"its pm.Data {name!r} holds {old.dtype}, which cannot hold the new values. Build it "
            "from floats."
        )
    return values.astype(old.dtype)


def _count_rows(columns: list[Any]) -> int:
    if len(lengths := {len(values) for values in columns}) != 1:
        raise InputError(f"X must give one number of rows, and gives {sorted(lengths)}.")
    return lengths.pop()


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
        read & others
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
