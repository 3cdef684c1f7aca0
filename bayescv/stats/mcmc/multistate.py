"""Pool the draws of several related posteriors (Shirts and Chodera 2008).

State j has the unnormalised density q_j, the constant Z_j and N_j draws. The pooled draws come
from the density D = sum(N_j q_j / Z_j), so any other constant is Z = sum over draws of q / D.
The Z_j are the solution of that same equation. With two states this is the optimal bridge.
"""

from collections.abc import Sequence

import numpy as np

from bayescv.stats.heldout import scaled_exp
from bayescv.stats.mcmc.montecarlo import N_BATCHES, batch_sums, standard_error

MAX_STEPS = 200
TOLERANCE = 1e-7


class Pool:
    """The draws of several states, end to end.

    Parameters
    ----------
    log_densities : ndarray of shape (states, draws)
        The log of each q_j at every draw, up to a term that all states share.
    shapes : sequence of (chains, draws in a chain)
        One for each state.
    guess : ndarray of shape (states,)
        Of each log Z_j.
    """

    def __init__(
        self, log_densities: np.ndarray, shapes: Sequence[tuple[int, int]], guess: np.ndarray
    ) -> None:
        self._shapes, self._sizes = shapes, np.prod(shapes, axis=1)
        self.log_constants = guess.copy()
        for _ in range(MAX_STEPS):
            terms = log_densities + (np.log(self._sizes) - self.log_constants)[:, None]
            shares, highest = scaled_exp(terms.T)
            total = shares.sum(axis=1)
            # The chance that each draw came from each state.
            self._shares = shares.T / total
            claimed = self._shares.sum(axis=1)
            curvature = np.diag(claimed + TOLERANCE) - self._shares @ self._shares.T
            self._curvature = curvature[1:, 1:]
            step = np.linalg.solve(self._curvature, (claimed - self._sizes)[1:])
            if np.abs(step).max(initial=0) < TOLERANCE:
                break
            self.log_constants[1:] += step / max(1.0, np.abs(step).max())
        self._log_pooled = np.log(total) + highest

    def weigh(self, log_densities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give each target's log constant, and the draws' weights under it, which sum to 1."""
        weights, highest = scaled_exp(log_densities - self._log_pooled)
        total = weights.sum(axis=-1)
        return np.log(total) + highest, weights / total[..., None]

    def influence(self, weights: np.ndarray) -> np.ndarray:
        """Give the influence of a difference of log constants, from that of their weights.

        Chains move slowly between distant parts of a mixture, which short batches do not show. So
        it is scaled up wherever whole chains disagree by more than the batches explain.
        """
        shares = self._shares[1:]
        effects = weights + np.linalg.solve(self._curvature, shares @ weights.T).T @ shares
        influence, between_chains = np.zeros((len(weights), N_BATCHES)), np.zeros(len(weights))
        parts = np.split(effects, np.cumsum(self._sizes)[:-1], axis=1)
        for part, (n_chains, length) in zip(parts, self._shapes, strict=True):
            part = part - part.mean(axis=1, keepdims=True)
            influence += batch_sums(part)
            # Fewer than four chains are cut into four pieces.
            n_pieces = max(n_chains, 4)
            starts = np.arange(n_pieces) * (n_chains * length) // n_pieces
            squares = np.square(np.add.reduceat(part, starts, axis=1)).sum(axis=1)
            between_chains += squares * n_pieces / (n_pieces - 1)
        excess = np.sqrt(between_chains) / np.maximum(standard_error(influence), 1e-300)
        return influence * np.maximum(excess, 1)[:, None]
