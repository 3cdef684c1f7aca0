"""Integrate out the parameters that a unit has to itself. It takes no fit.

PSIS fails on such a unit because its parameters follow its own outcome. With its likelihood
replaced by the integral over their prior, it moves the other parameters no more than any row does.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayescv.estimation.case import Case, Doubt, Improvement
from bayescv.models.bayesian.integrated import Integrated
from bayescv.models.bayesian.local_parameters import Ownership, find_ownership
from bayescv.models.bayesian.posterior import Posterior, sharing
from bayescv.running.declining import declining
from bayescv.stats import psis
from bayescv.stats.draws import Draws
from bayescv.stats.heldout import summarise
from bayescv.stats.mcmc.montecarlo import standard_error
from bayescv.stats.pointwise import INTEGRATED, Pointwise

ACCEPTED_MCSE = 0.1
# Past this k the weights' variance is infinite, and the runs that pass are those that missed some
# of the tail. Their error is understated by about this much for each unit of k beyond it.
FINITE_VARIANCE_K, UNDERSTATED = 0.5, 2.5
NO_CLUSTER = -1
# Rows times draws: of the clusters worked on at once, and of any one cluster.
BATCH_ELEMENTS, MAX_ELEMENTS = 2**20, 2**24


@dataclass(frozen=True)
class _Cluster:
    """One cluster's part of `Integrals`, and the places of its rows among the case's own."""

    log_density: np.ndarray
    log_fitted: np.ndarray
    draws: Draws
    places: np.ndarray


def integrate_out(case: Case, values: Pointwise, doubt: Doubt) -> Improvement:
    """Settle the units whose own parameters are few, and independent of other units'."""
    if not _may_integrate(case):
        return Improvement()
    units = case.units
    posterior, clusters, trials = _clusters(case)
    n_gained = len(clusters) - len(units.trials)
    gained, tested = set(clusters[:n_gained]), clusters[n_gained:]
    units_in = defaultdict(list)
    asked = np.r_[doubt.units, doubt.suspects]
    for unit in asked[~case.changes_mode[asked]]:
        for cluster in set(tested[units.held_out(unit)[0]]):
            units_in[cluster].append(unit)
    if not units_in:
        return Improvement()
    needed = np.array(sorted((gained | units_in.keys()) - {NO_CLUSTER}), dtype=int)
    if not posterior.has_own_parameter(clusters)[np.isin(clusters, needed)].any():
        return Improvement()

    ownership = find_ownership(posterior, clusters)
    found: dict[int, _Cluster] = {}
    settled = {}
    added = np.r_[trials[:n_gained], np.zeros(len(tested))]
    prior_ratios = posterior.prior_ratios(added) if n_gained else 0.0
    for cluster, integrals in _integrals(case, posterior, clusters, trials, ownership, needed):
        # Only a lone unit can span several clusters, so the others need not be kept.
        found = (found if len(units) == 1 else {}) | {cluster: integrals}
        for unit in units_in[cluster] if len(units) > 1 else [0]:
            if found.keys() >= gained | set(tested[units.held_out(unit)[0]]):
                log_ratios = prior_ratios + sum(found[earlier].log_fitted for earlier in gained)
                if (better := _scored(case, unit, tested, found, log_ratios)) is not None:
                    settled[unit] = better.from_source(INTEGRATED)
    return Improvement(settled)


def is_integrable(case: Case) -> bool:
    """Tell whether all the case's clusters, and those gained since its fit, own a parameter."""
    if not _may_integrate(case):
        return False
    posterior, clusters, _ = _clusters(case)
    if not posterior.has_own_parameter(clusters).all():
        return False
    return bool(np.isin(clusters, find_ownership(posterior, clusters).parameters).all())


def _may_integrate(case: Case) -> bool:
    model, is_plain = case.posterior.model, not np.any(case.posterior.log_excess)
    has_lost_rows = case.stand_in is not None and (case.stand_in.change < 0).any()
    is_allowed = case.request.policy.refit != "each" and not has_lost_rows
    return is_allowed and is_plain and model.prior_terms is not None


def _clusters(case: Case) -> tuple[Posterior, np.ndarray, np.ndarray]:
    """Give the rows to integrate over, each one's cluster, and its trials.

    A cluster is a group, or else a row. The rows that the units' training set has gained since the
    case's fit come first.
    """
    posterior, codes, trials = case.posterior, case.groups, case.units.trials
    if case.stand_in is not None and len(gained := np.flatnonzero(case.stand_in.change)):
        data = case.stand_in.plan.data
        posterior = posterior.about_all(np.r_[gained, posterior.rows])
        codes = None if data.groups is None else data.groups[posterior.rows]
        trials = data.trials[posterior.rows]
    clusters = np.arange(len(trials)) if codes is None else np.unique(codes, return_inverse=True)[1]
    # Trials that stay in the training set inform the same parameters.
    staying = posterior.training[posterior.rows]
    if case.removes:
        copies = case.units.totals(np.ones(len(trials)))[case.units.unit_of]
        staying = 0 if case.units.whole else copies - 1
    return posterior, np.where(staying > 0, NO_CLUSTER, clusters), trials


def _integrals(
    case: Case,
    posterior: Posterior,
    clusters: np.ndarray,
    trials: np.ndarray,
    ownership: Ownership,
    needed: np.ndarray,
) -> Iterator[tuple[int, _Cluster]]:
    """Yield the clusters whose integrals pass their checks."""
    owners = ownership.parameters[ownership.parameters >= 0]
    n_own = np.bincount(owners, minlength=len(clusters))[needed]
    sizes = np.bincount(clusters[clusters >= 0])[needed] * posterior.chains.n_draws
    # Every batch evaluates all the parameters, so it takes at least as many rows as there are of
    # those. Its time is then in proportion to its rows, and its memory to that of the draws.
    batch_size = max(BATCH_ELEMENTS, posterior.flat_draws.size)
    n_gained = len(clusters) - len(case.units.trials)
    for dimension in np.unique(n_own[n_own > 0]):
        alike = (n_own == dimension) & (sizes <= MAX_ELEMENTS)
        batches = (np.cumsum(sizes[alike]) - 1) // batch_size
        for batch in np.unique(batches):
            places = np.flatnonzero(np.isin(clusters, needed[alike][batches == batch]))
            part = Integrated(posterior.about(places), clusters[places], trials[places], ownership)
            rows_of = pd.Series(places).groupby(clusters[places]).indices
            with declining():
                found = part.integrals(case.request.needs)
                for number in np.flatnonzero(found.are_sound):
                    rows = rows_of[part.names[number]]
                    densities = found.log_density[number], found.log_fitted[number]
                    one = _Cluster(*densities, found.draws.take(rows), places[rows] - n_gained)
                    yield part.names[number], one


def _scored(
    case: Case,
    unit: int,
    clusters: np.ndarray,
    found: dict[int, _Cluster],
    log_ratios: np.ndarray | float,
) -> Pointwise | None:
    """Score a unit from its clusters' integrals; None if the result is still in doubt."""
    places, trials = case.units.held_out(unit)
    own = [found[cluster] for cluster in np.unique(clusters[places])]
    log_density = np.sum([cluster.log_density for cluster in own], axis=0)
    posterior = case.posterior.about(places)
    is_fitted_fully = (posterior.fit_weights >= 1).all()
    if case.removes:
        log_ratios = posterior.prior_ratios(-trials) - sum(cluster.log_fitted for cluster in own)
    log_weights, k = psis.smooth(log_ratios + np.zeros((1, len(log_density))))
    covered = np.concatenate([cluster.places for cluster in own])
    draws = Draws.joined([cluster.draws for cluster in own])
    rows = pd.Index(covered).get_indexer(places)
    better, size = posterior.summarised(draws.take(rows), log_weights), 1.0
    # The density asked for may be that of whole clusters, which no row's draws give.
    if case.joint:
        together, size = summarise(Draws(log_density[None]), log_weights), trials.sum()
        better = sharing(better, together, trials)
    if (case.joint or trials.sum() == 1) and not (case.removes and is_fitted_fully):
        # Unless the weights undo it, the density can have a heavy tail of its own.
        log_lik = log_density[None] if case.joint else draws.log_lik[rows]
        k = np.maximum(k, psis.smooth(log_lik + log_weights)[1])
    error = standard_error(better.filled("influence")).max() * size
    threshold = psis.k_threshold(len(log_density))
    if not (k[0] <= threshold and error <= ACCEPTED_MCSE):
        return None
    widening = 1 + UNDERSTATED * max(k[0] - FINITE_VARIANCE_K, 0)
    return replace(better, lppd=None, influence=better.filled("influence") * widening)
