"""One multivariate normal or Student t over all rows, such as a marginal GP."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.multivariate import MvStudentTRV
from pytensor.tensor.random.basic import MvNormalRV
from scipy import stats

from bayescv.data.dataset import HoldOut
from bayescv.models.bayesian.chains import Chains
from bayescv.models.bayesian.dependent import Conditional, Conditioner
from bayescv.models.bayesian.layout import FOLLOWS_OUTCOME, Observed, Selection, from_replicates
from bayescv.models.bayesian.posterior import Evaluator
from bayescv.models.pymc.graphs.batching import OverDraws
from bayescv.models.pymc.graphs.digests import graph_digest
from bayescv.models.pymc.graphs.freezing import Freezer
from bayescv.models.pymc.graphs.rows import select_rows
from bayescv.models.pymc.likelihoods.composition import Composition, innermost
from bayescv.models.pymc.likelihoods.likelihood import Likelihood, labels_of, nearest_lag
from bayescv.models.pymc.likelihoods.row_terms import DependentPart
from bayescv.running.cores import map_blocks
from bayescv.stats.distributions import conditionals
from bayescv.stats.draws import Draws, Need

# Entries of the scale matrices that are worked on at once.
BATCH_ELEMENTS = 2**20


def is_joint(given: Any, y: np.ndarray) -> bool:
    """Tell whether a variable is one normal or Student t vector."""
    is_vector = isinstance(innermost(given).owner.op, MvNormalRV | MvStudentTRV)
    return is_vector and y.ndim == 1 and len(y) > 1


class JointLikelihood(Likelihood):
    """Its outputs are the ``centre``, the ``scale`` matrix and ``nu``, infinite for a normal."""

    def __init__(self, model: Any, name: str, given: Any, y: np.ndarray, freezer: Freezer) -> None:
        node = innermost(given).owner
        *nu, centre, scale = node.op.dist_params(node)
        self.has_power_tails = bool(nu)
        graphs = [pt.broadcast_to(centre, y.shape), scale, nu[0] if nu else pt.constant(np.inf)]
        self.outputs = dict(zip(("centre", "scale", "nu"), freezer.freeze(graphs), strict=True))
        offsets = Composition(given, y, freezer).offsets_read()
        self.lag, self.no_mean = nearest_lag(offsets), FOLLOWS_OUTCOME if 0 in offsets else None
        is_mass = np.zeros(len(y), dtype=bool)
        labels = labels_of(model, name)
        self.observed = Observed(name, y.astype(float), y.shape, labels, is_mass=is_mass)


class JointPart(DependentPart):
    """A fit has the marginal density of its rows, and a hold-out the conditional one.

    The terms of a fit are those of each row given the rows before it, in order of falling weight.
    So a weight under 1 tempers the density of some rows given all the others.
    """

    is_additive = False

    def __init__(self, likelihood: Likelihood, selection: Selection, freezer: Freezer) -> None:
        self.selection, self.theta = selection, freezer.theta
        self.y, self.size = likelihood.observed.values[:, None], len(selection.index[0])
        self.parameters, self.patterns = list(likelihood.outputs.values()), np.arange(self.size)
        self.graph = select_rows(freezer, {"centre": self.parameters[0]}, selection.index)
        self.predictors = list(self.graph.leaves.values())

        rows, self.weights = pt.lvector("rows"), pt.dvector("weights")
        centre, scale, nu = self.parameters
        factor = pt.linalg.cholesky(scale[rows][:, rows])
        residuals = (self.y[:, 0] - centre)[rows]
        squares = pt.linalg.solve_triangular(factor, residuals, lower=True, b_ndim=1) ** 2
        terms = -(squares + np.log(2 * np.pi)) / 2
        if likelihood.has_power_tails:
            df, after = nu + pt.arange(rows.shape[0]), nu + pt.cumsum(squares)
            terms = pt.gammaln((df + 1) / 2) - pt.gammaln(df / 2) - np.log(np.pi) / 2
            terms += (df * pt.log(after - squares) - (df + 1) * pt.log(after)) / 2
        self.fit_leaves = [rows]
        self.weighted_log_lik = (self.weights * (terms - pt.log(pt.diagonal(factor)))).sum()

    def describe(self) -> list[Any]:
        """List everything that the part's numbers depend on."""
        return [graph_digest([self.theta], self.parameters), self.y]

    def fit_data(self, weights: np.ndarray) -> list[np.ndarray]:
        """Give the rows that have weight, and their weights."""
        rows = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
        return [rows, weights[rows]]

    def weighted_terms(self, draws: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Score the rows of a fit at a few draws, each times its weight in that fit."""
        rows, weights = self.fit_data(weights)
        return weights[:, None] * self._terms(draws, rows)

    def log_lik_at(self, theta: np.ndarray) -> np.ndarray:
        """Give each row's term at one point."""
        try:
            return self._terms(theta[None], np.arange(self.size))[:, 0]
        except np.linalg.LinAlgError:
            return np.full(self.size, np.nan)

    def _terms(self, draws: np.ndarray, rows: np.ndarray) -> np.ndarray:
        each = [np.arange(len(rows))[:, None]]
        return conditionals.given_the_earlier(*self._among(draws, rows), each)[0].log_density.T

    @cached_property
    def _program(self) -> OverDraws:
        return OverDraws([self.theta], self.parameters)

    def _among(self, draws: np.ndarray, rows: np.ndarray) -> tuple[Any, Any, Any]:
        """Give the scale matrices, the residuals and nu of some rows."""
        centre, scale, nu = self._program(draws)
        return scale[:, rows[:, None], rows], (self.y[:, 0] - centre)[:, rows], nu

    def evaluator(self, chains: Chains, n_observations: int) -> Evaluator:
        """Evaluate each row alone, with no other one known."""

        def evaluate(rows: np.ndarray, needs: Need) -> Draws:
            return self._condition(chains, [HoldOut(rows, rows[:0])])[0].evaluate(rows, needs)

        return evaluate

    def conditioner(self, chains: Chains) -> Conditioner:
        """Give the function that conditions at a fit's draws."""
        return partial(self._condition, chains)

    def _condition(self, chains: Chains, hold_outs: Sequence[HoldOut]) -> list[Conditional]:
        """Factorise once for each draw, if the hold-outs follow each other or fill one set."""
        orders = [np.r_[hold_out.train, hold_out.test] for hold_out in hold_outs]
        rows = max(orders, key=len)
        if all(np.array_equal(order, rows[: len(order)]) for order in orders):
            predict = conditionals.given_the_earlier
        elif all(np.array_equal(np.sort(order), np.sort(rows)) for order in orders):
            predict = conditionals.given_the_others
        else:
            return [self._condition(chains, [hold_out])[0] for hold_out in hold_outs]

        place, sizes = np.empty(self.size, dtype=int), np.array([len(h.test) for h in hold_outs])
        place[rows] = np.arange(len(rows))
        alike = [np.flatnonzero(sizes == size).tolist() for size in np.unique(sizes)]
        blocks = [place[np.array([hold_outs[number].test for number in some])] for some in alike]
        draws = chains.draws.reshape(chains.n_draws, -1)
        step = max(1, BATCH_ELEMENTS // self.size**2)
        batches = [draws[start : start + step] for start in range(0, len(draws), step)]
        found = map_blocks(lambda batch: predict(*self._among(batch, rows), blocks), batches)

        conditioned = {}
        for some, parts in zip(alike, zip(*found, strict=True), strict=True):
            fields = zip(*(vars(part).values() for part in parts), strict=True)
            errors, scales, df, log_density = (np.concatenate(field) for field in fields)
            for at, number in enumerate(some):
                test = hold_outs[number].test
                centres = self.y[test] - errors[:, at].T
                each = ConditionalRows(
                    test, self.y[test], centres, scales[:, at].T, df[:, at], chains.seed
                )
                conditioned[number] = Conditional(log_density[:, at].copy, each, each)
        return [conditioned[number] for number in range(len(hold_outs))]


@dataclass(frozen=True)
class ConditionalRows:
    """Evaluates the rows of one hold-out, each by its own conditional distribution."""

    rows: np.ndarray
    y: np.ndarray
    centres: np.ndarray
    scales: np.ndarray
    df: np.ndarray
    seed: int

    def __call__(self, rows: np.ndarray, needs: Need) -> Draws:
        """Evaluate some of the rows."""
        at = (rows[:, None] == self.rows).argmax(axis=1)
        y, centres, scales = self.y[at], self.centres[at], self.scales[at]
        is_normal = np.isinf(self.df).all()
        family, shape = (stats.norm, ()) if is_normal else (stats.t, (self.df,))
        draws = Draws(
            family.logpdf(y, *shape, centres, scales),
            mean=np.where(self.df > 1, centres, np.nan)[:, None] if Need.MEAN in needs else None,
            sigma=scales[:, None] if is_normal else None,
        )
        if Need.PIT in needs:
            cdf = family.cdf(y, *shape, centres, scales)
            draws = replace(draws, cdf=cdf, cdf_below=cdf)
        if needs & (Need.REPLICATES | Need.INTERVALS):
            rng = np.random.default_rng([self.seed, rows[0]])
            replicates = family.rvs(*shape, centres, scales, size=centres.shape, random_state=rng)
            simulated = needs & ~(Need.MEAN | Need.PIT)
            draws = from_replicates(draws, replicates[:, None], y, simulated, slice(None))
        return draws
