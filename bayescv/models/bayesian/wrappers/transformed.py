"""A model of a transformed response, scored on the original scale."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayescv.data.dataset import Dataset, HoldOut
from bayescv.errors import InputError
from bayescv.models.bayesian.chains import Chains, Weighting
from bayescv.models.bayesian.dependent import Conditional, Conditioner
from bayescv.models.bayesian.model import BayesianModel
from bayescv.models.bayesian.posterior import Evaluator
from bayescv.models.bayesian.tails import with_simulated_mean
from bayescv.models.bayesian.wrappers.base import Wrapper
from bayescv.models.means import Means, Setting
from bayescv.models.protocol import Fit
from bayescv.models.transforms import Transform
from bayescv.stats.distributions.warping import Warp
from bayescv.stats.draws import Draws, Need

EXPLODES = "It has no MSE: the exponential of a Student t has no mean. Compare it by ELPD."


class Transformed(Wrapper):
    """Adds the Jacobian to every density, and takes predictions back through the inverse.

    `name` is that of y, if it is known.
    """

    def __init__(self, model: BayesianModel, warp: Warp, name: str | None = None) -> None:
        super().__init__(model)
        self.warp, response = warp, model.response
        # A probability is the same on any scale.
        is_density = True if response.is_mass is None else ~response.is_mass[:, None]
        with np.errstate(all="ignore"):
            y = np.asarray(warp.inverse(response.values), dtype=float)
            terms = np.where(is_density, warp.log_jacobian(y.ravel()).reshape(len(y), -1), 0.0)
            if model.traits.has_power_tails and warp.outgrows(np.inf):
                self.traits = replace(self.traits, no_mean=self.traits.no_mean or EXPLODES)
        self.log_jacobian = terms.sum(axis=1)
        if not (warp.is_monotone and np.isfinite(self.log_jacobian).all()):
            raise InputError(
                "its transform must be monotone, with a finite slope other than 0 at every y."
            )
        self.response = replace(response, values=y, name=name)

    def sample(self, weighting: Weighting, seed: int) -> Chains:
        """Fit the model on its own scale."""
        return self.model.sample(weighting.without(self.log_jacobian), seed)

    def evaluator(self, chains: Chains) -> Evaluator:
        """Evaluate on the scale of y."""
        return self._rescaled(self.model.evaluator(chains))

    def evaluator_at(self, chains: Chains, X: Any) -> tuple[Evaluator, np.ndarray]:
        """Evaluate new rows on the scale of y."""
        evaluate, patterns = self.model.evaluator_at(chains, X)
        return self._rescaled(evaluate, np.zeros(len(patterns))), patterns

    def _in_own_terms(self, condition: Conditioner) -> Conditioner:
        """Condition on the model's scale, and evaluate on that of y."""

        def rescaled(hold_out: HoldOut, inner: Conditional) -> Conditional:
            return Conditional(
                lambda: inner.log_lik() + self.log_jacobian[hold_out.test].sum(),
                self._rescaled(inner.evaluate),
                self._rescaled(inner.forecast),
            )

        return lambda hold_outs: list(map(rescaled, hold_outs, condition(hold_outs)))

    def _rescaled(self, inner: Evaluator, log_jacobian: np.ndarray | None = None) -> Evaluator:
        warp, log_jacobian = self.warp, self.log_jacobian if log_jacobian is None else log_jacobian

        def evaluate(rows: np.ndarray, needs: Need) -> Draws:
            draws = inner(rows, needs | Need.SIGMA if Need.MEAN in needs else needs)
            location, sigma = draws.mean, draws.sigma
            log_lik = draws.log_lik + log_jacobian[rows, None]
            scaled = Draws(log_lik, cdf=draws.cdf, cdf_below=draws.cdf_below)
            with np.errstate(all="ignore"):
                if location is not None and (sigma is not None or warp.is_affine):
                    mean = warp.mean(location, sigma)
                    scaled = replace(scaled, mean=mean, simulated=draws.simulated)
                elif location is not None and not self.traits.no_mean:
                    drawn = location if draws.simulated else inner(rows, Need.REPLICATES).replicates
                    if drawn is not None:
                        scaled = with_simulated_mean(scaled, warp.inverse(drawn))
                if draws.replicates is not None:
                    scaled = replace(scaled, replicates=warp.inverse(draws.replicates))
                if draws.sample is not None:
                    scaled = replace(scaled, sample=warp.inverse(draws.sample))
            if draws.cdf is not None and draws.cdf_below is not None and not warp.is_increasing:
                scaled = replace(scaled, cdf=1 - draws.cdf_below, cdf_below=1 - draws.cdf)
            return scaled

        return evaluate

    def means(self, fit: Fit, data: Dataset, setting: Setting | None) -> Means:
        """Take the model's means back to the scale of y."""
        return self.model.means(fit, data, setting).transformed(self.warp)


def with_transform(
    model: BayesianModel, transform: Transform, name: str | None = None
) -> Transformed:
    """Score a model on the scale of y, given the function of y that it observes."""
    response, observed = model.response, model.response.values
    if np.isnan(observed).any():
        raise InputError(
            "a transform needs the response. Give stored draws their observed_data group, and "
            "add the Jacobian to a potential yourself."
        )
    if response.n_classes or response.trials is not None:
        raise InputError("a transform does not apply to classes or trials. Leave it out.")
    with np.errstate(all="ignore"):
        y = np.asarray(transform.inverse(observed), dtype=float)
        if not np.allclose(transform.forward(y), observed, rtol=1e-6, atol=1e-9):
            raise InputError(
                "its transform does not take its observed values to y and back. Check that the "
                "model observes forward(y), and that inverse undoes forward."
            )
        return Transformed(model, Warp(transform.forward, transform.inverse, y), name)
