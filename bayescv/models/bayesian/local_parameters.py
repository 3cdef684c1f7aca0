"""Find the parameters that one cluster of rows has to itself, by moving each and looking."""

from dataclasses import dataclass

import numpy as np

from bayescv.models.bayesian.posterior import Posterior
from bayescv.stats.draws import Need

MAX_OWN = 3
N_BASES, N_CHECKED_DRAWS, N_SPLITS = 2, 100, 6
BLOCK_ELEMENTS = 2**21
NOBODY, SHARED = -1, -2


@dataclass(frozen=True)
class Ownership:
    """The cluster that owns each parameter, and each term of the prior; negative for none.

    Given all other parameters, the owned ones of different clusters are independent.
    """

    parameters: np.ndarray
    prior_terms: np.ndarray


def find_ownership(posterior: Posterior, clusters: np.ndarray) -> Ownership:
    """Work out who owns what. `clusters` is negative for a row that can own nothing."""
    readers = np.where(posterior.training > 0, SHARED, NOBODY)
    readers[posterior.rows] = np.where(clusters >= 0, clusters, SHARED)
    everyone = posterior.about_all(np.flatnonzero(readers != NOBODY))
    readers, flat = readers[everyone.rows], posterior.flat_draws
    prior_terms = posterior.model.prior_terms
    assert prior_terms is not None
    steps = np.maximum(flat.std(axis=0), 1e-6)
    owners, touches = np.full(len(steps), NOBODY), []
    size = max(1, BLOCK_ELEMENTS // max(len(steps), len(readers)))
    for base in flat[:: -(-len(flat) // N_BASES)]:
        for start in range(0, len(steps), size):
            moved = np.arange(start, min(start + size, len(steps)))
            draws = np.tile(base, (1 + len(moved), 1))
            draws[1 + np.arange(len(moved)), moved] += steps[moved]
            fixed, scaled = prior_terms(draws)
            row, column = np.nonzero(_changes(everyone.evaluate_at(draws, Need.DENSITY).log_lik))
            _claim(owners, moved[column], readers[row])
            # A prior that is scaled on the training rows changes when the cluster is left out.
            owners[moved[_changes(scaled).any(axis=0)]] = SHARED
            term, column = np.nonzero(_changes(fixed))
            touches.append((term, moved[column]))

    term, parameter = np.concatenate(touches, axis=1)
    crowded = np.flatnonzero(np.bincount(owners[owners >= 0]) > MAX_OWN)
    owners[np.isin(owners, crowded)] = SHARED
    owned, terms = owners[parameter] >= 0, np.full(len(fixed), NOBODY)
    _claim(terms, term[owned], owners[parameter[owned]])
    # A term that reads the parameters of two clusters ties them together, as a GP's prior does.
    owners[np.isin(owners, owners[parameter[terms[term] == SHARED]])] = SHARED
    if (owners >= 0).any() and not _holds_in_all_draws(everyone, readers, owners, steps):
        owners[:] = SHARED
    return Ownership(owners, terms)


def _changes(values: np.ndarray) -> np.ndarray:
    """Mark where later columns differ from the first by more than rounding."""
    return ~np.isclose(values[:, 1:], values[:, :1], rtol=1e-10, atol=1e-10)


def _claim(owners: np.ndarray, things: np.ndarray, claimants: np.ndarray) -> None:
    """Give each thing to its claimant, or mark it as shared if it has several."""
    unclaimed = owners[things] == NOBODY
    owners[things[unclaimed]] = claimants[unclaimed]
    owners[things[owners[things] != claimants]] = SHARED


def _holds_in_all_draws(
    everyone: Posterior, readers: np.ndarray, owners: np.ndarray, steps: np.ndarray
) -> bool:
    """Move random halves of the clusters, since a switch may hide a link in some draws."""
    flat, rng = everyone.flat_draws, np.random.default_rng(0)
    draws = flat[:: max(1, len(flat) // N_CHECKED_DRAWS)]
    before = everyone.evaluate_at(draws, Need.DENSITY).log_lik
    for _ in range(N_SPLITS):
        half = np.flatnonzero(rng.random(owners.max() + 1) < 0.5)
        moved = draws + steps * np.isin(owners, half)
        after, others = everyone.evaluate_at(moved, Need.DENSITY).log_lik, ~np.isin(readers, half)
        if not np.allclose(after[others], before[others], rtol=1e-10, atol=1e-10):
            return False
    return True
