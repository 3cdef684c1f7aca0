"""Stored draws from any sampler, with or without a function that refits them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from bayescv.data.inputs import read_labels
from bayescv.errors import InputError
from bayescv.findings import listing
from bayescv.models.layout import (
    Observed,
    Selection,
    check_pointwise,
    choose_names,
    combine,
    from_replicates,
    lay_out,
)
from bayescv.models.options import Bayes, Context
from bayescv.models.protocol import BayesianModel, Evaluator, Fit
from bayescv.models.sampling import check_draw_count
from bayescv.models.tails import with_simulated_mean
from bayescv.stats.convergence import sampling_problem
from bayescv.stats.heldout import Columns

DRAW_DIMS = ("chain", "draw")
MAX_DIAGNOSED = 1000
MAX_COMPARED = 200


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
        variables = [_observed(self.tree, name) for name in self.names]
        self.shapes = [variable.values.shape for variable in variables]
        self.response, self.selections = lay_out(variables, options, context)
        self.patterns = np.arange(len(self.response.values))
        self._check_values(self.tree)

    def _matrices(self, tree: xr.DataTree) -> list[tuple[np.ndarray, np.ndarray | None]]:
        """Give each variable's log-likelihood and replicates, with the draws first."""
        matrices = []
        for name, shape in zip(self.names, self.shapes, strict=True):
            original = self.tree["log_likelihood"][name].transpose(*DRAW_DIMS, ...)
            log_lik = _like(tree["log_likelihood"].data_vars[name], original)
            if log_lik.shape[2:] != original.shape[2:]:
                raise InputError(
                    f"refit returned a log-likelihood of shape {log_lik.shape[2:]}, not "
                    f"{original.shape[2:]}. It must cover every row, held-out ones included."
                )
            n_draws = log_lik.shape[0] * log_lik.shape[1]
            predictive = _companion(tree, "posterior_predictive", name, original)
            usable = predictive is not None and predictive.shape[:2] == log_lik.shape[:2]
            usable = usable and not _follows_redrawn_data(tree, predictive, self.names)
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
            highest = log_lik.max(axis=0)[selection.index].reshape(len(selection.index[0]), -1)
            broken = np.flatnonzero(~(highest < np.inf).all(axis=1)) + selection.start
            if len(broken):
                raise InputError(
                    f"its log-likelihood is NaN or +inf in rows "
                    f"{listing(self.response.name_rows(broken))}. Look for missing predictors "
                    "or invalid parameters there."
                )

    def stored_fit(self, weights: np.ndarray) -> Fit | None:
        """Give the stored draws, which answer to a weight of 1 on every row."""
        return self._as_fit(self.tree, 0) if (weights == 1).all() else None

    def fit(self, weights: np.ndarray, seed: int) -> Fit:
        """Call the user's refit function."""
        assert self.refit is not None
        tree = self.refit(weights.copy(), seed)
        self._check_values(tree)
        return self._as_fit(tree, seed)

    def _as_fit(self, tree: xr.DataTree, seed: int) -> Fit:
        sizes = tree["log_likelihood"].sizes
        return Fit(tree, sizes["chain"] * sizes["draw"], seed, stored_problem(tree))

    def evaluator(self, fit: Fit) -> Evaluator:
        """Read blocks of rows from the stored arrays."""
        matrices = self._matrices(fit.draws)

        def evaluate(rows: np.ndarray, wanted: frozenset[str]) -> Columns:
            def read(number: int, own_rows: np.ndarray) -> Columns:
                log_lik, replicates = matrices[number]
                selection = self.selections[number]
                terms = _block(log_lik, selection, own_rows)
                draws = {"log_lik": terms[:, 0] if terms.shape[1] == 1 else terms.sum(axis=1)}
                if replicates is not None and wanted - {"log_lik"}:
                    y = self.response.values[own_rows + selection.start]
                    block = _block(replicates, selection, own_rows)
                    draws |= from_replicates(block, y if y.ndim == 1 else y[:, 0], wanted)
                return draws

            return with_simulated_mean(combine(self.selections, rows, read))

        return evaluate

    def count_parameters(self, fit: Fit) -> int | None:
        """Count the posterior's entries."""
        if "posterior" not in fit.draws.children:
            return None
        sizes = [values.size // fit.n_draws for values in fit.draws["posterior"].data_vars.values()]
        # A variable with an entry for each row may be a parameter or only a fitted mean.
        return None if self.response.n_rows in sizes else sum(sizes)

    def export(self, fit: Fit) -> Any:
        """Give the DataTree back."""
        return fit.draws


def stored_problem(tree: xr.DataTree) -> str | None:
    """Diagnose stored draws, as far as their groups allow."""
    if "posterior" not in tree.children:
        return None
    columns = [
        values.transpose(*DRAW_DIMS, ...).values.reshape(*(values.sizes[d] for d in DRAW_DIMS), -1)
        for values in tree["posterior"].data_vars.values()
        if values.dtype.kind in "fiu" and set(DRAW_DIMS) <= set(values.dims)
    ]
    if not columns:
        return None
    spaced = [values[..., :: values.shape[-1] // MAX_DIAGNOSED + 1] for values in columns]
    return sampling_problem(np.concatenate(spaced, axis=-1, dtype=float), count_divergences(tree))


def count_divergences(tree: xr.DataTree) -> int:
    """Count the divergent transitions that a DataTree records."""
    recorded = "sample_stats" in tree.children and "diverging" in tree["sample_stats"].data_vars
    return int(tree["sample_stats"]["diverging"].sum()) if recorded else 0


def _block(matrix: np.ndarray, selection: Selection, rows: np.ndarray) -> np.ndarray:
    """Copy rows out of a (draws, ...) array as (rows, outputs, draws)."""
    index: Sequence[Any] = [axis[rows] for axis in selection.index]
    if len(index) == 1 and (np.diff(index[0]) == 1).all():
        index = [slice(index[0][0], index[0][-1] + 1)]
    # Gathering first, then transposing in cache, is faster than one strided copy.
    block = np.ascontiguousarray(matrix[:, *index]).reshape(len(matrix), len(rows), -1)
    return np.ascontiguousarray(np.moveaxis(block, 0, -1), dtype=float)


def _like(values: xr.DataArray, log_lik: xr.DataArray) -> xr.DataArray:
    """Put an array's axes and labelled rows in the order of the log-likelihood's."""
    shared = [dim for dim in log_lik.dims if dim in values.dims]
    for dim in set(shared) - set(DRAW_DIMS):
        own, wanted = values.indexes.get(dim), log_lik.indexes.get(dim)
        if own is not None and wanted is not None and not own.equals(wanted):
            if not (own.is_unique and wanted.isin(own).all()):
                raise InputError(f"its groups label the dimension {dim!r} differently.")
            values = values.sel({dim: wanted.to_numpy()})
    return values.transpose(*shared, ...)


def _companion(
    tree: xr.DataTree, group: str, name: str, log_lik: xr.DataArray
) -> xr.DataArray | None:
    """Find the data or predictions for a log-likelihood: by name, or as the only ones there."""
    found = tree[group].data_vars if group in tree.children else {}
    if name in found:
        return _like(found[name], log_lik)
    # Stan programs name the three differently, as in log_lik, y and y_rep.
    if len(found) == 1 == len(tree["log_likelihood"].data_vars):
        return _like(next(iter(found.values())), log_lik)
    return None


def _follows_redrawn_data(tree: xr.DataTree, predictive: Any, scored: Sequence[str]) -> bool:
    """Tell whether replicates move with those of another observed variable.

    PyMC redraws every observed variable by default, an imputed predictor too. The replicates then
    belong to other predictor values than the log-likelihood does.
    """

    def standardised(values: xr.DataArray) -> np.ndarray:
        flat = values.transpose(*DRAW_DIMS, ...).values.reshape(n_draws, -1)[:, :MAX_COMPARED]
        return (flat - flat.mean(axis=0)) / (flat.std(axis=0) + 1e-300)

    n_draws = predictive.shape[0] * predictive.shape[1]
    observed = tree["observed_data"].data_vars if "observed_data" in tree.children else {}
    for name, other in tree["posterior_predictive"].data_vars.items():
        if name in observed and name not in (*scored, predictive.name):
            links = np.abs(standardised(predictive).T @ standardised(other)).max(axis=1) / n_draws
            if np.median(links) > 0.05 + 4 / np.sqrt(n_draws):
                return True
    return False


def _observed(tree: xr.DataTree, name: str) -> Observed:
    log_lik = tree["log_likelihood"][name]
    if not set(DRAW_DIMS) <= set(log_lik.dims):
        raise InputError(f"the log-likelihood {name!r} needs the dimensions chain and draw.")
    log_lik = log_lik.transpose(*DRAW_DIMS, ...)
    terms_shape = log_lik.shape[2:] or (1,)
    observed = _companion(tree, "observed_data", name, log_lik)
    values = np.full(terms_shape, np.nan) if observed is None else np.atleast_1d(observed.values)
    check_pointwise(name, terms_shape, values.shape)

    labelled, present = log_lik, None
    whole = name.removesuffix("_observed")
    if whole != name and "posterior" in tree.children and whole in tree["posterior"].data_vars:
        # The imputed entries are the ones that vary between draws.
        labelled = tree["posterior"][whole].transpose(*DRAW_DIMS, ...)
        present = np.ptp(labelled.values, axis=(0, 1)) == 0
        if present.sum() != terms_shape[0]:
            raise InputError("its missing rows cannot be located. Pass Bayes(model, idata).")
    is_mass = _is_mass(tree, name, log_lik, values)
    return Observed(
        name=name,
        values=values.astype(float),
        terms_shape=terms_shape,
        labels=tuple(read_labels(labelled.indexes.get(dim)) for dim in labelled.dims[2:]),
        present=present,
        is_mass=None if is_mass is None else np.broadcast_to(is_mass, values.shape),
    )


def _is_mass(tree: xr.DataTree, name: str, log_lik: xr.DataArray, y: np.ndarray) -> Any:
    """Tell a probability from a density, where the stored arrays show which it is."""
    predictive = _companion(tree, "posterior_predictive", name, log_lik)
    if predictive is not None and predictive[0, 0].size == y.size:
        replicates = predictive.values.reshape(-1, *y.shape)
        if (replicates[:20] % 1 == 0).all():
            return True
        # A continuous distribution hits the observed value only where it has an atom.
        return (replicates == y).any(axis=0) if replicates.dtype == float else False
    if (y % 1 > 0).any() or (log_lik[0, :20] > 1e-9).any():
        # A pile at either end may be an atom, as in a censored or hurdle model.
        piled = max((y == y.min()).sum(), (y == y.max()).sum()) > 2
        return None if piled else False
    # PyMC stores the data in the type of its distribution; other samplers store what they got.
    if tree["log_likelihood"].attrs.get("inference_library") == "pymc" and not np.isnan(y).all():
        return y.dtype.kind in "biu"
    return None
