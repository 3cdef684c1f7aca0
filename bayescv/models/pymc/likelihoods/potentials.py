"""Potentials: scored as a likelihood if the user names them, and else shown to be priors."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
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
from bayescv.models.pymc.likelihoods.sums import (
    UnclearRows,
    grows_with_rows,
    holds_data,
    is_one_number,
    terms_of_rows,
)
from bayescv.models.pymc.refusals import observed_read_by
from bayescv.stats.patterns import response_lag

# The special functions in which distribution functions end.
CDF_OPERATIONS = {"Erf", "Erfc", "Erfcx", "GammaInc", "GammaIncC", "BetaInc", "LogNdtr"}
NO_MEAN = "It has no MSE, since a potential gives a density and no prediction. Compare it by ELPD."
MAX_EXAMINED = 8
# What an entry of an array says for its potential being the likelihood, where a lone number says 1.
AS_INDEX, AS_LONG_AS_A_PARAMETER, AS_DATA = 2, 10, 100


class UnscoredData(UnclearRows):
    """Some potentials that were not named may hold likelihood.

    `names` lists them, less those that look like the prior of a vector of parameters.
    """

    def __init__(self, reasons: dict[str, str], like_priors: Sequence[str] = ()) -> None:
        self.names = [name for name in reasons if name not in like_priors]
        (name, reason), *_ = reasons.items()
        others = f" So may {listing(list(map(repr, list(reasons)[1:])))}." * (len(reasons) > 1)
        super().__init__(f"the potential {name!r} {reason}, so it may hold likelihood.{others}")


class PotentialLikelihood(Likelihood):
    """A potential with one term for each row. It does not show which of its data is y."""

    no_mean = NO_MEAN

    def __init__(self, model: Any, name: str, terms: Any, freezer: Freezer, options: Bayes) -> None:
        (terms,) = freezer.freeze([terms])
        if not is_one_number(terms):
            terms = terms_of_rows(name, terms, freezer, options.combine)
        # A loop over the rows makes a potential of one number for each, and nothing else.
        elif (beside := _shapes_named(model, freezer, options)) or not options.has_several:
            terms = terms_of_rows(name, terms, freezer, options.combine, beside)
        shape = freezer.shape(terms := pt.atleast_1d(terms))
        self.outputs = {"log_lik": terms}
        is_mass = np.ones(shape, dtype=bool) if options.interleaves else None
        labels = labels_of(model, name) if model[name].ndim == len(shape) else ()
        self.observed = Observed(name, np.full(shape, np.nan), shape, labels, is_mass=is_mass)
        self.lag = _lag_among_data(terms, shape)
        self.reads_values = any(not is_index for _, is_index in _arrays(terms))
        message = (
            f"Its potential {name!r} cannot be checked to integrate to 1, so its ELPD is not "
            "ranked against others. If it has every constant and no weights, and covers the same "
            "response in the same order, say so with Bayes(..., normalised=True)."
        )
        self.findings = [Finding("unchecked_density", None, message)]


def _shapes_named(model: Any, freezer: Freezer, options: Bayes) -> list[tuple[int, ...]]:
    """Give the shapes of the terms of those named variables that have rows."""
    if not options.has_several:
        return []
    potentials, shapes = set(model.potentials), []
    for name in options.var_name or ():
        if model[name] not in potentials or not is_one_number(model[name]):
            (terms,) = freezer.freeze(model.logp([model[name]], sum=False))
            shapes.append(freezer.shape(terms_of_rows(name, terms, freezer, options.combine)))
    return shapes


def _arrays(frozen: Any) -> Iterator[tuple[np.ndarray, bool]]:
    """Give the fixed arrays that some terms read, and whether each serves as an index."""
    for node in toposort([frozen]):
        indexes = isinstance(node.op, AdvancedSubtensor | AdvancedIncSubtensor)
        for data in (v.data for v in node.inputs if isinstance(v, Constant)):
            if isinstance(data, np.ndarray) and data.size > 1:
                yield data, indexes


def _parameter_sizes(variables: Variables) -> set[int]:
    return {1, *(n for name in variables.free for n in variables.shapes[name])}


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
    likelihoods: Sequence[Likelihood],
    variables: Variables,
) -> list[Finding]:
    """Note the potentials among the `unscored` terms, unless the user has called them priors."""
    potentials = [potential for potential in model.potentials if potential in unscored]
    if not potentials or options.potentials == "prior":
        return []
    sizes = _parameter_sizes(variables)
    reasons = {p: _sign_of_data(model, p, unscored[p], likelihoods, sizes) for p in potentials}
    if suspects := {p.name: reason for p, reason in reasons.items() if reason}:
        vectors = [p for p in potentials if not is_one_number(unscored[p])]
        raise UnscoredData(suspects, [p.name for p in vectors if not holds_data(unscored[p])])
    message = (
        f"Its potentials ({listing([p.name for p in potentials])}) show no data, so they "
        "are kept in every fit as priors. If one stands for observations, give it one term for "
        "each, and name it in var_name."
    )
    return [Finding("potential_as_prior", None, message)]


def _sign_of_data(
    model: Any, potential: Any, frozen: Any, likelihoods: Sequence[Likelihood], sizes: set[int]
) -> str | None:
    """Say why a potential may hold likelihood. `sizes` are the parameters' axis lengths."""
    if observed_read_by(model, potential):
        return "depends on the observed data"
    operations = (getattr(node.op, "scalar_op", node.op) for node in toposort([frozen]))
    if any(type(operation).__name__ in CDF_OPERATIONS for operation in operations):
        return "uses a distribution function, as censored observations do"
    responses = [one.observed.values for one in likelihoods]
    scored = [one for one in likelihoods if isinstance(one, PotentialLikelihood)]
    counts = {one.observed.values.size for one in scored} - sizes
    for data, is_index in _arrays(frozen):
        is_own_size = not set(data.shape) <= sizes
        if (data == data.flat[0]).all():
            # Rows that were all censored at one limit show only in their number.
            is_data = (data.flat[0] not in (-1, 0, 1) and is_own_size) or data.size in counts
        elif is_index:
            is_data = any(np.array_equal(data.ravel(), y.ravel()) for y in responses)
            # Where the scored rows show only as an index, so may others.
            is_data |= is_own_size and any(not one.reads_values for one in scored)
        else:
            is_data = is_own_size or any(len(y) in data.shape for y in responses)
        if is_data:
            return "holds an array of data"
    if any(grows_with_rows(frozen, count) for count in counts):
        return "has the number of rows as a factor"
    return None


def likeliest_likelihood(
    model: Any, terms: dict[Any, Any], freezer: Freezer, variables: Variables
) -> list[str]:
    """Name the potentials that read the most data, in a model that observes nothing."""
    frozen = freezer.freeze([terms[potential] for potential in model.potentials])
    # Potentials that a loop made are alike, and count together.
    alike, amounts, sizes = defaultdict(list), Counter[tuple](), _parameter_sizes(variables)
    for potential, graph in zip(model.potentials, frozen, strict=True):
        kind = tuple(str(node.op) for node in toposort([graph]))
        alike[kind].append(potential.name)
        amounts[kind] += sum(isinstance(v, pt.TensorConstant) for v in graph_inputs([graph]))
        for data, is_index in {id(one[0]): one for one in _arrays(graph)}.values():
            worth = AS_LONG_AS_A_PARAMETER if set(data.shape) <= sizes else AS_DATA
            amounts[kind] += (AS_INDEX if is_index else worth) * max(data.shape) * (data.size > 2)
    return alike[amounts.most_common(1)[0][0]]
