"""Clusters of rows with their own parameters integrated out, draw by draw."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from bayescv.models.bayesian.ownership import Ownership
from bayescv.models.bayesian.posterior import Posterior
from bayescv.stats.draws import Draws, Need
from bayescv.stats.heldout import thinning
from bayescv.stats.quadrature import Peak, find_peak, integrate, scatter

# Predictions average over this many points in each draw, spread a little wider than the prior.
N_POINTS, WIDTH = 16, 1.2
# A second peak is sought with this many points around each of some draws, further out.
N_PROBED_DRAWS, N_PROBES, PROBE_WIDTH = 16, 256, 2.0
MIN_REACH, MAX_MISSED = 4.5, 0.01


class Integrated:
    """Clusters that each own the same number of parameters.

    Parameters
    ----------
    posterior : Posterior
        About the rows of these clusters.
    clusters : ndarray
        The cluster of each of those rows, as `ownership` numbers them.
    trials : ndarray
    ownership : Ownership

    Attributes
    ----------
    names : ndarray
        The clusters, in the order of the results.
    accurate : ndarray
        Whether each one's integrals so far have passed their checks.
    """

    def __init__(
        self, posterior: Posterior, clusters: np.ndarray, trials: np.ndarray, ownership: Ownership
    ) -> None:
        self._posterior, self._flat = posterior, posterior.flat_draws
        self.names, self._cluster_of = np.unique(clusters, return_inverse=True)
        self._entries = np.array([np.flatnonzero(ownership.parameters == n) for n in self.names])
        self._sum_rows = self._summing(clusters, trials)
        self._sum_terms = self._summing(ownership.prior_terms, 1.0)
        self._rng = np.random.default_rng(posterior.chains.seed)
        self._start = np.moveaxis(self._flat[:, self._entries], 0, 1)
        self._scales = self._start.std(axis=1, keepdims=True) + 1e-12
        with np.errstate(all="ignore"):
            self._prior_peak = find_peak(self._log_prior, self._start, self._scales)
            self._log_constant, self.accurate, _ = integrate(self._log_prior, self._prior_peak)

    def log_density(self) -> np.ndarray:
        """Give each cluster's joint log-likelihood, averaged over its own parameters' prior."""
        with np.errstate(all="ignore"):
            peak = find_peak(self._log_joint, self._start, self._scales)
            log_integral, converged, reach = integrate(self._log_joint, peak)
            missed = self._missed(peak, log_integral, max(reach, MIN_REACH))
        self.accurate &= converged & (missed < MAX_MISSED)
        return log_integral - self._log_constant

    def draws(self, needs: Need) -> tuple[Draws, np.ndarray]:
        """Give each row's draws, averaged over that prior, and the log weights that they need."""
        mean, chosen = None, self._start
        total = np.zeros((len(self.names), len(self._flat)))
        with np.errstate(all="ignore"):
            for points, log_volume in scatter(self._prior_peak, N_POINTS, WIDTH, self._rng):
                weights = np.exp(self._log_prior(points) + log_volume - self._log_constant)
                total += weights
                share = np.nan_to_num(weights / total)
                new = self._posterior.evaluate_at(self._with(points), needs & ~Need.REPLICATES)
                mean = new if mean is None else _blended(mean, new, share[self._cluster_of])
                chosen = np.where(
                    (self._rng.random(share.shape) < share)[..., None], points, chosen
                )
            assert mean is not None
            if Need.REPLICATES in needs:
                # Simulating is slow, so it is done at one point, picked by the points' weights.
                simulated = self._posterior.evaluate_at(self._with(chosen), Need.REPLICATES)
                mean = replace(mean, replicates=simulated.replicates)
            return mean, np.log(total)[self._cluster_of]

    def _summing(self, owners: np.ndarray, amounts: np.ndarray | float) -> sparse.csr_array:
        mine = np.flatnonzero(np.isin(owners, self.names))
        places = (np.searchsorted(self.names, owners[mine]), mine)
        entries = np.broadcast_to(amounts, len(owners))[mine]
        return sparse.csr_array((entries, places), (len(self.names), len(owners)))

    def _with(self, points: np.ndarray, draws: np.ndarray | slice = slice(None)) -> np.ndarray:
        moved = self._flat[draws].copy()
        moved[:, self._entries] = np.moveaxis(points, 0, 1)
        return moved

    def _log_prior(self, points: np.ndarray) -> np.ndarray:
        terms = self._posterior.model.prior_terms(self._with(points))[0]
        return _defined(self._sum_terms @ terms)

    def _log_joint(self, points: np.ndarray, draws: np.ndarray | slice = slice(None)) -> np.ndarray:
        moved = self._with(points, draws)
        log_lik = self._posterior.evaluate_at(moved, Need.DENSITY).log_lik
        terms = self._posterior.model.prior_terms(moved)[0]
        return _defined(self._sum_terms @ terms + self._sum_rows @ log_lik)

    def _missed(self, peak: Peak, log_integral: np.ndarray, reach: float) -> np.ndarray:
        """Estimate each integral's share beyond the nodes, where a second peak would lie."""
        draws = np.linspace(0, len(self._flat) - 1, N_PROBED_DRAWS).astype(int).repeat(N_PROBES)
        ((points, log_volume),) = scatter(
            self._prior_peak.of_draws(draws), 1, PROBE_WIDTH, self._rng
        )
        shares = np.exp(self._log_joint(points, draws) + log_volume - log_integral[:, draws])
        return np.where(peak.of_draws(draws).distance(points) > reach, shares, 0).mean(axis=1)


def _defined(log_density: np.ndarray) -> np.ndarray:
    """Count a point so far out that its arithmetic overflows as having no density."""
    return np.where(np.isnan(log_density), -np.inf, log_density)


def _blended(old: Draws, new: Draws, share: np.ndarray) -> Draws:
    """Give the new draws a share, of shape (rows, draws), in a running average."""

    def blend(before: np.ndarray | None, now: np.ndarray | None) -> np.ndarray | None:
        if before is None or now is None:
            return None
        part = share[:, thinning(share.shape[1], now.shape[-1])]
        part = part if now.ndim == 2 else part[:, None]
        return np.where(part > 0, before + part * (now - before), before)

    log_lik = np.logaddexp(old.log_lik + np.log1p(-share), _defined(new.log_lik) + np.log(share))
    mean = blend(old.mean, new.mean)
    cdf, below = blend(old.cdf, new.cdf), blend(old.cdf_below, new.cdf_below)
    return replace(old, log_lik=log_lik, mean=mean, cdf=cdf, cdf_below=below, replicates=None)
