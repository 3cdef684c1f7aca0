"""An unmodified PyMC model as a Bayesian model."""

import warnings
from collections.abc import Callable, Hashable
from copy import copy
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
import pytensor.tensor as pt
import xarray as xr
from pymc.distributions.continuous import FlatRV, HalfFlatRV
from pytensor.graph.traversal import ancestors
from scipy import sparse

from bayescv.data.dataset import Dataset
from bayescv.errors import InputError
from bayescv.models.bayesian.chains import Chains, Weighting
from bayescv.models.bayesian.dependent import Conditional, Conditioner
from bayescv.models.bayesian.exploring.landscape import Landscape, all_terms
from bayescv.models.bayesian.exploring.modes import survey
from bayescv.models.bayesian.exploring.multimodal import run_over_modes, with_missed_modes
from bayescv.models.bayesian.layout import combine, lay_out
from bayescv.models.bayesian.model import BayesianModel, PriorShift, PriorTerms
from bayescv.models.bayesian.posterior import Evaluator
from bayescv.models.bayesian.sampling import (
    allows_shortcuts,
    check_draw_count,
    diagnosed_run,
    given_initvals,
    jittered,
    sampler_settings,
)
from bayescv.models.means import Means, Setting
from bayescv.models.options import Bayes, Context
from bayescv.models.protocol import Fit
from bayescv.models.pymc import datatrees, idata_checks, refusals
from bayescv.models.pymc.concavity import is_curved, is_log_concave
from bayescv.models.pymc.density_checks import check_scoring, check_start
from bayescv.models.pymc.graphs.batching import OverDraws, stabilised
from bayescv.models.pymc.graphs.constants import lifted
from bayescv.models.pymc.graphs.freezing import Freezer, initial_values
from bayescv.models.pymc.graphs.interpreter import PYTENSOR_LOCK, Program
from bayescv.models.pymc.interventions import Source, check_has_mean
from bayescv.models.pymc.likelihoods import reading
from bayescv.models.pymc.likelihoods.likelihood import Likelihood
from bayescv.models.pymc.likelihoods.potentials import (
    PotentialLikelihood,
    UnscoredData,
    kept_as_priors,
    likeliest_likelihood,
)
from bayescv.models.pymc.likelihoods.row_terms import DependentPart
from bayescv.models.pymc.likelihoods.sums import UnclearRows
from bayescv.models.pymc.samplers.bart import TreeSampler, find_forests
from bayescv.models.pymc.samplers.mixture import FitData
from bayescv.models.pymc.samplers.nuts import Density
from bayescv.models.pymc.samplers.step_methods import CompoundSampler, needs_steps
from bayescv.models.pymc.scaled_priors import ScaledPriors
from bayescv.models.pymc.suggestions import with_calls_that_work
from bayescv.models.stored.trees import count_divergences, refuse_approximation
from bayescv.models.traits import Traits
from bayescv.running.caching.fingerprint import fingerprint
from bayescv.running.declining import declining
from bayescv.running.runner import Setup
from bayescv.stats.draws import Draws, Need
from bayescv.stats.mcmc.convergence import sampling_problem
from bayescv.stats.patterns import N_HEAD_ROWS, response_lag, row_patterns, sole_users_of_columns

_PROGRAMS = ("prior_program", "_terms_program")


class PyMCModel(BayesianModel):
    """Reads the user's model once, and works on private copies of its graphs from then on."""

    # Deterministics that an exported fit leaves out.
    not_exported: tuple[str, ...] = ()

    def __init__(self, options: Bayes, context: Context) -> None:
        with PYTENSOR_LOCK, warnings.catch_warnings(action="ignore"):
            try:
                self._read(options.model, options, context)
            except UnclearRows as error:
                count_rows = partial(copy(self)._count_rows, context=context)
                raise InputError(with_calls_that_work(error, options, count_rows)) from None
        self.source: Source | None = Source(options.model)

    def _count_rows(self, options: Bayes, context: Context) -> int:
        self._read(options.model, options, context)
        return len(self.patterns)

    def _read(self, model: Any, options: Bayes, context: Context) -> None:
        scored = reading.scored_variables(model, options, context)
        refusals.check_structure(model, scored)
        others = [v for v in (*model.basic_RVs, *model.potentials) if v not in scored]
        logps = dict(
            zip([*scored, *others], model.logp([*scored, *others], sum=False), strict=True)
        )
        start = initial_values(
            model,
            given_initvals(context.sampler, options.sampler, [rv.name for rv in model.free_RVs]),
        )
        idle = reading.idle_variables(model, logps, options.idata)
        others = [variable for variable in others if variable not in idle]
        refusals.check_continuous([rv for rv in model.free_RVs if rv not in idle])
        fixed = {value: start.pop(value) for value in map(model.rvs_to_values.get, idle)}
        if not start:
            raise InputError("it has no free parameters to fit. Give at least one a prior.")
        freezer = Freezer(start, fixed, model.check_bounds)
        self.start, self.continuous = freezer.start, freezer.continuous
        self.entries = {model.values_to_rvs[v].name: at for v, at in freezer.entries.items()}

        self.variables = datatrees.Variables(model, freezer)
        if not scored:
            names = likeliest_likelihood(model, logps, freezer, self.variables)
            raise UnscoredData(dict.fromkeys(names, "reads the data and no variable is observed"))
        likelihoods = [
            reading.read_likelihood(
                model, variable, logps[variable], freezer, context.unit, options
            )
            for variable in scored
        ]
        self.terms = {v.name: one.observed for v, one in zip(scored, likelihoods, strict=True)}
        self._lay_out(likelihoods, freezer, options, context)
        rest = dict(zip(others, freezer.freeze([logps[v] for v in others]), strict=True))
        self.priors = self._scaled_priors()
        self.patterns = self._patterns()
        findings = kept_as_priors(model, rest, options, likelihoods, self.variables)
        findings += [finding for one in likelihoods for finding in one.findings]

        arrays = [array for part in self.parts for array in (*part.fit_leaves, part.weights)]
        arrays += self.priors.arrays
        likelihood = pt.add(0.0, *(part.weighted_log_lik for part in self.parts))
        replaced = [rest.pop(model[name]).sum() for name in self.priors.names]
        self.fixed_terms = list(rest.values())
        kept = [terms.sum() for terms in self.fixed_terms]
        self.log_prior = pt.add(0.0, *self.priors.log_densities, *kept)
        weights = [part.weights for part in self.parts]
        logp = likelihood + self.log_prior
        logp, self.numbers = lifted(logp) if context.is_rebuilt else (logp, {})
        self.density = Density(freezer.theta, [*arrays, *self.numbers], logp, weights)
        self.parameters = [v for one in likelihoods for v in one.parameters if context.is_rebuilt]
        check_start(self)
        # PyMC's step methods add the priors as they were built.
        potential = likelihood + sum(self.priors.log_densities) - sum(replaced)
        self._choose_engine(model, freezer, potential)
        is_concave = all(is_log_concave(model, v) and not is_curved(model, v) for v in scored)
        self.seeks_modes = (
            self.engine is self.density and self.parts[0].is_additive and not is_concave
        )

        self.idata, self.stored, inherited = options.idata, None, {}
        if options.idata is not None:
            draws = datatrees.read_posterior(options.idata)
            refuse_approximation(options.idata)
            draws = self._in_graph_terms(draws)
            theta = datatrees.to_theta(model, freezer, self.variables, draws)
            self.stored = self._adopt(theta, same_density=not idle)
            inherited = datatrees.inherited_settings(options.idata)
        sampler = sampler_settings(inherited, context.sampler, options.sampler)
        self.traits = replace(
            self._traits(model, likelihoods),
            sampler=sampler,
            can_move=self.landscape is not None and allows_shortcuts(sampler),
            findings=tuple(findings),
        )

    def _traits(self, model: Any, likelihoods: list[Likelihood]) -> Traits:
        """Say what the likelihoods, the priors and the sampler allow."""
        lags = [response_lag(self._predictors(N_HEAD_ROWS), self.parts[0].y[:, 0])]
        lags += [one.lag for one in likelihoods]
        uses_nuts = self.engine is self.density
        # Without some unit, an improper prior may leave no posterior, which only its own fit shows.
        is_proper = not any(isinstance(rv.owner.op, FlatRV | HalfFlatRV) for rv in model.free_RVs)
        # A single scale with a heavy-tailed prior is informed by many rows, and does no harm.
        vectors = [rv for rv in model.free_RVs if np.size(self.entries.get(rv.name, 0)) > 1]
        return Traits(
            no_mean=next((one.no_mean for one in likelihoods if one.no_mean), None),
            lag=min((lag for lag in lags if lag is not None), default=None),
            n_initial=likelihoods[0].n_initial,
            # The prior of BART's trees follows the training responses.
            can_bridge=not self.forests,
            can_mix=uses_nuts and is_proper and self.parts[0].is_additive,
            releases_gil=uses_nuts,
            has_power_tails=any(one.has_power_tails for one in likelihoods),
            has_heavy_priors=not all(is_log_concave(model, rv) for rv in vectors),
        )

    def _lay_out(
        self, likelihoods: list[Likelihood], freezer: Freezer, options: Bayes, context: Context
    ) -> None:
        """Make one list of observations."""
        self.response, selections = lay_out([one.observed for one in likelihoods], options, context)
        self.parts = [
            reading.part_of(likelihood, selection, freezer, self.response.n_classes > 0)
            for likelihood, selection in zip(likelihoods, selections, strict=True)
        ]
        self.withheld = Need.MEAN if any(one.no_mean for one in likelihoods) else Need(0)
        if any(isinstance(one, PotentialLikelihood) for one in likelihoods):
            # A potential may alter the other variables' distributions, or hold their censored rows.
            self.withheld = ~Need.DENSITY
        if len(self.parts) > 1 and any(isinstance(part, DependentPart) for part in self.parts):
            raise InputError(
                "a variable whose rows depend on each other must be scored alone. Name just "
                "that one in var_name, and the others stay in every fit."
            )

    def _choose_engine(self, model: Any, freezer: Freezer, potential: Any) -> None:
        density, self.forests = self.density, find_forests(model, freezer)
        self.engine: Density | CompoundSampler | TreeSampler = density
        self.judged: np.ndarray | slice = slice(None)
        if self.forests:
            positions = self.response.positions
            self.engine = TreeSampler(self.forests, density, freezer, positions, self._log_lik_at)
            # Single rows' sums of trees always mix slowly.
            self.judged = self.engine.others
        elif not freezer.continuous.all() or needs_steps(model, density):
            shapes = {variable.name: at.shape for variable, at in freezer.entries.items()}
            names, arrays = list(self.terms), density.arrays
            self.engine = CompoundSampler(model, names, shapes, freezer.theta, arrays, potential)

    def _log_lik_at(self, theta: np.ndarray) -> np.ndarray:
        terms = np.zeros(len(self.response.values))
        for part in self.parts:
            terms[part.selection.span] += part.log_lik_at(theta)
        return terms

    def _scaled_priors(self) -> ScaledPriors:
        """Give the priors that follow the training rows."""
        return ScaledPriors(self.variables.theta, {}, np.empty((0, 0)))

    def _patterns(self) -> np.ndarray:
        codes = np.full((len(self.response.values), len(self.parts)), -1)
        for number, part in enumerate(self.parts):
            codes[part.selection.span, number] = part.patterns
        arrays = [codes]
        if self.fit_weights is not None:
            arrays.append(self.fit_weights)
        if (rows := self.priors.rows) is not None:
            # A row's last trial takes the row out of the priors' scales as well.
            arrays.append(np.bincount(rows, self._all_rows)[rows] == 1)
        return row_patterns(arrays, len(codes))

    def _predictors(self, n_rows: int) -> np.ndarray:
        """Give the data that the first variable's first rows read, side by side."""
        part = self.parts[0]
        size = min(n_rows, part.size)
        columns = [data[:size].reshape(size, -1) for data in part.predictors]
        return np.hstack([np.empty((size, 0)), *columns])

    def features(self, data: Dataset) -> np.ndarray:
        """Give the data that its rows read, unless it stacks several variables."""
        columns = self._predictors(len(self.patterns))
        return columns if len(columns) == len(self.patterns) else super().features(data)

    @property
    def _all_rows(self) -> np.ndarray:
        trials = self.response.trials
        return np.ones(len(self.response.values)) if trials is None else trials.astype(float)

    def _fit_data(self, training: np.ndarray, weights: np.ndarray) -> FitData:
        data = [array for part in self.parts for array in part.fit_data(weights)]
        return FitData(
            [*data, *self.priors.fit_data(training), *self.numbers.values()],
            lambda rows: sparse.hstack([part.places(weights, rows) for part in self.parts]),
        )

    def parameters_at(self, theta: np.ndarray) -> list[np.ndarray]:
        """Give those inputs of a rebuilt model's distributions that the parameters move."""
        source = self.density.theta
        moving = [v for v in self.parameters if source in ancestors([v])]
        return Program([source], moving)(theta)

    def recentred(self, draws: np.ndarray, sign: int) -> np.ndarray:
        """Move flat draws' intercepts to where the graph has them (+1), or back to x = 0 (-1)."""
        return draws

    def _in_graph_terms(self, draws: xr.Dataset) -> xr.Dataset:
        """Express stored draws in the variables of the PyMC graph."""
        return draws

    def _adopt(self, theta: np.ndarray, same_density: bool) -> Chains:
        n_draws = theta.shape[0] * theta.shape[1]
        check_draw_count(n_draws)
        (logp,) = stabilised([self.density.logp])
        inputs = [self.density.theta, *self.density.arrays]
        data = self._fit_data(self._all_rows, self.weights_of(self._all_rows)).arrays
        idata_checks.check_data(self.idata, self.variables.observed)
        # Trees have no density to check their draws against.
        if not self.forests:
            density = idata_checks.log_posterior(inputs, logp, data)
            idata_checks.check_posterior(self.idata, theta, density, self.continuous, same_density)
        problem = sampling_problem(theta[..., self.judged], count_divergences(self.idata))
        return Chains(theta, n_draws, 0, problem, n_runs=0)

    @property
    def compilation(self) -> Setup | None:
        """The compilation of the density, until this process has it."""
        if self.engine is not self.density or self.density.is_compiled:
            return None
        return Setup(self.density.digest, self.density.compile)

    def stored_chains(self, training: np.ndarray) -> Chains | None:
        """Give the user's draws, which answer to all the rows."""
        if self.stored is None or not np.array_equal(training, self._all_rows):
            return None
        if self.seeks_modes and self.stored.survey is None:
            with declining():
                weights, draws = self.weights_of(training), self.stored.draws
                found = survey(self._landscape(training), weights, draws, self.stored.seed)
                self.stored = with_missed_modes(replace(self.stored, survey=found))
        return self.stored

    @property
    def landscape(self) -> Callable[[np.ndarray], Landscape] | None:
        """Gives the compiled density, if NUTS samples the model."""
        return self._landscape if self.engine is self.density else None

    def _landscape(self, training: np.ndarray) -> Landscape:
        def terms(points: np.ndarray) -> np.ndarray:
            return all_terms(self.evaluator(Chains(points[None], len(points), 0)), len(training))

        surface = partial(self.density.surface, partial(self._fit_data, training))
        return Landscape(surface, terms, self.start, self.seeks_modes)

    def sample(self, weighting: Weighting, seed: int) -> Chains:
        """Sample with each distinct kept row's log-likelihood multiplied by its weight."""
        sampler = self.traits.sampler
        assert sampler is not None
        data_of = partial(self._fit_data, weighting.training)
        sample_from = partial(self.engine.sample, data_of, weighting)
        if self.seeks_modes:
            landscape = self._landscape(weighting.training)
            chains = run_over_modes(sample_from, landscape, sampler, weighting, seed)
        else:
            sample = partial(sample_from, self.start)
            chains = diagnosed_run(sample, sampler, weighting, seed, self.judged)
        check_scoring(self, chains, weighting)
        return chains

    @cached_property
    def prior_program(self) -> Program:
        """The log prior, from the parameters and the priors' scales."""
        with PYTENSOR_LOCK:
            return Program([self.density.theta, *self.priors.arrays], stabilised([self.log_prior]))

    @cached_property
    def _terms_program(self) -> OverDraws:
        with PYTENSOR_LOCK:
            scales = map(pt.constant, self.priors.fit_data(self._all_rows))
            scaled = [f.log_density(w) for f, w in zip(self.priors.factors, scales, strict=True)]
            return OverDraws([self.density.theta], stabilised([*self.fixed_terms, *scaled]))

    @property
    def prior_terms(self) -> PriorTerms | None:
        """Shows the prior, if NUTS samples the model and its rows are independent."""
        is_plain = self.engine is self.density and self.conditioner is None
        return self.terms_of_priors if is_plain else None

    def terms_of_priors(self, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the terms of the priors, the potentials and any variable that is not scored."""
        terms = [values.reshape(len(draws), -1) for values in self._terms_program(draws)]
        none, n_fixed = np.empty((len(draws), 0)), len(self.fixed_terms)
        return np.hstack([none, *terms[:n_fixed]]).T, np.hstack([none, *terms[n_fixed:]]).T

    def prior_shift(self, chains: Chains, training: np.ndarray) -> PriorShift | None:
        """Say how the priors that are scaled on the data would change with the training set."""
        return self.priors.shift(chains.draws.reshape(chains.n_draws, -1), training)

    def evaluator(self, chains: Chains) -> Evaluator:
        """Evaluate blocks of rows at the fit's draws."""
        evaluators = [part.evaluator(chains, len(self.patterns)) for part in self.parts]
        selections = [part.selection for part in self.parts]

        def evaluate(rows: np.ndarray, needs: Need) -> Draws:
            needs &= ~self.withheld
            return combine(selections, rows, lambda number, own: evaluators[number](own, needs))

        return evaluate

    @property
    def conditioner(self) -> Callable[[Chains], Conditioner] | None:
        """Predicts rows from others, if they depend on each other."""
        part = self.parts[0]
        return partial(self._conditioner, part) if isinstance(part, DependentPart) else None

    def _conditioner(self, part: DependentPart, chains: Chains) -> Conditioner:
        condition = part.conditioner(chains)

        def allowed(evaluate: Evaluator) -> Evaluator:
            return lambda rows, needs: evaluate(rows, needs & ~self.withheld)

        return lambda hold_outs: [
            Conditional(one.log_lik, allowed(one.evaluate), allowed(one.forecast))
            for one in condition(hold_outs)
        ]

    def has_own_parameter(self, units: np.ndarray) -> np.ndarray:
        """Mark the observations of units that alone read some parameter."""
        marked = np.zeros(len(units), dtype=bool)
        for part in self.parts:
            marked[part.selection.span] |= part.has_own_parameter(units[part.selection.span])
        if len(np.unique(units[marked])) <= len(self.start):
            return marked
        # They cannot all have one. An opaque step, such as an ODE solver, hid who reads what.
        base, marked = jittered(self.start, 0), np.zeros(len(units), dtype=bool)
        before = self._log_lik_at(base)
        for step in np.eye(len(base)):
            readers = np.unique(units[(self._log_lik_at(base + step) != before) & (units >= 0)])
            marked |= np.isin(units, readers) & (len(readers) == 1)
        return marked

    def unseen_levels(self, data: Dataset, units: np.ndarray) -> np.ndarray:
        """Go by the design matrices, since an indexed effect may be meant to have new levels."""
        marked = np.zeros(len(units), dtype=bool)
        for part in self.parts:
            for design in part.graph.designs:
                span = part.selection.span
                marked[span] |= sole_users_of_columns(design, units[span])
        return marked

    def column(self, name: Hashable, data: Dataset) -> pd.Series | None:
        """Look in the model's own data."""
        columns = {} if self.source is None else self.source.columns(self.response.n_rows)
        if name not in columns:
            return None
        return columns[name].iloc[self.response.positions].reset_index(drop=True).rename(name)

    def check_column(self, name: Hashable, data: Dataset) -> None:
        """Ask the user's model."""
        self._kept_source().check_column(name, self)

    def _kept_source(self) -> Source:
        if self.source is None:
            raise InputError("a pickled result has lost its data. Run compare again.")
        return self.source

    def evaluator_at(self, chains: Chains, X: Any) -> tuple[Evaluator, np.ndarray]:
        """Ask the user's model."""
        draws = chains.draws.reshape(chains.n_draws, -1)
        return self._kept_source().evaluator_at(self, draws, chains.seed, X)

    def means(self, fit: Fit, data: Dataset, setting: Setting | None) -> Means:
        """Ask the user's model."""
        assert self.source is not None
        check_has_mean(self)
        return self.source.means(self, fit.state.draws.reshape(fit.state.n_draws, -1), setting)

    def _is_stored(self, chains: Chains) -> bool:
        return self.stored is not None and np.array_equal(chains.draws, self.stored.draws)

    def to_tree(self, chains: Chains) -> xr.DataTree:
        """Give the user's own draws back, or label the new ones."""
        if self._is_stored(chains):
            return self.idata
        log_lik = {}
        for part, (name, observed) in zip(self.parts, self.terms.items(), strict=True):
            whole = part.size == np.prod(observed.terms_shape) and observed.trials is None
            is_plain = name in self.variables.observed and self.conditioner is None
            if whole and is_plain and part.size * chains.n_draws <= datatrees.MAX_EXPORTED:
                evaluate = part.evaluator(chains, part.size)
                terms = evaluate(np.arange(part.size), Need.DENSITY).log_lik
                shape = observed.terms_shape if self.variables.observed[name].ndim else ()
                log_lik[name] = terms.T.reshape(*chains.draws.shape[:2], *shape)
        return self.variables.tree(
            {
                "posterior": self.variables.draws(chains, self.not_exported),
                "sample_stats": chains.stats,
                "log_likelihood": log_lik,
                "observed_data": self.variables.observed,
            }
        )

    @property
    def fingerprint(self) -> str:
        """Everything that the model's fits and scores depend on."""
        parts = [part.describe() for part in self.parts]
        inputs = (self.start, self.traits.sampler, self.response, self.stored and self.stored.draws)
        scales = (self.priors.columns, self.priors.fit_data(self._all_rows), self.fit_weights)
        return fingerprint(
            [self.density.digest, parts, inputs, scales, self.forests, [*self.numbers.values()]]
        )

    @cached_property
    def _pickled(self) -> bytes:
        with PYTENSOR_LOCK:
            state = {name: value for name, value in vars(self).items() if name not in _PROGRAMS}
            return cloudpickle.dumps(state | {"idata": None, "stored": None, "source": None})

    def __reduce__(self) -> tuple:
        # Graphs travel only through cloudpickle, and a worker should rebuild them only once.
        return _restore, (type(self), self._pickled)


@lru_cache(maxsize=16)
def _restore(kind: type, pickled: bytes) -> PyMCModel:
    model: PyMCModel = object.__new__(kind)
    vars(model).update(cloudpickle.loads(pickled))
    return model
