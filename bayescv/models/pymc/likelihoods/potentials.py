"""Potentials: scored as a likelihood if the user names them, and else shown to be priors."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import graph_inputs, toposort
from pytensor.tensor.subtensor import AdvancedIncSubtensor, AdvancedSubtensor

from bayescv.findings import Finding, listing
from bayescv.models.bayesian.layout import Observed
from bayescv.models.options import Bayes
from bayescv.models.pymc.datatrees import Variables
from bayescv.models.pymc.graphs.freezing import Freezer
from bayescv.models.pymc.likelihoods.likelihood import Likelihood, labels_of
from bayescv.models.pymc.likelihoods.sums import UnclearRows, is_one_number, terms_of_rows
from bayescv.models.pymc.refusals import observed_read_by
from bayescv.stats.patterns import response_lag

# The special functions in which distribution functions end.
CDF_OPERATIONS = {"Erf", "Erfc", "Erfcx", "GammaInc", "GammaIncC", "BetaInc", "LogNdtr"}
NO_MEAN = "It has no MSE, since a potential gives a density and no prediction. Compare it by ELPD."
MAX_EXAMINED = 8
ARRAY_WORTH = 10


class UnscoredData(UnclearRows):
    """Some potentials that were not named may hold likelihood. `names` lists them."""

    def __init__(self, reasons: dict[str, str]) -> None:
        self.names, (name, reason) = list(reasons), next(iter(reasons.items()))
        others = f" So may {listing(list(map(repr, self.names[1:])))}." * (len(reasons) > 1)
        super().__init__(f"the potential {name!r} {reason}, so it may hold likelihood.{others}")


class PotentialLikelihood(Likelihood):
    """A potential with one term for each row. It does not show which of its data is y."""

    no_mean = NO_MEAN

    def __init__(self, model: Any, name: str, terms: Any, freezer: Freezer, options: Bayes) -> None:
        (terms,) = freezer.freeze([terms])
        # A loop over the rows makes a potential of one number for each.
        named = [model.named_vars.get(other) for other in options.var_name or ()]
        is_looped = options.has_several and all(v in model.potentials and not v.ndim for v in named)
        if not (is_looped and is_one_number(terms)):
            terms = terms_of_rows(name, terms, freezer, options.combine)
        shape = freezer.shape(terms := pt.atleast_1d(terms))
        self.outputs = {"log_lik": terms}
        is_mass = np.ones(shape, dtype=bool) if options.interleaves else None
        labels = labels_of(model, name) if model[name].ndim == len(shape) else ()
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
    reasons = {p.name: _sign_of_data(model, p, unscored[p], responses, sizes) for p in potentials}
    if suspects := {name: reason for name, reason in reasons.items() if reason}:
        raise UnscoredData(suspects)
    message = (
        f"Its potentials ({listing([p.name for p in potentials])}) show no data, so they "
        "are kept in every fit as priors. If one stands for observations, give it one term for "
        "each, and name it in var_name."
    )
    return [Finding("potential_as_prior", None, message)]


def _sign_of_data(
    model: Any, potential: Any, frozen: Any, responses: Sequence[np.ndarray], sizes: set[int]
) -> str | None:
    """Say why a potential may hold likelihood. `sizes` are the parameters' axis lengths."""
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
    return reason


def likeliest_likelihood(model: Any, terms: dict[Any, Any], freezer: Freezer) -> list[str]:
    """Name the potentials that read the most data, in a model that observes nothing."""
    frozen = freezer.freeze([terms[potential] for potential in model.potentials])
    # Potentials that a loop made are alike, and count together.
    alike, amounts = defaultdict(list), Counter[tuple]()
    for potential, graph in zip(model.potentials, frozen, strict=True):
        kind = tuple(str(node.op) for node in toposort([graph]))
        alike[kind].append(potential.name)
        numbers = [v.data for v in graph_inputs([graph]) if isinstance(v, pt.TensorConstant)]
        # A long formula has many single numbers, and data come in arrays.
        amounts[kind] += sum(ARRAY_WORTH * one.size if one.size > 2 else 1 for one in numbers)
    return alike[amounts.most_common(1)[0][0]]
