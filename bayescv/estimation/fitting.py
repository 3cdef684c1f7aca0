"""The job that fits a hold-out's training set and scores its test observations."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from bayescv.data.dataset import Dataset, HoldOut
from bayescv.errors import while_fitting
from bayescv.estimation.case import Case, Units
from bayescv.estimation.repairing import repaired
from bayescv.estimation.study import Estimate, Request
from bayescv.models.bayesian.exploring.moving import Move
from bayescv.models.bayesian.posterior import Posterior
from bayescv.models.protocol import (
    Composite,
    Diagnostics,
    Fit,
    Model,
    Reweighting,
    SharedFits,
    mixed_values,
)
from bayescv.running.budget import without_sampling
from bayescv.stats.draws import Need
from bayescv.stats.pointwise import FOLD
from bayescv.stats.regression.svd import reusing_svd


def hold_out_task(
    models: dict[str, Model],
    where: str,
    data: Dataset,
    hold_out: HoldOut,
    request: Request,
    including: np.ndarray | None = None,
    keep_fit: bool = False,
) -> dict[str, Estimate]:
    """Fit and score models that share work. `including` is as in `Case`."""
    estimates = {}
    with reusing_svd():
        for label, fit in _fits(models, where, data, hold_out, request.seed):
            with while_fitting(label, where):
                estimate = score_hold_out(models[label], fit, data, hold_out, request, including)
            estimates[label] = replace(estimate, fit=fit) if keep_fit else estimate
    return estimates


def _fits(
    models: dict[str, Any], where: str, data: Dataset, hold_out: HoldOut, seed: int
) -> Iterator[tuple[str, Fit]]:
    label, model = next(iter(models.items()))
    if isinstance(model, SharedFits):
        return model.fit_together(models, where, data, hold_out)
    with while_fitting(label, where):
        return iter([(label, model.fit(data.training_set(hold_out), seed))])


def score_hold_out(
    model: Model,
    fit: Fit,
    data: Dataset,
    hold_out: HoldOut,
    request: Request,
    including: np.ndarray | None = None,
) -> Estimate:
    """Score a hold-out from the fit to its training set, with any repairs."""
    estimate = _from_fit(model, fit, data, hold_out, request, including)
    return replace(estimate, diagnostics=fit.diagnostics + estimate.diagnostics)


def _from_fit(
    model: Model,
    fit: Fit,
    data: Dataset,
    hold_out: HoldOut,
    request: Request,
    including: np.ndarray | None = None,
) -> Estimate:
    """Give the values, with the news of their repairs alone."""
    if isinstance(model, Composite):
        parts = model.parts(fit, data)
        found = [_from_fit(part.model, part.fit, part.data, hold_out, request) for part in parts]
        values = mixed_values(parts, [one.values for one in found], hold_out)
        return Estimate(values, Diagnostics.total([one.diagnostics for one in found]))
    posterior = None
    if Need.DENSITY in request.needs and isinstance(model, Reweighting):
        posterior = model.posterior(fit, data, hold_out)
    if posterior is None:
        return Estimate(model.predict(fit, data, hold_out, request.needs))
    return _scored(posterior, data, hold_out, request, including=including)


def score_move(
    move: Move, tested: Posterior, data: Dataset, hold_out: HoldOut, request: Request
) -> Estimate | None:
    """Score a hold-out from moved draws; None if some of its rows would still need a sampler.

    `tested` is any posterior of the model that is about the test observations.
    """
    training, model = move.weighting.training, tested.model
    posterior = model.bearing_on(move.chains, training, tested.rows, tested.class_targets)
    if Need.DENSITY not in request.needs:
        estimate = Estimate(posterior.unseen(data.test_trials(hold_out), request.needs, False))
    else:
        with without_sampling():
            estimate = _scored(posterior, data, hold_out, request, move=move)
    if request.policy.refit and not estimate.is_settled:
        return None
    news = Diagnostics(n_moves=1, furthest=move, n_draws=posterior.chains.n_draws)
    return Estimate(estimate.values, news + estimate.diagnostics, carried=posterior)


def _scored(
    posterior: Posterior, data: Dataset, hold_out: HoldOut, request: Request, **at_hand: Any
) -> Estimate:
    trials, joint = data.test_trials(hold_out), hold_out.joint
    units = Units(np.zeros(len(trials)) if joint else posterior.patterns, trials, whole=joint)
    values = posterior.unseen(trials, request.needs, joint).from_source(FOLD)
    groups = None if data.groups is None else data.groups[hold_out.test]
    return repaired(Case(posterior, units, groups, joint, request, **at_hand), values)
