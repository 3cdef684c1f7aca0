"""Potentials: scored as a likelihood if the user names them, and else shown to be priors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import graph_inputs, toposort
from pytensor.tensor.math import Sum
from pytensor.tensor.subtensor import AdvancedIncSubtensor, AdvancedSubtensor

from bayescv.errors import InputError
from bayescv.findings import Finding, listing
from bayescv.models.bayesian.layout import Observed
from bayescv.models.options import Bayes
from bayescv.models.pymc.datatrees import Variables
from bayescv.models.pymc.graphs.freezing import Freezer
from bayescv.models.pymc.likelihoods.likelihood import Likelihood, labels_of
from bayescv.models.pymc.refusals import observed_read_by
from bayescv.stats.patterns import response_lag

# The special functions in which distribution functions end.
CDF_OPERATIONS = {"Erf", "Erfc", "Erfcx", "GammaInc", "GammaIncC", "BetaInc", "LogNdtr"}
NO_MEAN = "It has no MSE, since a potential gives a density and no prediction. Compare it by ELPD."
MAX_EXAMINED = 8


class PotentialLikelihood(Likelihood):
    """A potential with one term for each row. It does not show which of its data is y."""

    no_mean = NO_MEAN

    def __init__(self, model: Any, name: str, terms: Any, freezer: Freezer, options: Bayes) -> None:
        (terms,) = freezer.freeze([terms])
        while terms.ndim == 0 and isinstance(getattr(terms.owner, "op", None), Sum | TypeCastingOp):
            terms = terms.owner.inputs[0]
        shape = freezer.shape(terms)
        if not shape:
            raise InputError(
                f"the potential {name!r} is one number, and no plain sum of rows, so no row can be "
                "held out. Write it with one term for each row, and any prior apart from it."
            )
        self.outputs = {"log_lik": terms}
        is_mass = np.ones(shape, dtype=bool) if options.interleaves else None
        labels = labels_of(model, name)
        self.observed = Observed(name, np.full(shape, np.nan), shape, labels, is_mass=is_mass)
        self.lag = _lag_among_data(terms, shape)
        message = (
            f"Its potential {name!r} cannot be checked to integrate to 1, so its ELPD is not "
            "ranked against others. If it has every constant and no weights, and covers the same "
            "response in the same order, say so with Bayes(..., normalised=True)."
        )
        self.findings = [Finding("unchecked_density", None, message)]


def _lag_among_data(terms: Any, shape: tuple[int, ...]) -> int | None:
    """Look for a lag of any column that might be y."""
    arrays = [v.data for v in graph_inputs([terms]) if isinstance(v, pt.TensorConstant)]
    arrays = [data.astype(float) for data in arrays if data.shape[:1] == shape]
    columns = [data.reshape(len(data), -1) for data in arrays]
    responses = [data for data in arrays if data.ndim == 1][:MAX_EXAMINED]
    lags = (response_lag(np.hstack(columns), y) for y in responses)
    return min((lag for lag in lags if lag is not None), default=None)


def kept_as_priors(
    model: Any,
    unscored: dict[Any, Any],
    options: Bayes,
    responses: Sequence[np.ndarray],
    variables: Variables,
) -> list[Finding]:
    """Note the potentials among the `unscored` terms, unless the user has called them priors."""
    potentials = [potential for potential in model.potentials if potential in unscored]
    if not potentials or options.potentials == "prior":
        return []
    sizes = {n for name in variables.free for n in variables.shapes[name]}
    for potential in potentials:
        _check_is_prior(model, potential, unscored[potential], responses, sizes)
    message = (
        f"Its potentials ({listing([p.name for p in potentials])}) show no data, so they "
        "are kept in every fit as priors. If one stands for observations, give it one term for "
        "each, and name it in var_name."
    )
    return [Finding("potential_as_prior", None, message)]


def _check_is_prior(
    model: Any, potential: Any, frozen: Any, responses: Sequence[np.ndarray], sizes: set[int]
) -> None:
    """Refuse a potential that may hold likelihood. `sizes` are the parameters' axis lengths."""
    reason = "depends on the observed data" if observed_read_by(model, potential) else None
    for node in toposort([frozen]):
        if type(getattr(node.op, "scalar_op", node.op)).__name__ in CDF_OPERATIONS:
            reason = reason or "uses a distribution function, as censored observations do"
        indexes = isinstance(node.op, AdvancedSubtensor | AdvancedIncSubtensor)
        for data in (v.data for v in node.inputs if isinstance(v, Constant)):
            if not isinstance(data, np.ndarray) or data.size < 2:
                continue
            if (data == data.flat[0]).all():
                # Rows that were all censored at one limit show only in their number.
                is_data = data.flat[0] not in (-1, 0, 1) and not set(data.shape) <= sizes | {1}
            elif indexes:
                is_data = any(np.array_equal(data.ravel(), y.ravel()) for y in responses)
            else:
                like_rows = any(len(y) in data.shape for y in responses)
                is_data = like_rows or not set(data.shape) <= sizes | {1}
            reason = reason or ("holds an array of data" if is_data else None)
    if reason:
        raise InputError(
            f"the potential {potential.name!r} {reason}, so it may be part of the likelihood, "
            "and scores would leave it out. To score it too, name it beside the rest of the "
            f"likelihood, as in Bayes(model, var_name=[..., {potential.name!r}], combine='stack'). "
            "If it holds censored rows, add censored=mask. If it is a prior, say "
            "Bayes(model, potentials='prior')."
        )
