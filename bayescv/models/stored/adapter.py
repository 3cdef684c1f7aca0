"""Stored draws from any sampler, with or without a function that refits them."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import xarray as xr

from bayescv.errors import InputError
from bayescv.findings import listing
from bayescv.models.bayesian.layout import (
    Selection,
    choose_names,
    combine,
    from_replicates,
    lay_out,
)
from bayescv.models.bayesian.model import BayesianModel, Chains, Evaluator
from bayescv.models.bayesian.sampling import check_draw_count
from bayescv.models.options import Bayes, Context
from bayescv.models.stored.trees import (
    DRAW_DIMS,
    companion,
    follows_redrawn_data,
    ordered_like,
    read_observed,
    stored_problem,
)
from bayescv.running.cores import map_blocks
from bayescv.stats.draws import Draws, Need


class StoredDraws(BayesianModel):
    """A DataTree with a ``log_likelihood`` group."""

    releases_gil = False

    def __init__(self, options: Bayes, context: Context) -> None:
        self.tree, self.refit = options.model, options.refit
        self.can_refit, self.can_temper = options.refit is not None, options.fractional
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
        self._check_values(self.tree)

    def _matrices(self, tree: xr.DataTree) -> list[tuple[np.ndarray, np.ndarray | None]]:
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
            usable = predictive is not None and predictive.shape[:2] == log_lik.shape[:2]
            usable = usable and not follows_redrawn_data(tree, predictive, self.names)
            matrices.append(
                (
                    log_lik.values.reshape(n_draws, *log_lik.shape[2:] or (1,)),
                    predictive.values.reshape(n_draws, *shape)
                    if predictive is not None
                    and usable
                    and predictive.size == n_draws * np.prod(shape)
                    else None,
                )
            )
        return matrices

    def _check_values(self, tree: xr.DataTree) -> None:
        for (log_lik, _), selection in zip(self._matrices(tree), self.selections, strict=True):
            check_draw_count(len(log_lik))
            maxima = map_blocks(partial(np.max, axis=0), np.array_split(log_lik, 8))
            highest = reduce(np.maximum, maxima)[selection.index].reshape(
                len(selection.index[0]), -1
            )
            broken = np.flatnonzero(~(highest < np.inf).all(axis=1)) + selection.start
            if len(broken):
                raise InputError(
                    f"its log-likelihood is NaN or +inf in rows "
                    f"{listing(self.response.name_rows(broken))}. Look for missing predictors "
                    "or invalid parameters there."
                )

    def stored_chains(self, training: np.ndarray) -> Chains | None:
        """Give the stored draws, which answer to a weight of 1 on every row."""
        return self._as_chains(self.tree, 0) if (training == 1).all() else None

    def sample(self, weights: np.ndarray, seed: int, training: np.ndarray) -> Chains:
        """Call the user's refit function."""
        assert self.refit is not None
        tree = self.refit(weights.copy(), seed)
        self._check_values(tree)
        return self._as_chains(tree, seed)

    def _as_chains(self, tree: xr.DataTree, seed: int) -> Chains:
        sizes = tree["log_likelihood"].sizes
        return Chains(tree, sizes["chain"] * sizes["draw"], seed, stored_problem(tree))

    def evaluator(self, chains: Chains) -> Evaluator:
        """Read blocks of rows from the stored arrays."""
        matrices = self._matrices(chains.draws)

        def evaluate(rows: np.ndarray, needs: Need) -> Draws:
            def read(number: int, own_rows: np.ndarray) -> Draws:
                log_lik, replicates = matrices[number]
                selection = self.selections[number]
                terms = _block(log_lik, selection, own_rows)
                draws = Draws(terms[:, 0] if terms.shape[1] == 1 else terms.sum(axis=1))
                if replicates is None or not needs & ~Need.DENSITY:
                    return draws
                y = self.response.values[own_rows + selection.start]
                block = _block(replicates, selection, own_rows)
                return from_replicates(draws, block, y if y.ndim == 1 else y[:, 0], needs)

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


def _block(matrix: np.ndarray, selection: Selection, rows: np.ndarray) -> np.ndarray:
    """Copy rows out of a (draws, ...) array as (rows, outputs, draws)."""
    index: Sequence[Any] = [axis[rows] for axis in selection.index]
    if len(index) == 1 and (np.diff(index[0]) == 1).all():
        index = [slice(index[0][0], index[0][-1] + 1)]
    # Gathering first, then transposing in cache, is faster than one strided copy.
    block = np.ascontiguousarray(matrix[:, *index]).reshape(len(matrix), len(rows), -1)
    return np.ascontiguousarray(np.moveaxis(block, 0, -1), dtype=float)
