"""The user's PyMC model, kept so that it can be evaluated on new rows or with a column changed."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.graph.traversal import ancestors, explicit_graph_inputs, graph_inputs
from pytensor.tensor.random.basic import BetaBinomialRV, BinomialRV, CategoricalRV, NormalRV
from pytensor.tensor.random.type import RandomType

from bayescv.errors import InputError
from bayescv.findings import listing
from bayescv.models.bayesian.chains import Chains
from bayescv.models.bayesian.posterior import Evaluator
from bayescv.models.means import NO_FORMULA, Means, OfRows, Setting
from bayescv.models.pymc.graphs.batching import OverRows
from bayescv.models.pymc.graphs.freezing import substitute
from bayescv.models.pymc.graphs.interpreter import PYTENSOR_LOCK
from bayescv.models.pymc.graphs.rows import select_rows
from bayescv.models.pymc.likelihoods.moments import expectation
from bayescv.models.pymc.likelihoods.observed import given_theta
from bayescv.models.pymc.new_data import with_new_data
from bayescv.models.pymc.new_rows import freezer_of
from bayescv.stats.draws import Need

if TYPE_CHECKING:
    from bayescv.models.pymc.adapter import PyMCModel


class Source:
    """A PyMC model, and the values that its data had when it was read.

    Its columns are its ``pm.Data`` with one value a row. It stays in the user's process.
    """

    def __init__(self, model: Any) -> None:
        self.model = model
        self.data = {
            variable: variable.get_value()
            for variable in graph_inputs([*model.basic_RVs, *model.data_vars])
            if isinstance(variable, SharedVariable) and not isinstance(variable.type, RandomType)
        }

    def columns(self, n_rows: int) -> Mapping[Hashable, Any]:
        """Give the data that have one value for each row of the table."""
        return {
            variable.name: pd.Series(values)
            for variable, values in self.data.items()
            if variable.name in self.model.named_vars and np.shape(values) == (n_rows,)
        }

    def check_column(self, name: Hashable, adapter: "PyMCModel") -> None:
        """Refuse a column that cannot be set, or whose effect would not reach the mean."""
        n_rows = adapter.response.n_rows
        if name not in (columns := self.columns(n_rows)):
            others = f" It has {listing(list(columns))}." if columns else ""
            raise InputError(
                f"it has no pm.Data called {name!r} with one value for each of its {n_rows} rows, "
                f"and a plain array cannot be set. Pass the column as pm.Data({name!r}, values)."
                + others
            )
        for latent in adapter.variables.free:
            node = self.model[latent].owner
            is_by_row = n_rows in adapter.variables.shapes[latent]
            parameters = (
                node.op.dist_params(node) if hasattr(node.op, "dist_params") else node.inputs
            )
            if is_by_row and self.model[name] in ancestors(parameters):
                raise InputError(
                    f"{name!r} acts through the prior of {latent!r}, whose draws stay as they "
                    f"are when the column is set. Write {latent!r} as a mean plus a deviation."
                )

    def evaluator_at(
        self, adapter: "PyMCModel", draws: np.ndarray, seed: int, X: Any
    ) -> tuple[Evaluator, np.ndarray]:
        """Prepare to evaluate new rows, and give their patterns."""
        return with_new_data(self.model, self.data, adapter, draws, seed, X)

    def means(self, adapter: "PyMCModel", draws: np.ndarray, setting: Setting | None) -> Means:
        """Give the mean responses, with a column set in a private copy of the graph."""
        data = dict(self.data)
        if setting is not None:
            variable, row = self.model[setting.column], adapter.response.positions[setting.like]
            data[variable] = np.full_like(data[variable], data[variable][row])
        means = means_of(self.model, data, adapter, draws)
        return means if setting is not None else replace(means, log_lik=_log_lik(adapter, draws))


def _log_lik(adapter: "PyMCModel", draws: np.ndarray) -> OfRows:
    evaluate = adapter.evaluator(Chains(draws[None], len(draws), 0))
    return lambda rows: evaluate(rows, Need.DENSITY).log_lik


def check_has_mean(adapter: "PyMCModel") -> None:
    """Refuse a model whose rows do not each have one mean, which follows from their own data."""
    response = adapter.response
    if len(adapter.parts) > 1 or response.values.ndim > 1 or response.n_classes > 2:
        raise InputError(
            "an effect needs one number a row, but it has several variables, outputs or classes. "
            "Compare models of the one outcome that decides."
        )
    if adapter.conditioner is not None or adapter.forests:
        raise InputError(
            "its trees or its dependent rows tie each mean to the data that it was fitted on. "
            "Use a regression with independent rows, and group effects if they are needed."
        )
    if adapter.withheld or "mean" not in adapter.parts[0].graph.outputs:
        raise InputError(NO_FORMULA)


def means_of(model: Any, data: dict[Any, Any], adapter: "PyMCModel", draws: np.ndarray) -> Means:
    """Give the means of a model that has the adapter's parameters and rows, but other data."""
    (part,), (observed,) = adapter.parts, adapter.terms.values()
    index = part.selection.index[: observed.values.ndim]
    (name,) = adapter.terms
    with PYTENSOR_LOCK:
        freezer = freezer_of(model, adapter, data)
        graphs = _moments(given_theta(model, model[name]), observed.values.shape)
        frozen = dict(zip(graphs, freezer.freeze(list(graphs.values())), strict=True))
        trials = frozen.pop("trials", None)
        graph = select_rows(freezer, frozen, index)
    weights = replicates = adapter.weights_of(np.ones(part.size))
    if trials is not None and list(explicit_graph_inputs([trials])):
        raise InputError("its numbers of trials are unknown, so its rates cannot be averaged.")
    out_of = None
    if trials is not None and observed.trials is None:
        out_of = freezer.value(trials)[index]
        weights = weights * out_of

    leaves = graph.leaves_of(list(graph.outputs.values()))
    inputs = [graph.leaves[leaf] for leaf in leaves]
    over_rows = OverRows(freezer.theta, leaves, graph.outputs)
    prepared = over_rows.prepare(draws)

    def computing(output: str) -> OfRows:
        def compute(rows: np.ndarray) -> np.ndarray:
            (values,) = over_rows.evaluate((output,), prepared, [one[rows] for one in inputs])
            return np.broadcast_to(values, (len(draws), len(rows))).T

        return compute

    sigma = computing("sigma") if "sigma" in frozen else None
    is_rate = trials is not None or adapter.response.n_classes == 2

    def is_offset(number: int) -> bool:
        """Tell whether another row's value moves the first row's mean alike in all draws."""
        values, pair = inputs[number], [one[[0, 0]] for one in inputs]
        pair[number][1] = values[
            (values != values[0]).reshape(len(values), -1).any(axis=1).argmax()
        ]
        (means,) = over_rows.evaluate(("mean",), prepared, pair)
        before, after = np.broadcast_to(means, (len(draws), 2)).T
        with np.errstate(all="ignore"):
            changes = after - before, after / before - 1
            return any(np.ptp(change) < 1e-9 * abs(change[0]) for change in changes)

    offsets = tuple(filter(is_offset, range(len(inputs))))
    lookups = tuple(
        number
        for number, values in enumerate(inputs)
        if any(np.array_equal(values, k) for k in graph.lookups)
    )
    means = Means(computing("mean"), inputs, weights, sigma, is_rate, None, offsets, lookups)
    return replace(means, trials=out_of, replicates=replicates)


def _moments(rv: Any, shape: tuple[int, ...]) -> dict[str, Any]:
    """Give graphs of the mean, which for counts is that of one trial, and of what goes with it."""
    op = rv.owner.op
    if isinstance(op, BinomialRV):
        trials, p = op.dist_params(rv.owner)
        graphs = {"mean": p, "trials": trials}
    elif isinstance(op, BetaBinomialRV):
        trials, alpha, beta = op.dist_params(rv.owner)
        graphs = {"mean": alpha / (alpha + beta), "trials": trials}
    elif isinstance(op, CategoricalRV):
        graphs = {"mean": op.dist_params(rv.owner)[0][..., 1]}
    elif isinstance(op, NormalRV):
        graphs = dict(zip(("mean", "sigma"), op.dist_params(rv.owner), strict=True))
    else:
        # Some of PyMC's formulas read the variable itself, only for its shape.
        graphs = {"mean": substitute([expectation(rv)], {rv: pt.zeros(shape, rv.dtype)})[0]}
    return {name: pt.broadcast_to(graph, shape) for name, graph in graphs.items()}
