"""Find whether a model function learns from held-out rows, by building it on other data too."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from bayescv.data.dataset import HoldOut
from bayescv.data.inputs import take_rows
from bayescv.errors import InputError
from bayescv.models.bayesian.chains import Chains
from bayescv.models.bayesian.model import BayesianModel
from bayescv.models.bayesian.wrappers.base import unwrapped
from bayescv.models.rebuilt.builder import Builder
from bayescv.stats.draws import Need

# Models are compared at points this far from the start. Some have room only for the nearer ones.
WIDTHS = np.repeat([0.5, 0.01], 16)
TOLERANCE = 1e-7
USE_MASK = (
    "Write it as build(X, y, train): learn from X[train] and y[train], and return a model of all "
    "the rows."
)


def check_learns_nothing(
    model: BayesianModel, builder: Builder, X: Any, y: np.ndarray, train: np.ndarray
) -> None:
    """Refuse `model`, of all rows, unless it extends the model of the training rows alone."""
    rows = np.flatnonzero(train)
    alone, own = builder(take_rows(X, rows), y[rows], train[rows]), np.arange(len(rows))
    fault = "parameters"
    if (shared := _shared_parameters(alone, own, model, rows)) is not None:
        points = _points(model)
        draws, own_draws = _recentred(model, points), _recentred(alone, points[:, shared])
        prior, own_prior = _fixed_priors(model, draws), _fixed_priors(alone, own_draws)
        # The parameters of a new group or row bring terms of their own.
        is_larger = len(shared) < points.shape[1]
        if not (_contains(prior, own_prior) if is_larger else _same_sets(prior, own_prior)):
            fault = "priors"
        elif not agree(terms_of(model, draws, rows), terms_of(alone, own_draws, own)):
            fault = "training rows' terms"
        else:
            return
    raise InputError(
        f"its {fault} change when held-out rows are added, so its function learns from the rows "
        f"that it is given. {USE_MASK}"
    )


def check_ignores_response(
    model: BayesianModel,
    builder: Builder,
    X: Any,
    y: np.ndarray,
    train: np.ndarray,
    changed: np.ndarray,
    beyond: int = 0,
) -> None:
    """Refuse `model` if the responses of some held-out rows move anything but their own terms.

    They are replaced by a training row's. So if all are changed and nothing else moves, the fit is
    that of a model which never saw them. With `beyond`, +1 or -1, a value outside the training
    rows' range is tried first, so that a learned maximum or minimum shows in any fold.
    """
    beyond = 0 if model.response.n_classes else beyond
    other, rows = _with_other_response(builder, X, y, train, changed, beyond), np.arange(len(y))
    if model.traits.reads_past and not train[changed[0] :].any():
        # A forecast may read the rows before it.
        rows = rows[: changed[0] + 1]
    points, unchanged, fault = _points(model), np.setdiff1d(rows, changed), "its parameters"
    if len(unwrapped(other).start) == points.shape[1]:
        draws, others = _recentred(model, points), _recentred(other, points)
        if not _same_sets(_fixed_priors(model, draws), _fixed_priors(other, others)):
            fault = "its priors"
        elif not agree(terms_of(model, draws, unchanged), terms_of(other, others, unchanged)):
            fault = "the terms of other rows"
        elif not agree(_predictions(model, draws, rows), _predictions(other, others, rows)):
            fault = "its predictions"
        else:
            return
    remedy = "Learn from y[train] alone." if builder.takes_mask else USE_MASK
    raise InputError(
        f"its function peeks at held-out y: changing that moves {fault}. {remedy} Seed any step "
        "that is random. If it makes lags of y, use cv=LFO(min_train=...)."
    )


def _with_other_response(
    builder: Builder, X: Any, y: np.ndarray, train: np.ndarray, changed: np.ndarray, beyond: int
) -> BayesianModel:
    """Try the lowest training response, then others, as some rows may have bounds of their own."""
    rows = np.flatnonzero(train)
    rows = rows[np.argsort(y.reshape(len(y), -1)[rows, 0], kind="stable")]
    values = list(y[rows[[0, -1, len(rows) // 2]]])
    if beyond and y.dtype.kind in "if":
        values.insert(0, y[rows[-1 if beyond > 0 else 0]] + beyond * np.ptp(y, axis=0))
    for value in values:
        other = y.copy()
        other[changed] = value
        try:
            with warnings.catch_warnings(action="ignore"):
                return builder(X, other, train)
        except (ValueError, IndexError) as error:
            refusal = error
    raise InputError(f"it cannot be built with other held-out responses, as a check: {refusal}")


def _points(model: BayesianModel) -> np.ndarray:
    inner = unwrapped(model)
    moves = np.random.default_rng(0).uniform(-1, 1, (len(WIDTHS), len(inner.start)))
    return inner.start + moves * WIDTHS[:, None] * inner.continuous


def _fixed_priors(model: BayesianModel, draws: np.ndarray) -> np.ndarray:
    return unwrapped(model).terms_of_priors(draws)[0]


def _recentred(model: BayesianModel, draws: np.ndarray) -> np.ndarray:
    return unwrapped(model).recentred(draws, +1)


def _chains(draws: np.ndarray) -> Chains:
    return Chains(draws[None], len(draws), 0)


def terms_of(model: BayesianModel, draws: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Yield all that some rows give to a fit."""
    yield model.evaluator(_chains(draws))(rows, Need.DENSITY).log_lik
    if model.conditioner is not None:
        yield model.conditioner(_chains(draws))([HoldOut(rows, rows[:0])])[0].log_lik()
    for forest in unwrapped(model).forests:
        yield from (forest.X[rows], forest.Y[rows])


def _predictions(model: BayesianModel, draws: np.ndarray, rows: np.ndarray) -> Iterator[Any]:
    found = model.evaluator(_chains(draws))(rows, Need.MEAN | Need.SIGMA)
    yield from (found.mean, found.sigma)
    # These show a peek where there is no mean.
    for values in unwrapped(model).parameters_at(draws[0]):
        yield values[rows] if values.shape[:1] == model.patterns.shape else values
    yield from (forest.X[rows] for forest in unwrapped(model).forests)


def agree(first: Iterator[Any], second: Iterator[Any]) -> bool:
    """Compare arrays up to rounding, where both sides have them."""
    return all(
        np.allclose(one, other, rtol=TOLERANCE, atol=TOLERANCE, equal_nan=True)
        for one, other in zip(first, second, strict=True)
        if one is not None and other is not None
    )


def _contains(terms: np.ndarray, others: np.ndarray) -> bool:
    """Tell whether each of the other terms is among `terms`, in whatever order."""
    terms, others = (np.arcsinh(np.nan_to_num(one).clip(-1e100, 1e100)) for one in (terms, others))
    return bool((KDTree(terms).query(others, p=np.inf)[0] < TOLERANCE).all())


def _same_sets(terms: np.ndarray, others: np.ndarray) -> bool:
    return len(terms) == len(others) and _contains(terms, others)


def _shared_parameters(
    small: BayesianModel, small_rows: np.ndarray, large: BayesianModel, large_rows: np.ndarray
) -> np.ndarray | None:
    """Place the parameters of one model in another, which may number its groups otherwise.

    Within a variable, entries are paired by the first of the common rows that reads them. An
    entry that no row reads stays with its vector, since a joint prior ties it to the others.
    """
    own, others = unwrapped(small).entries, unwrapped(large).entries
    if own.keys() != others.keys() or any(own[name].size > others[name].size for name in own):
        return None
    own_first, first = _first_readers(small, small_rows), _first_readers(large, large_rows)
    shared = np.empty(len(own_first), dtype=int)
    for name in own:
        mine, theirs = own[name], others[name]
        is_read = own_first[mine] < len(small_rows)
        are_vectors = mine.ndim > 1 and mine.shape[-1] == theirs.shape[-1]
        width = mine.shape[-1] if are_vectors and is_read.any(-1).all() and not is_read.all() else 1
        mine, theirs = mine.reshape(-1, width), theirs.reshape(-1, width)
        in_order = theirs[np.argsort(first[theirs].min(axis=1), kind="stable")]
        shared[mine[np.argsort(own_first[mine].min(axis=1), kind="stable")]] = in_order[: len(mine)]
    return shared


def _first_readers(model: BayesianModel, rows: np.ndarray) -> np.ndarray:
    base = _points(model)[-1]
    draws = _recentred(model, np.vstack([base, base + np.eye(len(base))]))
    terms = next(terms_of(model, draws, rows))
    is_read = ~np.isclose(terms[:, 1:], terms[:, :1], rtol=1e-10, atol=1e-10)
    return np.where(is_read.any(axis=0), is_read.argmax(axis=0), len(rows))
