"""Stored draws from any sampler, with or without a function that refits them."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from bayescv.data.dataset import Dataset, HoldOut
from bayescv.data.response import Response
from bayescv.errors import InputError
from bayescv.findings import listing
from bayescv.models.bayesian.chains import Chains, Weighting
from bayescv.models.bayesian.layout import (
    FOLLOWS_OUTCOME,
    Selection,
    choose_names,
    combine,
    from_replicates,
    lay_out,
    pit_draws,
)
from bayescv.models.bayesian.model import BayesianModel, Evaluator
from bayescv.models.bayesian.posterior import Posterior
from bayescv.models.bayesian.sampling import check_draw_count
from bayescv.models.options import Bayes, Context
from bayescv.models.protocol import Fit
from bayescv.models.stored.classes import with_kind
from bayescv.models.stored.trees import (
    DRAW_DIMS,
    companion,
    follows_redrawn_data,
    ordered_like,
    posterior_arrays,
    read_observed,
    stored_problem,
)
from bayescv.models.traits import Traits
from bayescv.running.cores import map_blocks
from bayescv.stats.draws import Draws, Need

# The log-likelihood and any replicates of each variable.
Matrices = list[tuple[np.ndarray, np.ndarray | None]]

CLASSES_OR_COUNTS = (
    "Its draws do not show whether y holds classes or counts, which are scored differently. "
    "Pass response='classes' or response='numbers' to compare, or pass Bayes(model, idata)."
)


class StoredDraws(BayesianModel):
    """A DataTree with a ``log_likelihood`` group."""

    def __init__(self, options: Bayes, context: Context) -> None:
        self.tree, self.refit = options.model, options.refit
        if options.idata is not None:
            raise InputError("it is already a set of draws, so Bayes takes no idata beside it.")
        if "log_likelihood" not in self.tree.children or not self.tree["log_likelihood"].data_vars:
            raise InputError(
                "its draws have no log_likelihood group. Add one (in PyMC, with "
                "pm.compute_log_likelihood), or pass Bayes(model, idata), which can also refit."
            )
        if context.unit == "trial":
            raise InputError(
                "stored draws do not say how many trials a row has. Pass Bayes(model, idata)."
            )
        self.names = choose_names(list(self.tree["log_likelihood"].data_vars), options.var_name)
        variables = [read_observed(self.tree, name) for name in self.names]
        self.shapes = [variable.values.shape for variable in variables]
        self.response, self.selections = lay_out(variables, options, context)
        self.patterns = np.arange(len(self.response.values))
        matrices = self._matrices(self.tree)
        self._check_values(matrices)
        self.response = self._with_kind(matrices, context.response)
        self.is_censored = options.censored is not None
        # Of two classes the MSE is the same either way. Of more, another model must not decide it.
        self._is_in_doubt = (self.response.open_classes or 0) > 2
        in_doubt = CLASSES_OR_COUNTS if self._is_in_doubt else None
        self.traits = Traits(
            no_mean=FOLLOWS_OUTCOME if self.is_censored else in_doubt,
            can_refit=options.refit is not None,
            can_temper=options.fractional,
            releases_gil=False,
        )

    def posterior(self, fit: Fit, data: Dataset, hold_out: HoldOut) -> Posterior:
        """Lay out two classes as the other models do, if the draws leave that open."""
        settled = copy(self)
        settled.response = self.response.settled(None if self._is_in_doubt else data.kind.holds)
        return BayesianModel.posterior(settled, fit, data, hold_out)

    def _with_kind(self, matrices: Matrices, declared: str | None) -> Response:
        if not self.response.known or any(replicates is None for _, replicates in matrices):
            return replace(self.response, open_classes=0)
        log_lik = _side_by_side([terms for terms, _ in matrices])
        replicates = _side_by_side([values for _, values in matrices if values is not None])
        return with_kind(self.response, declared, log_lik, replicates, posterior_arrays(self.tree))

    def _matrices(self, tree: xr.DataTree) -> Matrices:
        """Give each variable's log-likelihood and replicates, with the draws first."""
        matrices = []
        for name, shape in zip(self.names, self.shapes, strict=True):
            original = self.tree["log_likelihood"][name].transpose(*DRAW_DIMS, ...)
            log_lik = ordered_like(tree["log_likelihood"].data_vars[name], original)
            if log_lik.shape[2:] != original.shape[2:]:
                raise InputError(
                    f"refit returned a log-likelihood of shape {log_lik.shape[2:]}, not "
                    f"{original.shape[2:]}. It must cover every row, held-out ones included."
                )
            n_draws = log_lik.shape[0] * log_lik.shape[1]
            predictive = companion(tree, "posterior_predictive", name, original)
            replicates = None
            if (
                predictive is not None
                and predictive.shape[:2] == log_lik.shape[:2]
                and predictive.size == n_draws * np.prod(shape)
                and not follows_redrawn_data(tree, predictive, self.names)
            ):
                replicates = predictive.values.reshape(n_draws, *shape)
            terms = log_lik.values.reshape(n_draws, *log_lik.shape[2:] or (1,))
            matrices.append((terms, replicates))
        return matrices

    def _check_values(self, matrices: Matrices) -> None:
        for (log_lik, _), selection in zip(matrices, self.selections, strict=True):
            check_draw_count(len(log_lik))
            if np.max(list(map_blocks(np.max, np.array_split(log_lik, 8)))) < np.inf:
                continue
            highest = log_lik.max(axis=0)[selection.index].reshape(len(selection.index[0]), -1)
            broken = np.flatnonzero(~(highest < np.inf).all(axis=1)) + selection.start
            if len(broken):
                raise InputError(
                    f"its log-likelihood is NaN or +inf in rows "
                    f"{listing(self.response.name_rows(broken))}. Look for missing predictors "
                    "or invalid parameters there."
                )

    def stored_chains(self, training: np.ndarray) -> Chains | None:
        """Give the stored draws, which answer to a weight of 1 on every row."""
        return self._as_chains(self.tree, 0, n_runs=0) if (training == 1).all() else None

    def sample(self, weighting: Weighting, seed: int) -> Chains:
        """Call the user's refit function."""
        assert self.refit is not None
        tree = self.refit(weighting.weights.copy(), seed)
        self._check_values(self._matrices(tree))
        return self._as_chains(tree, seed, n_runs=1)

    def _as_chains(self, tree: xr.DataTree, seed: int, n_runs: int) -> Chains:
        sizes = tree["log_likelihood"].sizes
        return Chains(tree, sizes["chain"] * sizes["draw"], seed, stored_problem(tree), n_runs)

    def evaluator(self, chains: Chains) -> Evaluator:
        """Read blocks of rows from the stored arrays."""
        matrices = self._matrices(chains.draws)
        thinned = pit_draws(len(self.patterns), chains.n_draws)
        classes = self.response.first_class + np.arange(self.response.n_classes)[:, None]

        def evaluate(rows: np.ndarray, needs: Need) -> Draws:
            if self.is_censored:
                needs = Need.DENSITY
            if self._is_in_doubt:
                needs &= ~Need.MEAN

            def read(number: int, own_rows: np.ndarray) -> Draws:
                log_lik, replicates = matrices[number]
                selection = self.selections[number]
                terms = _block(log_lik, selection, own_rows)
                draws = Draws(terms[:, 0] if terms.shape[1] == 1 else terms.sum(axis=1))
                if replicates is None or not needs & ~Need.DENSITY:
                    return draws
                y = self.response.values[own_rows + selection.start]
                block = _block(replicates, selection, own_rows)
                if self.response.n_classes:
                    return replace(draws, mean=(block == classes).astype(float), simulated=True)
                return from_replicates(draws, block, y if y.ndim == 1 else y[:, 0], needs, thinned)

            return combine(self.selections, rows, read)

        return evaluate

    def count_parameters(self, chains: Chains) -> int | None:
        """Count the posterior's entries."""
        if "posterior" not in chains.draws.children:
            return None
        sizes = [
            values.size // chains.n_draws for values in chains.draws["posterior"].data_vars.values()
        ]
        # A variable with an entry for each row may be a parameter or only a fitted mean.
        return None if self.response.n_rows in sizes else sum(sizes)

    def to_tree(self, chains: Chains) -> Any:
        """Give the DataTree back."""
        return chains.draws


def _side_by_side(matrices: list[np.ndarray]) -> np.ndarray:
    """Join the rows of (draws, ...) arrays. One array alone is not copied."""
    flat = [matrix.reshape(len(matrix), -1) for matrix in matrices]
    return flat[0] if len(flat) == 1 else np.hstack(flat)


def _block(matrix: np.ndarray, selection: Selection, rows: np.ndarray) -> np.ndarray:
    """Copy rows out of a (draws, ...) array as (rows, outputs, draws)."""
    index: Sequence[Any] = [axis[rows] for axis in selection.index]
    if len(index) == 1 and (np.diff(index[0]) == 1).all():
        index = [slice(index[0][0], index[0][-1] + 1)]
    # Gathering first, then transposing in cache, is faster than one strided copy.
    block = np.ascontiguousarray(matrix[:, *index]).reshape(len(matrix), len(rows), -1)
    return np.ascontiguousarray(np.moveaxis(block, 0, -1), dtype=float)
