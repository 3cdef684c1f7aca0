"""Set a PyMC model's ``pm.Data`` to new rows, in a private copy of its graph."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import graph_inputs

from bayescv.data.new_features import as_frame, check_columns
from bayescv.errors import InputError
from bayescv.models.bayesian.posterior import Evaluator
from bayescv.models.pymc.graphs.interpreter import PYTENSOR_LOCK, Program
from bayescv.models.pymc.likelihoods.simulation import Simulation
from bayescv.models.pymc.new_levels import redirect_new_levels
from bayescv.models.pymc.new_rows import evaluator_of, freezer_of, simulation_of

if TYPE_CHECKING:
    from bayescv.models.pymc.adapter import PyMCModel


def with_new_data(
    model: Any, old: Mapping[Any, Any], adapter: "PyMCModel", draws: np.ndarray, seed: int, X: Any
) -> tuple[Evaluator, np.ndarray]:
    """Evaluate the model with the values in `X` in place of the `old` ones."""
    with PYTENSOR_LOCK:
        simulation = simulation_of(model, adapter)
        inputs = list(graph_inputs(simulation.sources))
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

        _check_rows_stand_alone(model, adapter, simulation, old, by_row)
        before, freezer = (freezer_of(model, adapter, data) for data in (old, {**old, **new}))
        columns = {variable: new[variable] for variable in by_row}
        levels = redirect_new_levels(model, adapter, simulation, before, freezer, columns)
    return evaluator_of(model, simulation, adapter, freezer, np.arange(n_rows), draws, seed, levels)


def _check_rows_stand_alone(
    model: Any,
    adapter: "PyMCModel",
    simulation: Simulation,
    old: Mapping[Any, Any],
    by_row: list[Any],
) -> None:
    """Refuse unless a few of the old rows keep their distributions when each is taken alone."""
    rows = np.arange(adapter.response.n_rows)

    def parameters(taken: np.ndarray) -> list[np.ndarray]:
        freezer = freezer_of(model, adapter, {**old, **{v: old[v][taken] for v in by_row}})
        graphs = list(simulation.parameters(freezer, taken.shape).values())
        return Program([freezer.theta], graphs)(freezer.near_start(0, 1))

    of_all = parameters(rows)
    for row in rows[[0, len(rows) // 3, -1], None]:
        pairs = zip(of_all, parameters(row), strict=True)
        if not all(np.allclose(whole[row], alone, equal_nan=True) for whole, alone in pairs):
            raise InputError(
                "it computes something across rows, such as a column's mean or a lag, which would "
                "change with the new rows. Use a fixed number for it, or a pm.Data of its own."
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
