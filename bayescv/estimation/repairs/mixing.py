"""One refit for many units: sample the mixture of their posteriors (Silva and Zanella 2024).

A unit's density needs two posteriors, without it and with it. The case's own posterior is one,
and the other is a component of the mixture. Where the two lie far apart, tempered components
between them let the chains cross. Each round gives the components equal mass by the latest
estimates, drops the units that are accurate, and is pooled with all earlier draws.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from bayescv.estimation.case import Case, Doubt, Improvement
from bayescv.estimation.repairs.checking import N_CHECKED, checked, needs_checking
from bayescv.models.bayesian.chains import Chains, Mixture, Weighting
from bayescv.models.bayesian.posterior import Posterior
from bayescv.models.protocol import Diagnostics
from bayescv.running.budget import spare_fits, take_spare
from bayescv.running.cores import map_blocks
from bayescv.running.declining import declining
from bayescv.running.seeds import derive_seed
from bayescv.stats.heldout import log_mean_exp
from bayescv.stats.mcmc.montecarlo import standard_error
from bayescv.stats.mcmc.multistate import Pool
from bayescv.stats.pointwise import REFIT, Pointwise

# Rounds go on until each density has the first Monte Carlo error. One that ends over the second
# is passed on, and so is one whose weights rest on too few draws.
TARGET_MCSE, ACCEPTED_MCSE, MIN_EFFECTIVE_DRAWS = 0.08, 0.15, 100
# Where nothing better can be had, an estimate this noisy still beats one that failed.
ROUGH_MCSE = 1.0
# Errors add up, so many units must each do better.
TARGET_TOTAL_MCSE = 0.45
MAX_ROUNDS = 7
# Components lie about this many posterior standard deviations apart, and a unit has at most so
# many. One that needs more is left to a refit of its own.
SPACING, MAX_COMPONENTS = 2.0, 8
# Neighbouring components must have this much of their mass in common.
MIN_OVERLAP = 0.01
# The mass of a tempered component against its unit's last, and of the case's own posterior.
TEMPERED_MASS, REFERENCE_MASS = 0.5, 0.02
MIN_UNITS, MAX_UNITS, MAX_ROWS = 2, 100, 500


def mix(case: Case, values: Pointwise, doubt: Doubt) -> Improvement:
    """Settle the units that a few shared refits make accurate."""
    is_carried_forward = case.stand_in is not None and not case.removes
    if is_carried_forward or not case.can_mix:
        return Improvement()
    # Suspects come along if there is room, since an audit would take them a few at a time.
    units = np.r_[doubt.units, doubt.suspects]
    units = (units if len(units) <= MAX_UNITS else doubt.units)[: doubt.refits_left]
    units = units[~(doubt.cannot_share | _would_wander(case))[units]]
    fewest = MIN_UNITS + N_CHECKED * needs_checking(case)
    if len(units) < fewest or not spare_fits():
        return Improvement()
    paths = {unit: _Path(case, unit) for unit in units}
    paths = {unit: path for unit, path in paths.items() if path.is_usable}
    case.expect_fits(case.fits_for(len(paths)))
    n_rows = sum(len(path.trials) for path in paths.values())
    n_mixtures = int(np.ceil(max(len(paths) / MAX_UNITS, n_rows / MAX_ROWS, 1)))
    found = [
        _mixed(case, {unit: paths[unit] for unit in some})
        for some in np.array_split(list(paths), n_mixtures)
    ]
    settled = {unit: better for one in found for unit, better in one.values.items()}
    rough = {unit: better for one in found for unit, better in one.rough.items()}
    news = Diagnostics.total([one.diagnostics for one in found])
    return checked(case, values, doubt, Improvement(settled, news, rough=rough))


def _would_wander(case: Case) -> np.ndarray:
    """Mark the units whose own parameters may spread over a heavy-tailed prior without them."""
    units = case.units
    if not needs_checking(case):
        return np.zeros(len(units), dtype=bool)
    return np.bincount(units.unit_of, case.posterior.has_own_parameter(units.unit_of)) > 0


class _Path:
    """The way from the case's posterior to the one at a unit's other end.

    Attributes
    ----------
    weights : ndarray
        What the other end adds to the likelihood weights of the held-out rows.
    steps : ndarray
        How far along each component is; the last is at 1.
    """

    def __init__(self, case: Case, unit: int) -> None:
        self.places, self.trials = case.units.held_out(unit)
        posterior = case.posterior.about(self.places)
        self.weights = -self.trials * posterior.fit_weights if case.removes else self.trials
        self.is_usable = len(self.places) <= MAX_ROWS
        if self.is_usable:
            # The spread of a log ratio is the distance between its two ends.
            ratios = posterior.log_lik(self.weights)
            n_steps = ratios.std() / SPACING if np.isfinite(ratios).all() else np.inf
            self.is_usable = n_steps <= MAX_COMPONENTS
            n_steps = int(np.ceil(np.clip(n_steps, 1, MAX_COMPONENTS)))
            self.steps = np.arange(1, n_steps + 1) / n_steps


def _mixed(case: Case, paths: dict[int, _Path]) -> Improvement:
    found, news = Improvement(), list[Diagnostics]()
    if len(paths) >= MIN_UNITS:
        with declining():
            found = _Rounds(case, paths).run(news)
    return replace(found, diagnostics=Diagnostics.total([*news, found.diagnostics]))


class _Rounds:
    """The mixture fits of some units, and all their draws so far."""

    def __init__(self, case: Case, paths: dict[int, _Path]) -> None:
        self.case, self.paths = case, paths
        sizes = [len(path.places) for path in paths.values()]
        self.places = np.concatenate([path.places for path in paths.values()])
        self.rows_of = np.split(np.arange(len(self.places)), np.cumsum(sizes)[:-1])
        self.path_of = np.repeat(np.arange(len(paths)), [len(p.steps) for p in paths.values()])
        self.is_end = np.concatenate([path.steps == 1 for path in paths.values()])
        blocks = [sparse.coo_array(np.outer(path.steps, path.weights)) for path in paths.values()]
        self.changes = sparse.csr_array(sparse.block_diag(blocks))
        self.fits = [case.posterior.about(self.places)]
        self.terms = self.fits[0].terms()
        self.priors = self._prior_ratios(self.fits[0])
        # Each fit's log density at all draws, over that of the first.
        self.offsets: list[np.ndarray] = []
        self.log_densities = np.zeros((1, self.terms.shape[1]))

    def run(self, news: list[Diagnostics]) -> Improvement:
        """Sample until every unit is accurate or seems out of reach, and add the fits to `news`."""
        ratios = self.changes @ self.terms
        # The plain mean misses a far end's constant by too little, and a normal's formula less so.
        constants = np.maximum(log_mean_exp(ratios), ratios.mean(axis=1) + ratios.var(axis=1) / 2)
        wanted, spent = np.ones(len(self.paths)), np.zeros(len(self.paths))
        pool, guess, plain = None, np.zeros(1), self.fits[0].chains
        aim = min(TARGET_MCSE, TARGET_TOTAL_MCSE / np.sqrt(len(self.paths)))
        # A budget only cuts the rounds short, so that a larger one finds the first in the cache.
        for n_left in reversed(range(min(MAX_ROUNDS, len(self.paths)))):
            if not take_spare():
                break
            mass = wanted[self.path_of] * np.where(self.is_end, 1, TEMPERED_MASS)
            with np.errstate(divide="ignore"):
                offsets = np.log(np.r_[REFERENCE_MASS, mass / mass.sum()]) - np.r_[0, constants]
            chains = self._sample(offsets)
            # Divergences are the mixture's own fault unless the plain fit had them too.
            if chains.problem and not (plain.problem or plain.retried):
                news.append(Diagnostics(n_fits=chains.n_runs))
                break
            news.append(chains.diagnostics)
            ratios = self._add(chains, offsets)
            shapes = [fit.chains.draws.shape[:2] for fit in self.fits]
            pool = Pool(self.log_densities, shapes, np.r_[guess, 0.0])
            (constants, weights), guess = pool.weigh(ratios), pool.log_constants
            if len(linked := self._linked(pool, weights)) < len(self.paths):
                # Chains that cannot cross did not sample the mixture, so no unit may use them.
                return _mixed(self.case, linked)
            spent += wanted / wanted.sum()
            errors = np.array([*map_blocks(partial(self._error, pool), range(len(self.paths)))])
            # An error falls with the square root of the draws that its unit has had.
            needed = spent * (np.square(errors / (0.9 * aim)) - 1)
            in_reach = spent * (np.square(errors / ACCEPTED_MCSE) - 1) <= n_left
            is_early = len(self.offsets) == 1
            wanted = np.where((errors > aim) & (in_reach | is_early), needed.clip(0, 1), 0)
            if np.count_nonzero(wanted) < MIN_UNITS and (errors[wanted > 0] < ACCEPTED_MCSE).all():
                break
        return Improvement() if pool is None else self._scored(pool, errors)

    def _linked(self, pool: Pool, weights: np.ndarray) -> dict[int, _Path]:
        """Leave out the paths whose far end the chains reached, but across a gap.

        `weights` are those of the draws under each component. Steps are spaced by the spread at
        the near end, which misses a gap where one outlier alone sets the scale of the noise.
        """
        reference, linked = pool.weigh(np.zeros(weights.shape[1]))[1], {}
        for number, (unit, path) in enumerate(self.paths.items()):
            along = np.vstack([reference, weights[self.path_of == number]])
            has_gap = np.minimum(along[:-1], along[1:]).sum(axis=1).min() < MIN_OVERLAP
            is_reached = np.square(along[-1]).sum() < 3 / MIN_EFFECTIVE_DRAWS
            if not (has_gap and is_reached):
                linked[unit] = path
        return linked

    def _sample(self, offsets: np.ndarray) -> Chains:
        case, first = self.case, self.fits[0]
        used, changes = np.isfinite(offsets), self.changes.tocoo()
        places = (changes.coords[0] + 1, first.rows[changes.coords[1]])
        everywhere = sparse.csr_array((changes.data, places), (len(used), len(first.training)))
        mixture = Mixture(everywhere[np.flatnonzero(used)], offsets[used])
        return sample_mixture(case, first.training, mixture, first.rows, str(len(self.fits)))

    def _add(self, chains: Chains, offsets: np.ndarray) -> np.ndarray:
        """Take in a fit, and give each component's log ratio at all draws."""
        fit, n_old = self.fits[0].of_chains(chains), self.terms.shape[1]
        self.fits.append(fit)
        self.terms = np.hstack([self.terms, fit.terms()])
        self.priors = np.hstack([self.priors, self._prior_ratios(fit)])
        ratios = self.changes @ self.terms

        def mixed(offsets: np.ndarray, draws: slice) -> np.ndarray:
            used = np.isfinite(offsets[1:])
            components = ratios[used, draws].T + offsets[1:][used]
            return np.logaddexp(offsets[0], log_mean_exp(components) + np.log(used.sum()))

        new = [np.zeros(chains.n_draws), *(mixed(one, slice(n_old, None)) for one in self.offsets)]
        self.log_densities = np.vstack(
            [np.hstack([self.log_densities, new]), mixed(offsets, slice(None))]
        )
        self.offsets.append(offsets)
        return ratios

    def _prior_ratios(self, fit: Posterior) -> np.ndarray:
        pairs = zip(self.paths.values(), self.rows_of, strict=True)
        if not self.case.removes:
            return np.zeros((len(self.paths), fit.chains.n_draws))
        return np.array([fit.about(rows).prior_ratios(-path.trials) for path, rows in pairs])

    def _weights(self, pool: Pool, number: int) -> tuple[np.ndarray, np.ndarray]:
        """Give the draws' weights without a unit, and the influence of each of its densities."""
        path, terms = list(self.paths.values())[number], self.terms[self.rows_of[number]]
        without = self.priors[number] + (path.weights @ terms if self.case.removes else 0.0)
        densities = (path.trials @ terms)[None] if self.case.joint else terms
        weights = pool.weigh(without)[1]
        return weights, pool.weigh(without + densities)[1]

    def _error(self, pool: Pool, number: int) -> float:
        without, including = self._weights(pool, number)
        most_uneven = max(np.square(without).sum(), np.square(including).sum(axis=1).max())
        # Few effective draws count as an error too, since the batches would understate it.
        floor = ACCEPTED_MCSE * np.sqrt(MIN_EFFECTIVE_DRAWS * most_uneven)
        error = standard_error(pool.influence(including - without)).max()
        return float(np.nan_to_num(max(error, floor), nan=np.inf))

    def _scored(self, pool: Pool, errors: np.ndarray) -> Improvement:
        draws = np.concatenate([fit.flat_draws for fit in self.fits])
        pooled = self.fits[0].of_chains(Chains(draws[None], len(draws), self.fits[0].chains.seed))
        units, needs, joint = list(self.paths), self.case.request.needs, self.case.joint

        def score(number: int) -> Pointwise:
            trials = self.paths[units[number]].trials
            without, including = self._weights(pool, number)
            with np.errstate(divide="ignore"):
                log_weights = np.log(without)[None]
            better = pooled.about(self.rows_of[number]).weighted(log_weights, trials, needs, joint)
            influence = pool.influence(including - without)
            if joint:
                influence = np.repeat(influence / trials.sum(), len(trials), axis=0)
            return replace(better, influence=influence).from_source(REFIT)

        found, usable = Improvement(), np.flatnonzero(errors <= ROUGH_MCSE).tolist()
        for number, better in zip(usable, map_blocks(score, usable), strict=True):
            kept = found.values if errors[number] <= ACCEPTED_MCSE else found.rough
            kept[units[number]] = better
        return found


def sample_mixture(
    case: Case, training: np.ndarray, mixture: Mixture, rows: np.ndarray, name: str
) -> Chains:
    """Run the sampler on a mixture. The rows that it changes, and its name, set the seed."""
    model, weights = case.posterior.model, case.posterior.model.weights_of(training)
    # Divergences that made the case's own fit need care would meet this one too.
    plain = case.posterior.chains
    weighting = Weighting(weights, training, mixture, plain.retried, plain.modes)
    seed = derive_seed(case.request.seed, weights, rows, f"mixture {name}")
    if case.stand_in is None:
        return model.draw(weighting, seed)
    return case.stand_in.study.draw(case.stand_in.label, model, weighting, seed, "a shared refit")
