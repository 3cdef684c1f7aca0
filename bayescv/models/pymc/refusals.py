"""Refuse PyMC models that cannot be sampled here, or whose likelihood is not all in rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.censored import CensoredRV
from pymc.distributions.simulator import SimulatorRV
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.gradient import NullTypeGradError
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import toposort, walk
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.tensor.subtensor import AdvancedIncSubtensor, AdvancedSubtensor

from bayescv.errors import InputError

# The special functions in which distribution functions end.
CDF_OPERATIONS = {"Erf", "Erfc", "Erfcx", "GammaInc", "GammaIncC", "BetaInc", "LogNdtr"}

SAMPLE_IT_YOURSELF = (
    "Sample it yourself, and pass the draws alone, with their log_likelihood group. "
    "Bayes(idata, refit=...) lets them be refitted."
)


def _reads(variable: Any, stop: Sequence[Any] = ()) -> set[Any]:
    """Give the variables whose values, and not just shapes, a variable depends on."""

    def sources(current: Any) -> Any:
        node = current.owner
        if node is None or isinstance(node.op, Shape | Shape_i):
            return ()
        return () if current is not variable and current in stop else node.inputs

    return set(walk([variable], sources)) - {variable}


def check_structure(model: Any, scored: Sequence[Any]) -> None:
    """Refuse minibatches, and variables through which held-out rows would still be seen."""
    for rv in model.observed_RVs:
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


def check_step_methods(model: Any) -> None:
    """Refuse variables whose log density is not what defines them, so that NUTS would be wrong."""
    for rv in model.observed_RVs:
        if isinstance(rv.owner.op, SimulatorRV):
            raise InputError(
                f"{rv.name!r} is a Simulator, which has no likelihood to score. Write one."
            )
    for rv in model.free_RVs:
        # This is how pm.sample chooses, among methods that other packages may add to.
        method = max(pm.STEP_METHODS, key=lambda method: method._competence([rv], True))
        if not method.__module__.startswith("pymc."):
            raise InputError(
                f"{rv.name!r} needs its own step method, {method.__name__}, which cannot be run "
                f"here. {SAMPLE_IT_YOURSELF}"
            )


def check_continuous(variables: Sequence[Any]) -> None:
    """Refuse latent variables with atoms, on which NUTS never lands."""
    for rv in variables:
        if isinstance(rv.owner.op, CensoredRV) and rv.dtype.startswith("float"):
            raise InputError(
                f"{rv.name!r} is censored but not observed, which needs a step method of its own. "
                "Give the uncensored variable the prior, and clip it with pm.math.clip."
            )


def check_gradient(logp: Any, theta: Any) -> None:
    """Refuse a density that NUTS cannot follow, because it calls code that has no gradient."""
    operations = [getattr(node.op, "core_op", node.op) for node in toposort([logp])]
    # Differentiating takes time, and these libraries' own mathematics all has gradients.
    known = ("pytensor.tensor.", "pytensor.raise_op", "pymc.")
    if all(type(op).__module__.startswith(known) for op in operations):
        return
    try:
        pt.grad(logp, theta, disconnected_inputs="ignore")
    except (NotImplementedError, NullTypeGradError) as error:
        raise InputError(
            "its log density has no gradient, so it needs another step method than NUTS. "
            f"{SAMPLE_IT_YOURSELF}"
        ) from error


def check_potential(
    model: Any, potential: Any, frozen: Any, responses: Sequence[np.ndarray], sizes: set[int]
) -> None:
    """Refuse a potential that may hold likelihood. `sizes` are the parameters' axis lengths."""
    observed = {*model.observed_RVs, *(model.rvs_to_values[rv] for rv in model.observed_RVs)}
    reason = (
        "depends on the observed data" if observed & _reads(potential, model.basic_RVs) else None
    )
    for node in toposort([frozen]):
        if type(getattr(node.op, "scalar_op", node.op)).__name__ in CDF_OPERATIONS:
            reason = reason or "uses a distribution function, as censored observations do"
        indexes = isinstance(node.op, AdvancedSubtensor | AdvancedIncSubtensor)
        for data in (v.data for v in node.inputs if isinstance(v, Constant)):
            if not isinstance(data, np.ndarray) or data.size < 2 or (data == data.flat[0]).all():
                continue
            if indexes:
                is_data = any(np.array_equal(data.ravel(), y.ravel()) for y in responses)
            else:
                like_rows = any(len(y) in data.shape for y in responses)
                is_data = like_rows or not set(data.shape) <= sizes | {1}
            reason = reason or ("holds an array of data" if is_data else None)
    if reason:
        raise InputError(
            f"the potential {potential.name!r} {reason}, so it may be part of the likelihood, "
            "and scores would leave it out. Write it as an observed variable (pm.CustomDist, "
            "pm.Censored). If it is a prior, say Bayes(model, potentials='prior')."
        )
