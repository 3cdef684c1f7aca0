"""Read the matrices of a state-space model from the graph that pymc-extras built."""

from contextlib import suppress
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import ancestors, graph_inputs, toposort, walk
from pytensor.tensor.basic import Eye

from bayescv.errors import InputError
from bayescv.models.bayesian.layout import Observed
from bayescv.models.pymc.graphs.freezing import Freezer
from bayescv.models.pymc.likelihoods.likelihood import Likelihood, labels_of
from bayescv.stats.kalman import CORE_AXES, System

FILTERED, AUTOREGRESSIVE = "KalmanFilterRV", "StationaryVARRV"
FILTERS = ("forward_kalman_pass", "convergent_kf")
MATRICES = (
    *("initial_state", "initial_state_cov", "design", "obs_intercept", "obs_cov"),
    *("transition", "state_intercept", "selection", "state_cov"),
)
N_PROBES = 20
UNKNOWN_FORM = (
    "its Kalman filter has a form that bayescv cannot reproduce. Build it with "
    "filter_type='standard' and the default cov_jitter, or as a pm.AR with its regressors."
)


def is_state_space(variable: Any) -> bool:
    """Recognise the likelihood of ``build_statespace_graph``, without importing its package."""
    kind = type(variable.owner.op)
    return kind.__name__ in (FILTERED, AUTOREGRESSIVE) and "pymc_extras" in kind.__module__


class StateSpaceLikelihood(Likelihood):
    """One series. Its outputs are the first state's ``mean`` and ``covariance``, and a `System`.

    Attributes
    ----------
    series : ndarray of shape (times,)
        NaN where the response is missing.
    follows_data : System
        Whether each matrix reads regressors. Any other that changes counts time from the start.
    regressors : list of ndarray
    probe : tuple
        A point, and the log-likelihood that the library gives there.
    """

    n_initial = 0

    def __init__(
        self, model: Any, name: str, given: Any, y: np.ndarray, terms: Any, freezer: Freezer
    ) -> None:
        if y.shape[1] > 1:
            raise InputError(
                f"it is a state-space model of {y.shape[1]} series, and only one can be scored. "
                "Build a model for each series, and compare it with the others of that series."
            )
        is_filtered = type(given.owner.op).__name__ == FILTERED
        mean, covariance, system = (_of_filter if is_filtered else _of_autoregression)(given)
        graphs = {"mean": mean, "covariance": covariance} | system._asdict()
        frozen = freezer.freeze(list(graphs.values()))
        self.outputs = {
            key: pt.specify_shape(one, freezer.shape(one)) if one.ndim else one
            for key, one in zip(graphs, frozen, strict=True)
        }
        own_data = set(graph_inputs([model.rvs_to_values[model[name]]]))
        read = [_regressors(matrix, len(y), own_data) for matrix in system]
        self.follows_data = System(*map(bool, read))
        self.regressors = [v.get_value() for v in dict.fromkeys(v for some in read for v in some)]

        point, reference = _probe(terms, freezer)
        self.probe = point, reference.sum()
        # The library fills a gap with a number of the user's choice, and gives it no term.
        present = np.broadcast_to(reference != 0, len(y)) if is_filtered else np.ones(len(y), bool)
        self.series = np.where(present, y[:, 0], np.nan)
        values = self.series[present]
        self.observed = Observed(
            name,
            values,
            values.shape,
            labels_of(model, name)[:1],
            present,
            is_mass=np.zeros(len(values), dtype=bool),
        )


def _of_filter(given: Any) -> tuple[Any, Any, System]:
    """Find the matrices by their names. Components have the same names, but lie further off."""
    nodes = [node for node in toposort([given]) if getattr(node.op, "name", None) in FILTERS]
    if not nodes:
        raise InputError(UNKNOWN_FORM)
    step = nodes[-1].op.fgraph.outputs
    outside = walk(nodes[-1].inputs, lambda v: v.owner.inputs if v.owner else (), bfs=True)
    found: dict[str, Any] = {}
    for variable in (*(v for v in graph_inputs(step) if isinstance(v, Constant)), *outside):
        found.setdefault(variable.name, variable)
    if not found.keys() >= set(MATRICES):
        raise InputError(UNKNOWN_FORM)
    mean, covariance, design, offset, error, transition, drift, selection, noise = map(
        found.__getitem__, MATRICES
    )
    # The library adds a little to the variance of each response, and of each filtered state.
    jitter = _jitter(step)
    innovation = selection @ noise @ selection.mT + jitter * transition @ transition.mT
    error = error[..., 0, 0] + jitter
    return (
        mean,
        covariance,
        System(design[..., 0, :], offset[..., 0], error, transition, drift, innovation),
    )


def _jitter(step: list[Any]) -> float:
    for node in toposort(step):
        if node.op == pt.mul and isinstance(getattr(node.inputs[0].owner, "op", None), Eye):
            return next(
                v.data.item() for v in ancestors(node.inputs[1:]) if isinstance(v, Constant)
            )
    return 0.0


def _of_autoregression(given: Any) -> tuple[Any, Any, System]:
    """Give the companion form of a stationary autoregression around a regression."""
    coefficients, slopes, noise, regressors = given.owner.inputs[:4]
    order = coefficients.type.shape[1]
    first = np.eye(order)[0]
    transition = pt.concatenate([coefficients, np.eye(order)[:-1]])
    innovation = noise[0, 0] * np.outer(first, first)
    covariance = pt.linalg.solve_discrete_lyapunov(transition, innovation, method="bilinear")
    none = pt.constant(np.zeros(order))
    offset = (regressors * slopes).sum(axis=1)
    system = System(pt.constant(first), offset, pt.zeros(()), transition, none, innovation)
    return none, covariance, system


def _regressors(matrix: Any, n_times: int, own_data: set[Any]) -> list[Any]:
    shared = [v for v in graph_inputs([matrix]) if isinstance(v, SharedVariable)]
    return [v for v in shared if v not in own_data and np.shape(v.get_value())[:1] == (n_times,)]


def _probe(terms: Any, freezer: Freezer) -> tuple[np.ndarray, np.ndarray]:
    """Run the library's own filter, with no compiling, at a point where it is defined."""
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        function = pytensor.function(list(freezer.entries), terms, on_unused_input="ignore")
        for seed, width in enumerate(np.geomspace(0.1, 3, N_PROBES)):
            point = freezer.near_start(seed, width)
            with suppress(np.linalg.LinAlgError):
                found = function(*(point[at].astype(v.dtype) for v, at in freezer.entries.items()))
                if np.isfinite(found).all():
                    return point, found
    raise InputError(
        "its Kalman filter gives NaN at every starting point. Look for missing regressors, or a "
        "singular covariance under filter_type='cholesky'; or set initval= on its parameters."
    )


def changes_in_time(system: System) -> list[bool]:
    """Tell which matrices have a leading axis of times."""
    return [matrix.ndim > n_axes for matrix, n_axes in zip(system, CORE_AXES, strict=True)]
