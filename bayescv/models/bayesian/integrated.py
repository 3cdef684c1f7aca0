"""Clusters of rows with their own parameters integrated out, draw by draw.

Each integral is a sum over a few points, of which the draw's own value is one. Importance weights
made from such sums are exact on average, whatever the tails and peaks of the integrand. A poor sum
only adds Monte Carlo error, which is measured with the rest.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from bayescv.models.bayesian.layout import pit_draws
from bayescv.models.bayesian.local_parameters import Ownership
from bayescv.models.bayesian.posterior import Posterior
from bayescv.running.cores import map_blocks
from bayescv.stats.draws import Draws, Need
from bayescv.stats.quadrature import Peak, find_peak, scatter

# Draws are taken in blocks of about so many numbers.
BLOCK_ELEMENTS, MIN_BLOCK = 2**17, 100
# A point whose log prior lies this far under those of the peaks counts for nothing.
NEGLIGIBLE = 100.0
# Every so many draws, the integral is taken again from points that owe nothing to the sampler. The
# two must agree on average, within this share and their noise. Sums that are rougher than the last
# limit lean on the chains to have crossed between the integrand's peaks.
CHECK_EVERY, MAX_MISSED, MAX_ROUGHNESS = 8, 0.02, 0.5
# A mean is followed out to these distances from the prior's peak, in some draws.
DISTANCES, N_TAIL_DRAWS = 4.0 ** np.arange(1, 9), 8
SIMULATED = Need.REPLICATES | Need.INTERVALS


@dataclass(frozen=True)
class Integrals:
    """Averages over the prior of some clusters' own parameters, at each draw.

    Attributes
    ----------
    log_density : ndarray of shape (clusters, draws)
        Of a cluster's rows together.
    log_fitted : ndarray of shape (clusters, draws)
        The same with each row's likelihood raised to its weight in a fit.
    draws : Draws
        Of each row alone.
    excess : ndarray of shape (clusters, some draws)
        Averages 0, unless the sampler missed a peak of the integrand.
    """

    log_density: np.ndarray
    log_fitted: np.ndarray
    draws: Draws
    excess: np.ndarray

    @property
    def are_sound(self) -> np.ndarray:
        """Which clusters pass the checks."""
        with np.errstate(all="ignore"):
            roughness = self.excess.std(axis=1)
            limit = MAX_MISSED + 3.5 * roughness / np.sqrt(self.excess.shape[1])
            is_whole = (np.abs(self.excess.mean(axis=1)) < limit) & (roughness < MAX_ROUGHNESS)
        return is_whole & (self.log_density + self.log_fitted < np.inf).all(axis=1)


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
    """

    def __init__(
        self, posterior: Posterior, clusters: np.ndarray, trials: np.ndarray, ownership: Ownership
    ) -> None:
        self._posterior, self._flat = posterior, posterior.flat_draws
        assert posterior.model.prior_terms is not None
        self._prior_terms = posterior.model.prior_terms
        self.names, self._cluster_of = np.unique(clusters, return_inverse=True)
        owned = np.flatnonzero(np.isin(ownership.parameters, self.names))
        in_order = owned[np.argsort(ownership.parameters[owned], kind="stable")]
        self._entries = in_order.reshape(len(self.names), -1)
        self._sum_rows = self._summing(clusters, trials)
        self._sum_fitted = self._summing(clusters, trials * posterior.fit_weights)
        self._sum_terms = self._summing(ownership.prior_terms, 1.0)
        self._partners = np.random.default_rng(posterior.chains.seed).permutation(len(self._flat))
        quartiles = np.quantile(self._flat[::10, self._entries], [0.25, 0.75], axis=0)
        self._scales = (quartiles[1] - quartiles[0])[:, None] / 1.35 + 1e-12

    def integrals(self, needs: Need) -> Integrals:
        """Integrate at every draw."""
        draws = np.arange(len(self._flat))
        size = max(MIN_BLOCK, BLOCK_ELEMENTS // max(self._flat.shape[1], len(self._cluster_of)))
        # A longer block would have its PIT values thinned.
        size = min(size, len(draws[pit_draws(len(self._posterior.training), len(draws))]))
        blocks = np.array_split(draws, -(-len(draws) // size))
        parts = list(map_blocks(partial(self._of_block, needs), blocks))
        of_rows: dict[str, Any] = {
            name: _end_to_end([getattr(part.draws, name) for part in parts])
            for name in ("log_lik", "mean", "cdf", "cdf_below", "replicates", "sample")
        }
        rows = replace(parts[0].draws, **of_rows)
        if rows.mean is not None and not rows.simulated:
            with np.errstate(all="ignore"):
                rows.mean[self._lack_a_mean()] = np.nan
        log_density, log_fitted, excess = (
            np.hstack([getattr(part, name) for part in parts])
            for name in ("log_density", "log_fitted", "excess")
        )
        return Integrals(log_density, log_fitted, rows, excess)

    @np.errstate(all="ignore")
    def _of_block(self, needs: Need, draws: np.ndarray) -> Integrals:
        rng = np.random.default_rng([self._posterior.chains.seed, draws[0], self.names[0]])
        own, start = self._own(draws), self._start(draws)
        log_prior, log_joint = partial(self._log_prior, draws), partial(self._log_joint, draws)
        peaks = [find_peak(density, start, self._scales) for density in (log_prior, log_joint)]
        floor = np.minimum(log_prior(own), log_prior(peaks[1].centre)) - NEGLIGIBLE

        prior, density, fitted = np.full((3, *floor.shape), -np.inf)
        mean, chosen = None, own
        for points, log_volume in scatter(peaks, rng, through=own):
            heights = log_prior(points)
            # So far out, means overflow and simulation fails.
            counts = heights > floor
            points = np.where(counts[..., None], points, own)
            log_weights = np.where(counts, heights + log_volume, -np.inf)
            new = self._evaluate(draws, points, needs & ~SIMULATED, rng)
            prior = np.logaddexp(prior, log_weights)
            density = np.logaddexp(density, log_weights + _defined(self._sum_rows @ new.log_lik))
            fitted = np.logaddexp(fitted, log_weights + _defined(self._sum_fitted @ new.log_lik))
            share = np.where(counts, np.exp(log_weights - prior), 0.0)
            mean = _blended(mean or new, new, share[self._cluster_of])
            chosen = np.where((rng.random(share.shape) < share)[..., None], points, chosen)
        assert mean is not None
        if needs & SIMULATED:
            # Simulating is slow, so it is done at one point, picked by the points' weights.
            simulated = self._evaluate(draws, chosen, needs & SIMULATED, rng)
            mean = replace(mean, replicates=simulated.replicates, sample=simulated.sample)

        some = slice(None, None, CHECK_EVERY)
        again = sum(
            np.exp(self._log_joint(draws[some], points) + log_volume - fitted[:, some])
            for points, log_volume in scatter([peak.of_draws(some) for peak in peaks], rng)
        )
        return Integrals(density - prior, fitted - prior, mean, np.asarray(again) - 1)

    def _lack_a_mean(self) -> np.ndarray:
        """Mark the rows whose mean grows as fast as the prior falls, as under a Cauchy effect."""
        draws = np.linspace(0, len(self._flat) - 1, N_TAIL_DRAWS).astype(int)
        peak = find_peak(partial(self._log_prior, draws), self._start(draws), self._scales)
        unit, rng = np.eye(self._entries.shape[1]), np.random.default_rng(0)
        lacking = np.zeros(len(self._cluster_of), dtype=bool)
        for direction in (*unit, *-unit):
            before, grows = np.inf, np.zeros((len(lacking), len(draws)), dtype=bool)
            for distance in DISTANCES:
                # A little off the axis, or a local scale would multiply an effect of 0.
                points = _along_parameters(peak, distance * direction + 0.5)
                mean = self._evaluate(draws, points, Need.MEAN, rng).mean
                if mean is None:
                    return lacking
                mass = self._log_prior(draws, points)[self._cluster_of] + np.log(distance)
                part = mass + np.log(np.abs(mean).max(axis=1))
                # The furthest step that does not overflow decides.
                grows, before = np.where(np.isfinite(part), part > before - 0.1, grows), part
            lacking |= grows.mean(axis=1) > 0.25
        return lacking

    def _summing(self, owners: np.ndarray, amounts: np.ndarray | float) -> sparse.csr_array:
        amounts = np.broadcast_to(amounts, len(owners))
        mine = np.flatnonzero(np.isin(owners, self.names) & (amounts != 0))
        places = (np.searchsorted(self.names, owners[mine]), mine)
        return sparse.csr_array((amounts[mine], places), (len(self.names), len(owners)))

    def _own(self, draws: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(np.moveaxis(self._flat[draws][:, self._entries], 0, 1))

    def _start(self, draws: np.ndarray) -> np.ndarray:
        """Give the values of other draws, since a peak must not depend on the draw's own."""
        return self._own(self._partners[draws])

    def _with(self, draws: np.ndarray, points: np.ndarray) -> np.ndarray:
        moved = self._flat[draws]
        moved[:, self._entries] = np.moveaxis(points, 0, 1)
        return moved

    def _evaluate(
        self, draws: np.ndarray, points: np.ndarray, needs: Need, rng: np.random.Generator
    ) -> Draws:
        seed = int(rng.integers(2**32))
        return self._posterior.evaluate_at(self._with(draws, points), needs, seed)

    def _log_prior(self, draws: np.ndarray, points: np.ndarray) -> np.ndarray:
        terms = self._prior_terms(self._with(draws, points))[0]
        return _defined(self._sum_terms @ terms)

    def _log_joint(self, draws: np.ndarray, points: np.ndarray) -> np.ndarray:
        moved = self._with(draws, points)
        log_lik = self._posterior.evaluate_at(moved, Need.DENSITY).log_lik
        terms = self._prior_terms(moved)[0]
        return _defined(self._sum_terms @ terms + self._sum_fitted @ log_lik)


def _along_parameters(peak: Peak, z: np.ndarray) -> np.ndarray:
    """Give the points at `z` in each parameter's own standard units."""
    return peak.centre + np.linalg.norm(peak.axes, axis=-1) * z


def _end_to_end(blocks: list[np.ndarray | None]) -> np.ndarray | None:
    present = [block for block in blocks if block is not None]
    return np.concatenate(present, axis=-1) if len(present) == len(blocks) else None


def _defined(log_density: np.ndarray) -> np.ndarray:
    """Count a point so far out that its arithmetic overflows as having no density."""
    return np.where(log_density < np.inf, log_density, -np.inf)


def _blended(old: Draws, new: Draws, share: np.ndarray) -> Draws:
    """Give the new draws a share, of shape (rows, draws), in a running average."""

    def blend(before: np.ndarray | None, now: np.ndarray | None) -> np.ndarray | None:
        if before is None or now is None:
            return None
        part = share if now.ndim == 2 else share[:, None]
        # Where a point's value overflows, the average so far stands in for it.
        is_usable = np.isfinite(now) | (part > 1e-9)
        mixed = np.where(part < 1, (1 - part) * before + part * now, now)
        return np.where(is_usable, mixed, before)

    log_lik = np.logaddexp(
        _defined(old.log_lik) + np.log1p(-share), _defined(new.log_lik) + np.log(share)
    )
    mean = blend(old.mean, new.mean)
    cdf, below = blend(old.cdf, new.cdf), blend(old.cdf_below, new.cdf_below)
    return replace(old, log_lik=log_lik, mean=mean, cdf=cdf, cdf_below=below, replicates=None)
