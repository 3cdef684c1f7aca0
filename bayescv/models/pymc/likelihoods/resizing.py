"""Build a distribution again on other parameters, however it is composed."""

from collections.abc import Callable
from typing import Any

import pytensor.tensor as pt
from pymc.distributions.censored import CensoredRV
from pymc.distributions.mixture import _BaseMixtureRV
from pymc.distributions.truncated import TruncatedRV
from pymc.pytensorf import constant_fold
from pytensor.graph.traversal import ancestors
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.random.op import RandomVariable

from bayescv.models.pymc.likelihoods.composition import innermost, is_distribution

# Takes a parameter, and how many of its last axes belong to a single draw. Gives its replacement.
Replacer = Callable[[Any, int], Any]


def _count_stacked(components: Any, weights: Any) -> int:
    """Give the number of a mixture's components, from whichever of the two shows it."""
    for length in constant_fold(
        [components.shape[-1], weights.shape[-1]], raise_not_constant=False
    ):
        if not isinstance(length, pt.TensorVariable) and length > 1:
            return int(length)
    raise NotImplementedError


def resized(rv: Any, replace: Replacer, size: tuple[Any, ...], inner: tuple[int, ...] = ()) -> Any:
    """Give a univariate distribution a new size, and new parameters that fit it.

    `inner` is the shape that each draw keeps, as the components of a mixture do.
    """
    rv = innermost(rv)
    op, inputs, shape = rv.owner.op, rv.owner.inputs, (*size, *inner)

    def part(variable: Any, *kept: int) -> Any:
        return resized(variable, replace, size, (*inner, *kept))

    def parameter(variable: Any, ndim: int = 0) -> Any:
        return replace(variable, len(inner) + ndim)

    if isinstance(op, Elemwise):
        random = {v: part(v) for v in inputs if any(map(is_distribution, ancestors([v])))}
        return op(*(random[v] if v in random else parameter(v) for v in inputs))
    if isinstance(op, _BaseMixtureRV):
        weights, *components = inputs[1:]
        stacked = [_count_stacked(components[0], weights)] if len(components) == 1 else []
        parts = [part(component, *stacked) for component in components]
        node = op.rv_op(parameter(weights, 1), *parts, size=shape).owner
        # PyMC gave the parts a size that reads their shape, which could not gain an axis later.
        return node.op(*node.inputs[:2], *parts)
    if isinstance(op, CensoredRV):
        return op.rv_op(part(inputs[0]), *map(parameter, inputs[1:]), size=shape)
    if isinstance(op, TruncatedRV):
        base = part(op.base_rv_op.make_node(*inputs[:-2]).default_output())
        return op.rv_op(base, *map(parameter, inputs[-2:]), op.max_n_steps, size=shape)
    if getattr(op, "ndim_supp", None) != 0 or op.ndims_params is None:
        raise NotImplementedError
    parameters = map(parameter, op.dist_params(rv.owner), op.ndims_params)
    if isinstance(op, RandomVariable):
        rng = pt.random.shared_rng(seed=None)
        return op(*parameters, size=shape, rng=rng, return_next_rng=True)[1]
    return op.rebuild_rv(*parameters, size=shape)
