"""The model behind `BayesianGLM`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from scipy import sparse, special, stats

from bayescv.data.response import Response
from bayescv.models.bayesian.chains import Chains, Weighting
from bayescv.models.bayesian.exploring.landscape import Landscape, all_terms
from bayescv.models.bayesian.exploring.multimodal import run_over_modes
from bayescv.models.bayesian.layout import pit_draws
from bayescv.models.bayesian.model import BayesianModel, PriorShift
from bayescv.models.bayesian.posterior import Evaluator
from bayescv.models.bayesian.sampling import allows_shortcuts, diagnosed_run
from bayescv.models.means import Means
from bayescv.models.pymc.graphs.interpreter import PYTENSOR_LOCK
from bayescv.models.pymc.samplers.mixture import FitData
from bayescv.models.pymc.samplers.nuts import Density
from bayescv.models.stored.trees import DRAW_DIMS
from bayescv.models.traits import Traits
from bayescv.stats.draws import Draws, Need
from bayescv.stats.moments import NearbyMoments, moments
from bayescv.stats.patterns import collapse, collapsed_places, row_patterns, sole_users_of_columns

# Theta holds the logs of these, then the intercept, then the slopes.
EXTRAS = {
    "normal": ("sigma",),
    "student_t": ("sigma", "nu"),
    "bernoulli": (),
    "poisson": (),
    "negative_binomial": ("dispersion",),
}
INTERCEPT_SCALE = 2.5
# Keeps the variance of a Student t finite.
MIN_NU = 2.0
MOMENT_BLOCK = 64


class _Scales(NamedTuple):
    """The linear predictor is centre + scale * (a + b @ (x - x_mean) / x_scale)."""

    centre: np.ndarray
    scale: np.ndarray
    x_mean: np.ndarray
    x_scale: np.ndarray


@cache
def _density(family: str) -> Density:
    """Build the log posterior with no size fixed, so that it is compiled once."""
    theta, y, weights, offset, scales = pt.dvectors("theta", "y", "weights", "offset", "scales")
    design = pt.dmatrix("design")
    n_extras = len(EXTRAS[family])
    coefficients, extras = theta[n_extras:], pt.exp(theta[:n_extras])
    eta = design @ coefficients + offset
    logp = -0.5 * pt.sum((coefficients / scales) ** 2) + theta[:n_extras].sum()
    if n_extras:
        logp += pm.logp(pm.Exponential.dist(1.0), extras[0])
    if family == "normal":
        response = pm.Normal.dist(eta, extras[0])
    elif family == "student_t":
        logp += pm.logp(pm.Gamma.dist(2.0, 0.1), extras[1])
        response = pm.StudentT.dist(nu=MIN_NU + extras[1], mu=eta, sigma=extras[0])
    elif family == "bernoulli":
        response = pm.Bernoulli.dist(logit_p=eta)
    elif family == "poisson":
        response = pm.Poisson.dist(pt.exp(eta))
    else:
        response = pm.NegativeBinomial.dist(mu=pt.exp(eta), alpha=extras[0] ** -2)
    logp += (weights * pm.logp(response, y)).sum()
    (logp,) = pm.pytensorf.rewrite_graph([logp], include=("local_check_parameter_to_ninf_switch",))
    return Density(theta, [design, y, offset, weights, scales], logp, [weights])


class GLM(BayesianModel):
    """A GLM over some rows. Its draws are in the units of the data."""

    def __init__(
        self,
        family: str,
        X: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray,
        prior_scale: float,
        sampler: Mapping[str, Any],
    ) -> None:
        self.family, self.X, self.y = family, X, y
        self.prior_scale = prior_scale
        self.continuous = "sigma" in EXTRAS[family]
        self.patterns = row_patterns([y, X, weights], len(y))
        self.traits = Traits(
            sampler=sampler,
            can_mix=True,
            can_move=allows_shortcuts(sampler),
            has_power_tails=family == "student_t",
        )
        self.fit_weights = None if (weights == 1).all() else weights
        self.response = Response(
            values=y,
            positions=np.arange(len(y)),
            n_rows=len(y),
            is_mass=np.full(len(y), not self.continuous),
            n_classes=2 if family == "bernoulli" else 0,
        )

    def scales_from(self, mean: np.ndarray, std: np.ndarray, size: Any) -> _Scales:
        """Read the moments of y and X, of shape (sets, 1 + features), as each set's scales."""
        std = np.where(std > 0, std, 1.0)
        centre, scale = np.zeros(len(mean)), np.ones(len(mean))
        if self.continuous:
            centre, scale = mean[:, 0], std[:, 0]
        elif self.family != "bernoulli":
            centre = np.log(mean[:, 0] + 0.5 / size)
        return _Scales(centre[:, None], scale[:, None], mean[:, 1:], std[:, 1:])

    @property
    def landscape(self) -> Callable[[np.ndarray], Landscape]:
        """Gives the density on the scale that standardises a training set."""
        return lambda training: _Standardised(self, training).landscape

    def sample(self, weighting: Weighting, seed: int) -> Chains:
        """Sample on the scale that standardises the training set."""
        sampler, own = self.traits.sampler, _Standardised(self, weighting.training)
        assert sampler is not None
        # The sampler's terms are densities of the standardised response.
        weighting = weighting.without(np.full(len(self.y), -np.log(own.scale[0])))
        sample_from, landscape = partial(own.density.sample, own.data_of, weighting), own.landscape
        if landscape.can_write_off:
            chains = run_over_modes(sample_from, landscape, sampler, weighting, seed)
        else:
            chains = diagnosed_run(partial(sample_from, landscape.start), sampler, weighting, seed)
        return replace(chains, draws=own.to_draws(chains.draws))

    def prior_shift(self, chains: Chains, training: np.ndarray) -> PriorShift:
        """Compare the priors of other training sets, which are standardised otherwise."""
        nearby = NearbyMoments(np.column_stack([self.y, self.X]), training)
        intercept, slopes = self.coefficients(chains)
        sigma = self._extras(chains).get("sigma", 0.0)

        def log_prior(scales: _Scales) -> np.ndarray:
            centre, scale, x_mean, x_scale = scales
            level = (intercept + x_mean @ slopes.T - centre) / scale / INTERCEPT_SCALE
            squares = np.square(x_scale / scale / self.prior_scale) @ np.square(slopes.T)
            return -(level**2 + squares) / 2 - sigma / scale

        own = log_prior(self.scales_from(nearby.mean[None], nearby.std[None], nearby.size))

        def shift(changes: sparse.csr_array) -> np.ndarray:
            sizes = nearby.size + changes.sum(axis=1)
            return log_prior(self.scales_from(*nearby(changes), sizes)) - own

        return shift

    def coefficients(self, chains: Chains) -> tuple[np.ndarray, np.ndarray]:
        """Give draws of the intercept and the slopes."""
        draws = chains.draws.reshape(chains.n_draws, -1)[:, len(EXTRAS[self.family]) :]
        return draws[:, 0], draws[:, 1:]

    def _extras(self, chains: Chains) -> dict[str, np.ndarray]:
        values = np.exp(chains.draws.reshape(chains.n_draws, -1).T[: len(EXTRAS[self.family])])
        if self.family == "negative_binomial":
            return {"alpha": values[0] ** -2}
        extras = {"sigma": values[0]} if self.continuous else {}
        return extras | ({"nu": MIN_NU + values[1]} if self.family == "student_t" else {})

    def _distribution(self, eta: np.ndarray, extras: dict) -> tuple[Any, tuple, np.ndarray]:
        """Give the SciPy distribution, its parameters and its mean."""
        if self.family == "normal":
            return stats.norm, (eta, extras["sigma"]), eta
        if self.family == "student_t":
            return stats.t, (extras["nu"], eta, extras["sigma"]), eta
        if self.family == "bernoulli":
            return stats.bernoulli, (special.expit(eta),), special.expit(eta)
        mean = np.exp(eta)
        if self.family == "poisson":
            return stats.poisson, (mean,), mean
        return stats.nbinom, (extras["alpha"], extras["alpha"] / (extras["alpha"] + mean)), mean

    def predictive_moments(self, chains: Chains, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the predictive mean and standard deviation of new rows."""
        (intercept, slopes), extras = self.coefficients(chains), self._extras(chains)
        means, stds = np.empty(len(X)), np.empty(len(X))
        for start in range(0, len(X), MOMENT_BLOCK):
            block = slice(start, start + MOMENT_BLOCK)
            mean = self._distribution(X[block] @ slopes.T + intercept, extras)[2]
            if self.continuous:
                nu = extras.get("nu", np.inf)
                noise = np.mean(extras["sigma"] ** 2 / (1 - 2 / nu))
            else:
                excess = -1 if self.family == "bernoulli" else 1 / extras.get("alpha", np.inf)
                noise = (mean * (1 + excess * mean)).mean(axis=1)
            means[block], stds[block] = mean.mean(axis=1), np.sqrt(mean.var(axis=1) + noise)
        return means, stds

    def means_at(self, chains: Chains, X: np.ndarray) -> Means:
        """Give the mean responses of any rows, in each draw."""
        (intercept, slopes), extras = self.coefficients(chains), self._extras(chains)
        return Means(
            lambda rows: self._distribution(X[rows] @ slopes.T + intercept, extras)[2],
            [X],
            np.ones(len(X)),
            (lambda rows: extras["sigma"][None]) if self.family == "normal" else None,
            is_rate=self.family == "bernoulli",
        )

    def evaluator(self, chains: Chains) -> Evaluator:
        """Evaluate blocks of rows with SciPy."""
        (intercept, slopes), extras = self.coefficients(chains), self._extras(chains)
        thinned = pit_draws(len(self.y), chains.n_draws)

        def evaluate(rows: np.ndarray, needs: Need) -> Draws:
            eta, y = self.X[rows] @ slopes.T + intercept, self.y[rows, None]
            distribution, parameters, mean = self._distribution(eta, extras)
            if self.family == "bernoulli":
                return Draws(special.log_expit((2 * y - 1) * eta), mean[:, None])
            log_density = distribution.logpdf if self.continuous else distribution.logpmf
            draws = Draws(log_density(y, *parameters), mean[:, None])
            if Need.PIT in needs:
                cdf = distribution.cdf(y, *(p[..., thinned] for p in parameters))
                atom = 0.0 if self.continuous else np.exp(draws.log_lik[:, thinned])
                draws = replace(draws, cdf=cdf, cdf_below=cdf - atom)
            rng = np.random.default_rng([chains.seed, rows[0]])

            def simulate(some: Any) -> np.ndarray:
                # Without a size, SciPy drops the axis of a single row.
                given, size = (p[..., some] for p in parameters), eta[:, some].shape
                return distribution.rvs(*given, size=size, random_state=rng).astype(float)

            if Need.REPLICATES in needs:
                draws = replace(draws, replicates=simulate(slice(None))[:, None])
            if Need.INTERVALS in needs:
                draws = replace(draws, sample=simulate(thinned))
            return draws

        return evaluate

    def has_own_parameter(self, units: np.ndarray) -> np.ndarray:
        """Mark the rows of a unit that has an indicator column to itself."""
        return sole_users_of_columns(self.X, units)

    def to_tree(self, chains: Chains) -> xr.DataTree:
        """Give the draws in the units of the data."""
        intercept, slopes = self.coefficients(chains)
        size = chains.draws.shape[:2]
        scalars = {"intercept": intercept} | self._extras(chains)
        posterior = xr.Dataset({n: (DRAW_DIMS, v.reshape(size)) for n, v in scalars.items()})
        posterior["coef"] = ((*DRAW_DIMS, "feature"), slopes.reshape(*size, -1))
        recorded = xr.Dataset({name: (DRAW_DIMS, values) for name, values in chains.stats.items()})
        return xr.DataTree.from_dict({"posterior": posterior, "sample_stats": recorded})


class _Standardised:
    """A GLM as the sampler sees it, on the scale of one training set."""

    def __init__(self, glm: GLM, training: np.ndarray) -> None:
        mean, std = moments(np.column_stack([glm.y, glm.X]), training)
        scales = glm.scales_from(mean[None], std[None], training.sum())
        self.centre, self.scale, self.x_mean, self.x_scale = (values[0] for values in scales)
        self.glm, self.n_extras = glm, len(EXTRAS[glm.family])
        self.log_scales = np.zeros(self.n_extras)
        self.log_scales[:1] = np.log(self.scale)
        with PYTENSOR_LOCK:
            self.density = _density(glm.family)

    @property
    def landscape(self) -> Landscape:
        start = np.zeros(self.n_extras + 1 + self.glm.X.shape[1])
        surface = partial(self.density.surface, self.data_of)
        # The other families are log-concave.
        can_write_off = self.glm.family == "student_t"
        return Landscape(surface, self.terms, start, can_write_off, self.to_draws, self.from_draws)

    def data_of(self, weights: np.ndarray) -> FitData:
        glm = self.glm
        rows, totals = collapse(glm.patterns, weights)
        design = np.column_stack([np.ones(len(rows)), (glm.X[rows] - self.x_mean) / self.x_scale])
        y = (glm.y[rows] - self.centre) / self.scale if glm.continuous else glm.y[rows]
        offset = np.full(len(rows), 0.0 if glm.continuous else self.centre[0])
        scales = np.r_[INTERCEPT_SCALE, np.full(glm.X.shape[1], glm.prior_scale)]
        places = partial(collapsed_places, glm.patterns, rows)
        return FitData([design, y, offset, totals, scales], places)

    def terms(self, points: np.ndarray) -> np.ndarray:
        evaluate = self.glm.evaluator(Chains(self.to_draws(points), len(points), 0))
        return all_terms(evaluate, len(self.glm.y))

    def to_draws(self, points: np.ndarray) -> np.ndarray:
        extras, intercept, slopes = np.split(points, [self.n_extras, self.n_extras + 1], axis=-1)
        slopes = slopes * self.scale / self.x_scale
        intercept = self.centre + intercept * self.scale - slopes @ self.x_mean[:, None]
        return np.concatenate([extras + self.log_scales, intercept, slopes], axis=-1)

    def from_draws(self, draws: np.ndarray) -> np.ndarray:
        extras, intercept, slopes = np.split(draws, [self.n_extras, self.n_extras + 1], axis=-1)
        intercept = (intercept + slopes @ self.x_mean[:, None] - self.centre) / self.scale
        slopes = slopes * self.x_scale / self.scale
        return np.concatenate([extras - self.log_scales, intercept, slopes], axis=-1)
