"""Choose the variables of a PyMC model that are scored, and read each in the way that suits it."""

from typing import Any

import numpy as np
from pymc.distributions.distribution import PartialObservedRV
from pytensor.graph.traversal import explicit_graph_inputs
from pytensor.tensor.random.basic import MvNormalRV

from bayescv.errors import InputError
from bayescv.models.bayesian.layout import Selection, choose_names
from bayescv.models.options import Bayes, Context
from bayescv.models.pymc.datatrees import read_posterior
from bayescv.models.pymc.graphs.freezing import Freezer, current_values
from bayescv.models.pymc.likelihoods.custom import in_order_of
from bayescv.models.pymc.likelihoods.dependent.filtering import FilteredPart
from bayescv.models.pymc.likelihoods.dependent.forecasting import RecursivePart
from bayescv.models.pymc.likelihoods.dependent.joint import JointLikelihood, JointPart, is_joint
from bayescv.models.pymc.likelihoods.dependent.state_space import (
    StateSpaceLikelihood,
    is_state_space,
)
from bayescv.models.pymc.likelihoods.likelihood import Likelihood
from bayescv.models.pymc.likelihoods.observed import ObservedLikelihood, given_theta
from bayescv.models.pymc.likelihoods.potentials import PotentialLikelihood
from bayescv.models.pymc.likelihoods.row_terms import Part


def scored_variables(model: Any, options: Bayes, context: Context) -> list[Any]:
    """Give the observed variables, and the named potentials, whose rows are held out."""
    available = [rv.name for rv in model.observed_RVs]
    if options.var_name is not None:
        available += [potential.name for potential in model.potentials]
    elif not (available or model.potentials):
        raise InputError("it has no observed variable, and no potential. Give it a likelihood.")
    # Single binomial counts scored by trial are the arms of a test.
    arms = context.unit == "trial" and all(rv.ndim == 0 for rv in model.observed_RVs)
    chosen = available if arms and options.var_name is None else options.var_name
    return [model.named_vars[name] for name in choose_names(available, chosen)]


def idle_variables(model: Any, logps: dict[Any, Any], idata: Any) -> list[Any]:
    """Find free variables that nothing reads, and that are better summed out than sampled.

    They are missing responses that NUTS cannot sample well, and predictions such as a GP's
    ``conditional``, which are often added after the model was sampled.
    """
    idle = []
    for rv in model.free_RVs:
        composite = isinstance(rv.owner.op, PartialObservedRV) and not rv.owner.op.ndim_supp
        is_awkward = composite or not rv.type.dtype.startswith("float")
        is_new = idata is not None and rv.name not in read_posterior(idata)
        is_missing = rv.name.endswith("_unobserved") and is_awkward
        if is_missing or is_new or isinstance(rv.owner.op, MvNormalRV):
            others = [logp for variable, logp in logps.items() if variable.owner is not rv.owner]
            if model.rvs_to_values[rv] not in set(explicit_graph_inputs(others)):
                idle.append(rv)
    return idle


def read_likelihood(
    model: Any, variable: Any, terms: Any, freezer: Freezer, unit: str | None, options: Bayes
) -> Likelihood:
    """Read one scored variable, whose log-likelihood PyMC gives as `terms`."""
    if variable in model.potentials:
        return PotentialLikelihood(model, variable.name, terms, freezer, options)
    y = np.asarray(current_values([in_order_of(variable, model.rvs_to_values[variable])])[0])
    given = given_theta(model, variable)
    if isinstance(variable.owner.op, PartialObservedRV) and variable.owner.op.ndim_supp:
        raise InputError(
            f"{variable.name!r} has missing values inside a joint or multivariate distribution. "
            "Drop those rows, or fill them in."
        )
    if is_state_space(given):
        return StateSpaceLikelihood(model, variable.name, given, y, terms, freezer)
    if is_joint(given, y):
        return JointLikelihood(model, variable.name, given, y, freezer)
    return ObservedLikelihood(model, variable, given, y, terms, freezer, unit, options)


def part_of(
    likelihood: Likelihood, selection: Selection, freezer: Freezer, as_classes: bool
) -> Part:
    """Give the rows of a likelihood, as they are fitted and scored."""
    if isinstance(likelihood, JointLikelihood):
        return JointPart(likelihood, selection, freezer)
    if isinstance(likelihood, StateSpaceLikelihood):
        return FilteredPart(likelihood, selection, freezer)
    kind = Part if likelihood.recursion is None else RecursivePart
    return kind(likelihood, selection, freezer, as_classes)
