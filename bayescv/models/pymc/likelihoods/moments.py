"""Means and distribution functions that PyMC has no formula for. Simulation is slow and noisy."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.censored import CensoredRV
from pymc.distributions.continuous import TruncatedNormalRV
from pymc.distributions.mixture import _HurdleRV
from pymc.distributions.moments.means import mean
from pymc.distributions.truncated import TruncatedRV
from pytensor.graph.traversal import ancestors
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.random.basic import NormalRV

from bayescv.models.pymc.graphs.freezing import substitute
from bayescv.models.pymc.likelihoods.composition import innermost, is_distribution

# Stands in for an infinite bound, in standard deviations, where 0 times infinity would be NaN.
FAR = 1e6


def expectation(rv: Any) -> Any:
    """Give a distribution's mean, raising as PyMC's ``mean`` does where there is no formula."""
    op, inputs = rv.owner.op, rv.owner.inputs
    if isinstance(op, Elemwise):
        random = [v for v in inputs if any(map(is_distribution, ancestors([v])))]
        is_shifted = op in (pt.add, pt.sub, pt.neg)
        if is_shifted or (op == pt.mul and len(random) == 1):
            return op(*(expectation(v) if v in random else v for v in inputs))
    if isinstance(op, _HurdleRV):
        weights, _, positive = inputs[-3:]
        if not isinstance(positive.owner.op, TruncatedRV):
            return weights[..., 1] * expectation(positive)
        count = positive.owner.op.base_rv_op.make_node(*positive.owner.inputs[:-2]).default_output()
        return weights[..., 1] * mean(count) / -pt.expm1(pm.logp(count, 0, warn_rvs=False))
    if isinstance(op, CensoredRV) and isinstance(inputs[0].owner.op, NormalRV):
        mu, sigma = inputs[0].owner.inputs[-2:]
        low, high = (pt.clip((bound - mu) / sigma, -FAR, FAR) for bound in inputs[1:])
        clipped = low * _below(low) + high * _below(-high)
        return mu + sigma * (clipped + pt.exp(_log_phi(low)) - pt.exp(_log_phi(high)))
    if isinstance(op, TruncatedNormalRV):
        mu, sigma, *bounds = inputs[-4:]
        low, high = (pt.clip((bound - mu) / sigma, -FAR, FAR) for bound in bounds)
        # Mirrored so that the interval's mass is a difference of lower tails, which is accurate.
        side = pt.switch(low + high > 0, -1.0, 1.0)
        first, second = (_log_below(side * z) for z in (low, high))
        log_mass = pm.math.logdiffexp(pt.maximum(first, second), pt.minimum(first, second))
        return mu + sigma * (pt.exp(_log_phi(low) - log_mass) - pt.exp(_log_phi(high) - log_mass))
    return mean(rv)


def existing_mean(rv: Any, shape: tuple[Any, ...]) -> Any:
    """Give the mean, and NaN in the draws where a Student t has none although PyMC gives one."""
    found = expectation(rv)
    for part in filter(is_distribution, ancestors([innermost(rv)])):
        if type(part.owner.op).__name__ in ("StudentTRV", "MvStudentTRV"):
            nu = part.owner.op.dist_params(part.owner)[0]
            own = part is rv and nu.ndim == found.ndim
            found = pt.switch(nu > 1 if own else pt.all(nu > 1), found, np.nan)
    # Some of PyMC's formulas read the variable itself, only for its shape.
    return substitute([found], {rv: pt.zeros(shape, rv.dtype)})[0]


def log_cdf(rv: Any, y: np.ndarray) -> Any:
    """Give the log of the chance of a value up to y."""
    if isinstance(rv.owner.op, _HurdleRV):
        weights, _, positive = rv.owner.inputs[-3:]
        above_zero = pt.exp(pm.logcdf(positive, np.where(y > 0, y, 1), warn_rvs=False))
        return pt.log(weights[..., 0] + weights[..., 1] * (y > 0) * above_zero)
    return pm.logcdf(rv, y, warn_rvs=False)


def _below(z: Any) -> Any:
    return pt.erfc(-z / np.sqrt(2)) / 2


def _log_below(z: Any) -> Any:
    # PyMC's own has a constant in single precision in some releases.
    far_below = pt.log(pt.erfcx(pt.abs(z) / np.sqrt(2)) / 2) - z**2 / 2
    return pt.switch(z < -1, far_below, pt.log1p(-_below(-z)))


def _log_phi(z: Any) -> Any:
    return -(z**2 + np.log(2 * np.pi)) / 2
