"""Between flat parameter vectors and ArviZ DataTrees."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph.traversal import explicit_graph_inputs

from bayescv.errors import InputError
from bayescv.models.bayesian.chains import Chains
from bayescv.models.pymc.graphs.batching import OverDraws
from bayescv.models.pymc.graphs.freezing import Freezer, current_values, substitute
from bayescv.models.stored.trees import DRAW_DIMS

# Larger deterministics and log-likelihoods are left out of an exported fit.
MAX_EXPORTED = 20_000_000

NOT_ITS_DRAWS = "Pass draws sampled from this very model and data, or leave idata out."


class Variables:
    """A model's named variables as frozen functions of theta."""

    def __init__(self, model: Any, freezer: Freezer) -> None:
        self.theta = freezer.theta
        named = [*model.free_RVs, *model.deterministics]
        graphs = model.replace_rvs_by_values(named)
        values = set(model.value_vars)
        self.graphs = {
            variable.name: freezer.freeze([graph])[0]
            for variable, graph in zip(named, graphs, strict=True)
            if values.intersection(explicit_graph_inputs([graph])) <= set(freezer.pieces)
        }
        self.graphs = {
            name: graph
            for name, graph in self.graphs.items()
            if set(explicit_graph_inputs([graph])) <= {self.theta}
        }
        self.shapes = {name: freezer.shape(graph) for name, graph in self.graphs.items()}
        self.free = [rv.name for rv in model.free_RVs if rv.name in self.graphs]
        self.dims = {name: list(dims) for name, dims in model.named_vars_to_dims.items()}
        self.coords = {dim: pd.Index(c) for dim, c in model.coords.items() if c is not None}
        self.observed = {
            rv.name: current_values([model.rvs_to_values[rv]])[0] for rv in model.observed_RVs
        }

    def draws(self, chains: Chains, skip: tuple[str, ...] = ()) -> dict[str, np.ndarray]:
        """Give the free variables, and the deterministics of moderate size."""
        names = [
            name
            for name, shape in self.shapes.items()
            if name in self.free
            or (name not in skip and np.prod(shape) * chains.n_draws <= MAX_EXPORTED)
        ]
        function = OverDraws([self.theta], [self.graphs[name] for name in names])
        values = function(chains.draws.reshape(chains.n_draws, -1))
        size = chains.draws.shape[:2]
        return {n: v.reshape(*size, *self.shapes[n]) for n, v in zip(names, values, strict=True)}

    def tree(self, groups: Mapping[str, Mapping[str, np.ndarray]]) -> xr.DataTree:
        """Label arrays with the model's dimensions."""

        def labelled(name: str, values: np.ndarray, leading: tuple[str, ...]) -> xr.DataArray:
            given = self.dims.get(name, [])
            axes = range(values.ndim - len(leading))
            own = [given[i] if i < len(given) and given[i] else f"{name}_dim_{i}" for i in axes]
            dims = [*leading, *own]
            coords = {
                dim: self.coords.get(dim, np.arange(size))
                for dim, size in zip(dims, values.shape, strict=True)
            }
            return xr.DataArray(values, dims=list(coords), coords=coords)

        def dataset(group: str) -> xr.Dataset:
            leading = () if group == "observed_data" else DRAW_DIMS
            arrays = {n: labelled(n, v, leading) for n, v in groups[group].items()}
            return xr.Dataset(arrays, attrs={"inference_library": "pymc"})

        return xr.DataTree.from_dict({group: dataset(group) for group in groups if groups[group]})


def read_posterior(idata: Any) -> xr.Dataset:
    """Give the posterior group, with chains and draws first."""
    if not isinstance(idata, xr.DataTree) or "posterior" not in idata.children:
        raise InputError("idata must be an ArviZ DataTree with a posterior group.")
    return idata["posterior"].to_dataset().transpose(*DRAW_DIMS, ...)


def sample_stats(idata: xr.DataTree) -> xr.Dataset:
    """Give the sampler's record, which is empty if there is none."""
    return idata["sample_stats"].to_dataset() if "sample_stats" in idata.children else xr.Dataset()


def to_theta(
    model: Any, freezer: Freezer, variables: Variables, posterior: xr.Dataset
) -> np.ndarray:
    """Give stored draws as flat, unconstrained vectors of shape (chains, draws, parameters)."""
    rvs = [model.values_to_rvs[value] for value in freezer.pieces]
    draws = []
    for rv in rvs:
        if rv.name not in posterior:
            raise InputError(f"its idata has no draws of {rv.name!r}. {NOT_ITS_DRAWS}")
        stored = posterior[rv.name]
        dims = variables.dims.get(rv.name, [])
        if dims and set(dims) == set(stored.dims[2:]):
            stored = stored.transpose(*DRAW_DIMS, *dims)
        if stored.shape[2:] != variables.shapes[rv.name]:
            raise InputError(
                f"{rv.name!r} has shape {variables.shapes[rv.name]} in the model but "
                f"{stored.shape[2:]} in its idata. {NOT_ITS_DRAWS}"
            )
        draws.append(stored.values.reshape(-1, *stored.shape[2:]).astype(rv.type.dtype))

    standins = {rv: pt.tensor(dtype=rv.type.dtype, shape=variables.shapes[rv.name]) for rv in rvs}
    forward = [
        rv
        if (transform := model.rvs_to_transforms.get(rv)) is None
        else transform.forward(rv, *rv.owner.inputs)
        for rv in rvs
    ]
    graphs = freezer.freeze(substitute(forward, standins))
    pieces = OverDraws(list(standins.values()), graphs)(*draws)
    theta = np.hstack([piece.reshape(len(piece), -1) for piece in pieces], dtype=float)
    if not np.isfinite(theta).all():
        raise InputError(f"its idata has draws outside the model's support. {NOT_ITS_DRAWS}")
    return theta.reshape(posterior.sizes["chain"], posterior.sizes["draw"], -1)


def inherited_settings(idata: xr.DataTree) -> dict[str, Any]:
    """Read the sampler settings that stored draws record."""
    stats = sample_stats(idata)
    attrs = dict(idata["posterior"].attrs) | stats.attrs
    recorded = json.loads(attrs.get("inference_library_settings", "{}"))
    nutpie = recorded.get("settings", {})
    step_size = nutpie.get("adapt_options", {}).get("step_size_settings", {})
    found = {
        "chains": idata["posterior"].sizes["chain"],
        "draws": nutpie.get("num_draws") or _length_before_thinning(read_posterior(idata)["draw"]),
        "tune": attrs.get("tuning_steps", nutpie.get("num_tune")),
        "target_accept": step_size.get("target_accept"),
        "max_treedepth": nutpie.get("maxdepth"),
        "adaptation": "low_rank" if recorded.get("adaptation") == "low_rank" else None,
    }
    if not nutpie and "acceptance_rate" in stats:
        # Other samplers do not record their target, but their acceptance rate settles near it.
        rate = float(stats["acceptance_rate"].mean())
        found["target_accept"] = round(min(rate, 0.99), 2) if rate > 0.9 else None
    return {name: value for name, value in found.items() if value}


def _length_before_thinning(numbers: xr.DataArray) -> int:
    """Give the length of a chain, from the numbers of the draws that were kept."""
    if numbers.dtype.kind not in "iu" or len(numbers) < 2:
        return len(numbers)
    return round(len(numbers) * max(1.0, np.diff(np.sort(numbers.values)).mean()))
