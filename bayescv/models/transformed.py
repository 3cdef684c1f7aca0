"""A model of a transformed response, scored on the original scale."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.differentiate import derivative

from bayescv.errors import InputError
from bayescv.models.options import LOG, Transform
from bayescv.models.protocol import BayesianModel, Evaluator, Fit
from bayescv.models.tails import with_simulated_mean
from bayescv.running.runner import Setup
from bayescv.stats.heldout import Columns

NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(20)


class Transformed(BayesianModel):
    """Adds the Jacobian to every density, and takes predictions back through the inverse."""

    def __init__(self, model: BayesianModel, transform: Transform) -> None:
        response = model.response
        if not response.known:
            raise InputError("a transform needs the draws' observed_data group. Add it.")
        if response.n_classes or response.counts is not None:
            raise InputError("a transform does not apply to classes or trials. Leave it out.")
        self.model, self.transform = model, transform
        self.patterns, self.sampler, self.findings = model.patterns, model.sampler, model.findings
        self.can_refit, self.can_temper = model.can_refit, model.can_temper
        self.releases_gil = model.releases_gil

        y, slope = _original_scale(response.values, transform)
        self.increasing = bool((slope > 0).all())
        # A probability is the same on any scale.
        is_density = True if response.is_mass is None else ~response.is_mass[:, None]
        with np.errstate(all="ignore"):
            terms = np.where(is_density, np.log(np.abs(slope)).reshape(len(y), -1), 0.0)
        self.log_jacobian = terms.sum(axis=1)
        if not np.isfinite(self.log_jacobian).all() or (slope > 0).any() == (slope < 0).any():
            raise InputError(
                "its transform must be monotone, with a finite slope other than 0 at every y."
            )
        self.response = replace(response, values=y)

    def fit(self, weights: np.ndarray, seed: int) -> Fit:
        """Fit the model on its own scale."""
        return self.model.fit(weights, seed)

    @property
    def compilation(self) -> Setup | None:
        """The model's compilation."""
        return self.model.compilation

    def stored_fit(self, weights: np.ndarray) -> Fit | None:
        """Give the model's stored draws."""
        return self.model.stored_fit(weights)

    def has_own_parameter(self, units: np.ndarray) -> np.ndarray:
        """Ask the model."""
        return self.model.has_own_parameter(units)

    def export(self, fit: Fit) -> Any:
        """Give the fit, which stays on the model's scale."""
        return self.model.export(fit)

    def evaluator(self, fit: Fit) -> Evaluator:
        """Evaluate on the scale of y."""
        inner = self.model.evaluator(fit)

        def evaluate(rows: np.ndarray, wanted: frozenset[str]) -> Columns:
            draws = inner(rows, wanted | {"sigma"} if "mean" in wanted else wanted)
            location, sigma = draws.pop("mean", None), draws.pop("sigma", None)
            with np.errstate(all="ignore"):
                if location is not None and sigma is not None:
                    draws["mean"] = self._normal_mean(location, sigma)
                elif location is not None and not self._explodes():
                    if not draws.pop("simulated", np.zeros(1)).any():
                        location = inner(rows, frozenset({"replicates"})).get("replicates")
                    if location is not None:
                        draws |= with_simulated_mean(
                            {"simulated_mean": self.transform.inverse(location)}
                        )
                if "replicates" in draws:
                    draws["replicates"] = self.transform.inverse(draws["replicates"])
            if "log_lik" in draws:
                draws["log_lik"] = draws["log_lik"] + self.log_jacobian[rows, None]
            if "cdf" in draws and not self.increasing:
                draws["cdf"], draws["cdf_below"] = 1 - draws["cdf_below"], 1 - draws["cdf"]
            return draws

        return evaluate

    def _explodes(self) -> bool:
        """Tell whether y is the exponential of a Student t, which never has a mean."""
        with np.errstate(all="ignore"):
            exponential = not np.isfinite(self.transform.inverse(np.array([1e4]))).all()
        return exponential and self.model.has_power_tails

    def _normal_mean(self, location: np.ndarray, sigma: np.ndarray) -> np.ndarray:
        if self.transform == LOG:
            return np.exp(location + sigma**2 / 2)
        total = np.zeros(np.broadcast_shapes(location.shape, sigma.shape))
        for node, weight in zip(NODES, NODE_WEIGHTS / NODE_WEIGHTS.sum(), strict=True):
            total += weight * self.transform.inverse(location + node * sigma)
        return total


def _original_scale(observed: np.ndarray, transform: Transform) -> tuple[np.ndarray, np.ndarray]:
    """Give y and the slope of the transform there."""
    with np.errstate(all="ignore"):
        y = np.asarray(transform.inverse(observed), dtype=float)
        if not np.allclose(transform.forward(y), observed, rtol=1e-6, atol=1e-9):
            raise InputError(
                "its transform does not take its observed values to y and back. Check that the "
                "model observes forward(y), and that inverse undoes forward."
            )
        if transform == LOG:
            return y, 1 / y
        step = 1e-3 * np.where(y == 0, y.std(), np.abs(y))
        found = derivative(transform.forward, y, initial_step=step)
    return y, np.where(found.error < 1e-4 * np.abs(found.df), found.df, np.nan)
