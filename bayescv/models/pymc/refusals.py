"""Refuse PyMC models that cannot be sampled here, or whose likelihood is not all in rows."""

from collections.abc import Sequence
from typing import Any

from pymc.distributions.censored import CensoredRV
from pymc.distributions.simulator import SimulatorRV
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.graph.traversal import walk
from pytensor.tensor.shape import Shape, Shape_i

from bayescv.errors import InputError


def _reads(variable: Any, stop: Sequence[Any] = ()) -> set[Any]:
    """Give the variables whose values, and not just shapes, a variable depends on."""

    def sources(current: Any) -> Any:
        node = current.owner
        if node is None or isinstance(node.op, Shape | Shape_i):
            return ()
        return () if current is not variable and current in stop else node.inputs

    return set(walk([variable], sources)) - {variable}


def observed_read_by(model: Any, potential: Any) -> list[Any]:
    """Give the observed variables whose data a potential reads."""
    read = _reads(potential, model.basic_RVs)
    return [rv for rv in model.observed_RVs if rv in read or model.rvs_to_values[rv] in read]


def check_structure(model: Any, scored: Sequence[Any]) -> None:
    """Refuse what has no plain likelihood, and variables that would still see held-out rows."""
    for potential in filter(scored.__contains__, model.potentials):
        if unscored := [rv for rv in observed_read_by(model, potential) if rv not in scored]:
            raise InputError(
                f"{potential.name!r} reads the data of {unscored[0].name!r}, so held-out rows "
                "would still shape the fit. Score both, with var_name=[...] and combine='add'."
            )
    for rv in model.observed_RVs:
        if isinstance(rv.owner.op, SimulatorRV):
            raise InputError(
                f"{rv.name!r} is a Simulator, which has no likelihood to score. Write one."
            )
        if isinstance(rv.owner.op, MinibatchRandomVariable):
            raise InputError(
                f"{rv.name!r} has total_size=, which rescales its likelihood. Build the model on "
                "all the rows, without total_size or minibatches."
            )
    for rv in set(model.basic_RVs) - set(scored):
        # The two parts of a variable with missing values come from one node.
        if read := [parent for parent in scored if parent in _reads(rv, model.basic_RVs)]:
            raise InputError(
                f"{rv.name!r} depends on the response {read[0].name!r}, so held-out rows would "
                "still shape the fit. Score both, with var_name=[...] and combine='add'."
            )


def check_continuous(variables: Sequence[Any]) -> None:
    """Refuse latent variables with atoms, on which NUTS never lands."""
    for rv in variables:
        if isinstance(rv.owner.op, CensoredRV) and rv.dtype.startswith("float"):
            raise InputError(
                f"{rv.name!r} is censored but not observed, which needs a step method of its own. "
                "Give the uncensored variable the prior, and clip it with pm.math.clip."
            )
