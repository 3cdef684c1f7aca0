"""Reading an ArviZ DataTree, whichever sampler made it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from bayescv.data.inputs import read_labels
from bayescv.errors import InputError
from bayescv.models.bayesian.layout import Observed, check_pointwise
from bayescv.stats.mcmc.convergence import problem_among

DRAW_DIMS = ("chain", "draw")
MAX_COMPARED = 200
# The groups in which pymc-extras describes an approximation, and the columns in which Stan does.
APPROXIMATE_GROUPS = {"fit", "optimizer_result", "pathfinder"}
APPROXIMATE_COLUMNS = {"log_g", "log_q", "lp_approx"}


def refuse_approximation(tree: xr.DataTree) -> None:
    """Refuse draws that declare that they come from an approximation."""
    posterior, stats = (
        tree.children.get(group, xr.DataTree()) for group in ("posterior", "sample_stats")
    )
    library = posterior.attrs.get("inference_library")
    # The samplers of PyMC, pymc-extras and NumPyro all leave one of these records.
    is_timed = not {"sampling_time", "running_time_seconds"}.isdisjoint(posterior.attrs)
    is_sampled = is_timed or len(stats.data_vars) > 0
    is_chainless = np.array_equal(posterior.attrs.get("sample_dims", ()), ["sample"])
    is_unrecorded = library == "pymc" or (library == "numpyro" and is_chainless)
    is_optimised = not APPROXIMATE_GROUPS.isdisjoint(tree.children)
    if (is_unrecorded or is_optimised) and not is_sampled:
        sign = "record no sampler run"
    elif any(str(name).removesuffix("__") in APPROXIMATE_COLUMNS for name in stats.data_vars):
        sign = "record the density of a proposal"
    else:
        return
    raise InputError(
        f"its draws {sign}, so they come from an approximation (ADVI, Laplace, Pathfinder), whose "
        "scores are not the model's. Pass MCMC draws with their sample_stats, or a PyMC or Bambi "
        "model without draws."
    )


def posterior_arrays(tree: xr.DataTree) -> dict[str, np.ndarray]:
    """Give the posterior's numeric variables, with the chains and draws first."""
    variables = tree["posterior"].data_vars.values() if "posterior" in tree.children else ()
    return {
        str(values.name): values.transpose(*DRAW_DIMS, ...).values
        for values in variables
        if values.dtype.kind in "fiu" and set(DRAW_DIMS) <= set(values.dims)
    }


def stored_problem(tree: xr.DataTree) -> str | None:
    """Diagnose stored draws, as far as their groups allow, or refuse them."""
    refuse_approximation(tree)
    variables = [
        values.reshape(*values.shape[:2], -1) for values in posterior_arrays(tree).values()
    ]
    if not variables:
        return None
    # Discrete variables may rightly all stay put.
    continuous = any(values.dtype.kind == "f" for values in variables)
    return problem_among(variables, count_divergences(tree), must_move=continuous)


def count_divergences(tree: xr.DataTree) -> int:
    """Count the divergent transitions that a DataTree records."""
    recorded = "sample_stats" in tree.children and "diverging" in tree["sample_stats"].data_vars
    return int(tree["sample_stats"]["diverging"].sum()) if recorded else 0


def ordered_like(values: xr.DataArray, log_lik: xr.DataArray) -> xr.DataArray:
    """Put an array's axes and labelled rows in the order of the log-likelihood's."""
    shared = [dim for dim in log_lik.dims if dim in values.dims]
    for dim in set(shared) - set(DRAW_DIMS):
        own, wanted = values.indexes.get(dim), log_lik.indexes.get(dim)
        if own is not None and wanted is not None and not own.equals(wanted):
            if not (own.is_unique and wanted.isin(own).all()):
                raise InputError(f"its groups label the dimension {dim!r} differently.")
            values = values.sel({dim: wanted.to_numpy()})
    return values.transpose(*shared, ...)


def companion(
    tree: xr.DataTree, group: str, name: str, log_lik: xr.DataArray
) -> xr.DataArray | None:
    """Find the data or predictions for a log-likelihood: by name, or as the only ones there."""
    found = tree[group].data_vars if group in tree.children else {}
    if name in found:
        return ordered_like(found[name], log_lik)
    # Stan programs name the three differently, as in log_lik, y and y_rep.
    if len(found) == 1 == len(tree["log_likelihood"].data_vars):
        return ordered_like(next(iter(found.values())), log_lik)
    return None


def follows_redrawn_data(tree: xr.DataTree, predictive: Any, scored: Sequence[str]) -> bool:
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


def read_observed(tree: xr.DataTree, name: str) -> Observed:
    """Describe the variable behind one log-likelihood."""
    refuse_approximation(tree)
    log_lik = tree["log_likelihood"][name]
    if not set(DRAW_DIMS) <= set(log_lik.dims):
        raise InputError(f"the log-likelihood {name!r} needs the dimensions chain and draw.")
    log_lik = log_lik.transpose(*DRAW_DIMS, ...)
    terms_shape = log_lik.shape[2:] or (1,)
    observed = companion(tree, "observed_data", name, log_lik)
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
    predictive = companion(tree, "posterior_predictive", name, log_lik)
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
