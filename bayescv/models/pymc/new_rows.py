"""Evaluate a fitted PyMC model on rows that it was not built with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from pytensor.graph.traversal import explicit_graph_inputs
from pytensor.tensor.random.basic import BinomialRV, CategoricalRV, NormalRV

from bayescv.errors import InputError
from bayescv.models.bayesian.posterior import Evaluator
from bayescv.models.bayesian.tails import with_simulated_mean
from bayescv.models.pymc.graphs.freezing import Freezer
from bayescv.models.pymc.graphs.interpreter import PYTENSOR_LOCK, Program
from bayescv.models.pymc.graphs.rows import select_rows
from bayescv.models.pymc.likelihoods.moments import existing_mean
from bayescv.models.pymc.likelihoods.observed import MEAN_UNDEFINED, given_theta
from bayescv.models.pymc.likelihoods.simulation import RowSimulator, Simulation, run
from bayescv.stats.draws import Draws, Need
from bayescv.stats.patterns import row_patterns

if TYPE_CHECKING:
    from bayescv.models.pymc.adapter import PyMCModel

BY_ITS_LIBRARY = "Predict with its own library, from result.fits."


@dataclass(frozen=True)
class NewLevels:
    """The rows that have a new level of one varying effect, and the variables that hold it.

    Those rows have been given an old level, whose values are drawn afresh from their prior.
    """

    is_new: np.ndarray
    names: Sequence[str]


def simulation_of(model: Any, adapter: "PyMCModel") -> Simulation:
    """Give the distribution of a row, or refuse a model whose new rows have none of their own."""
    if adapter.conditioner is not None or adapter.forests:
        raise InputError(
            f"its trees or its dependent rows are tied to the data that it saw. {BY_ITS_LIBRARY}"
        )
    (name, observed), *others = adapter.terms.items()
    if others or observed.values.ndim > 1:
        raise InputError(f"it has several variables or outputs for each row. {BY_ITS_LIBRARY}")
    if observed.present is not None:
        raise InputError(
            "it imputes missing responses, which ties it to its own rows. Build it on the rows "
            "that have a response."
        )
    if adapter.withheld == ~Need.DENSITY or adapter.traits.no_mean not in (None, MEAN_UNDEFINED):
        raise InputError(
            "its likelihood does not say how a new response would be drawn, as with a potential, a "
            "logp alone, an angle, or a bound that follows the outcome."
        )
    if (simulation := Simulation.of(given_theta(model, model[name]))) is None:
        raise InputError(f"its distribution cannot be built for other rows. {BY_ITS_LIBRARY}")
    return simulation


def freezer_of(model: Any, adapter: "PyMCModel", data: Mapping[Any, Any]) -> Freezer:
    """Give graphs on the adapter's parameters, for a model with other data."""
    start = {model.rvs_to_values[model[n]]: adapter.start[i] for n, i in adapter.entries.items()}
    return Freezer(start, dict(data), check_bounds=False)


def evaluator_of(
    model: Any,
    simulation: Simulation,
    adapter: "PyMCModel",
    freezer: Freezer,
    rows: np.ndarray,
    draws: np.ndarray,
    seed: int,
    new_levels: Sequence[NewLevels],
) -> tuple[Evaluator, np.ndarray]:
    """Give the evaluator of the model's last `rows`, numbered from 0, and their patterns."""
    with PYTENSOR_LOCK:
        graph = select_rows(freezer, simulation.parameters(freezer, (rows[-1] + 1,)), (rows,))
        simulator = RowSimulator(simulation, freezer.theta, graph)
        formulas = _formulas(simulation, adapter)
        program = simulation.program(list(formulas.values()))
    fresh = [
        _redrawn(model, freezer, one.names, draws, [seed, n]) for n, one in enumerate(new_levels)
    ]
    are_new = np.column_stack(
        [np.zeros(len(rows), dtype=bool), *(one.is_new for one in new_levels)]
    )
    kinds = row_patterns([are_new], len(rows))

    @cache
    def prepared(kind: int) -> list[np.ndarray]:
        own = draws
        for is_new, values in zip(are_new[np.argmax(kinds == kind), 1:], fresh, strict=True):
            own = np.where(is_new & (values != draws), values, own)
        return simulator.over_rows.prepare(own)

    def of_one_kind(some: np.ndarray, needs: Need) -> Draws:
        parameters = simulator.parameters(prepared(kinds[some[0]]), some, len(draws))
        shape, size = (len(some), len(draws)), len(some) * len(draws)
        found = {
            name: np.moveaxis(values.reshape(*shape, -1), 1, 2)
            for name, values in zip(formulas, run(program, parameters, size, 0), strict=True)
        }
        result = Draws(np.broadcast_to(0.0, shape), found.get("mean"), sigma=found.get("sigma"))
        lacks_mean = result.mean is None and not adapter.traits.no_mean
        if Need.REPLICATES in needs or lacks_mean:
            drawn = simulator.replicates(parameters, size, [seed, some[0]]).reshape(shape)[:, None]
            result = with_simulated_mean(result, drawn) if lacks_mean else result
            return replace(result, replicates=drawn)
        return result

    def evaluate(some: np.ndarray, needs: Need) -> Draws:
        if len(alike := np.unique(kinds[some])) == 1:
            return of_one_kind(some, needs)
        found = Draws.joined([of_one_kind(some[kinds[some] == kind], needs) for kind in alike])
        return found.take(np.argsort(np.argsort(kinds[some], kind="stable")))

    return evaluate, row_patterns([kinds, *simulator.data], len(rows))


def _formulas(simulation: Simulation, adapter: "PyMCModel") -> dict[str, Any]:
    """Give graphs of the mean, or of the classes' probabilities, and of a normal's deviation."""
    rv, n_classes = simulation.rv, adapter.response.n_classes
    op = rv.owner.op
    if isinstance(op, CategoricalRV):
        chances = op.dist_params(rv.owner)[0]
        return {"mean": chances[..., 1] if n_classes == 2 else chances}
    if isinstance(op, BinomialRV) and n_classes:
        return {"mean": op.dist_params(rv.owner)[1]}
    if isinstance(op, NormalRV):
        return dict(zip(("mean", "sigma"), op.dist_params(rv.owner), strict=True))
    if "mean" in adapter.parts[0].formulas:
        return {"mean": existing_mean(rv, (simulation.size,))}
    return {}


def _redrawn(
    model: Any, freezer: Freezer, names: Sequence[str], draws: np.ndarray, seed: list[int]
) -> np.ndarray:
    """Draw some variables from their prior, given the other parameters of each draw."""
    draws, rng = draws.copy(), np.random.default_rng(seed)
    for rv in (rv for rv in model.free_RVs if rv.name in names):
        with PYTENSOR_LOCK:
            given, transform = given_theta(model, rv), model.rvs_to_transforms[rv]
            value = given if transform is None else transform.forward(given, *given.owner.inputs)
            (frozen,) = freezer.freeze([value])
        generators = [v for v in explicit_graph_inputs([frozen]) if v is not freezer.theta]
        program = Program([freezer.theta, *generators], [frozen])
        entries = freezer.entries[model.rvs_to_values[rv]]
        for theta in draws:
            (theta[entries],) = program(theta, *[rng] * len(generators))
    return draws
