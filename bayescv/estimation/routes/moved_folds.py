"""Reach each fold's posterior by moving the draws of one fit, and fit the folds that resist."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayescv.data.dataset import HoldOut
from bayescv.errors import while_fitting
from bayescv.estimation.costs import cheaper_than
from bayescv.estimation.fitting import score_move
from bayescv.estimation.obstacles import can_move_folds
from bayescv.estimation.routes.first_fit import first_estimates
from bayescv.estimation.routes.fits import fit_hold_outs
from bayescv.estimation.study import FULL_FIT, Answer, Estimate, Request, Study
from bayescv.models.bayesian.exploring.moving import Mover
from bayescv.models.bayesian.thinned import thinned
from bayescv.models.protocol import Diagnostics, Model
from bayescv.running.budget import give_back, take_spare
from bayescv.running.declining import attempts
from bayescv.schemes.base import Plan
from bayescv.schemes.splits import check_fold_count

# With fewer folds, a full fit that no move can use would add too much. The first fold's serves.
FOLDS_FOR_FULL_FIT = 7


def by_moving(
    models: Mapping[str, Model], plan: Plan, request: Request, study: Study
) -> dict[str, Answer]:
    """Move from the full fit, or from the first fold's."""
    able = {k: m for k, m in models.items() if study.may_move and can_move_folds(m, plan)}
    if not able:
        return {}
    check_fold_count(len(plan.hold_outs))
    from_full = {
        label: model
        for label, model in able.items()
        if (len(plan.hold_outs) >= FOLDS_FOR_FULL_FIT or model.stored_fit(plan.data))
        and (study.has_full_fit(label, model) or take_spare())
    }
    study.full_fits(from_full)
    from_first = {label: model for label, model in able.items() if label not in from_full}
    firsts = first_estimates(from_first, plan, request, study)
    answers: dict[str, Answer] = {}
    for label, model in able.items():
        moved = _Folds(label, model, plan, request, study, firsts.get(label))
        estimates = moved.estimates(are_paid=True)
        others = [number for number in range(len(plan.hold_outs)) if number not in estimates]
        study.runner.pace.expect(label, len(others), cheaper_than(plan))
        fitted = fit_hold_outs({label: model}, others, plan, request, study)[label]
        estimates |= {number: one for number, (_, one) in zip(others, fitted, strict=True)}
        answers[label] = moved.answer(estimates)
    return answers


def by_moves_alone(
    label: str, model: Model, plan: Plan, request: Request, study: Study
) -> Answer | None:
    """Answer for a plan whose fits a budget does not cover, if it turns out to need none."""
    if not (study.may_move and can_move_folds(model, plan)):
        return None
    if not (study.has_full_fit(label, model) or take_spare()):
        return None
    moved = _Folds(label, model, plan, request, study, None)
    estimates = moved.estimates(are_paid=False)
    return moved.answer(estimates) if len(estimates) == len(plan.hold_outs) else None


class _Folds:
    """One model's folds, as reached from the fit in `first`, or else from the full fit."""

    def __init__(
        self,
        label: str,
        model: Any,
        plan: Plan,
        request: Request,
        study: Study,
        first: Estimate | None,
    ) -> None:
        self.label, self.plan, self.request, self.study = label, plan, request, study
        self.first, data, fitted = first, plan.data, plan.data.in_sample
        if first is not None:
            fitted = HoldOut(data.rows, data.training_set(plan.hold_outs[0]).rows)
        self.fit = (first and first.fit) or study.full_fits({label: model})[label]
        with while_fitting(label, plan.name(0) if first else FULL_FIT):
            self.posterior = model.posterior(self.fit, data, fitted)
        # The model behind an estimator's draws numbers the observations in its own way.
        self.places = np.full(len(data.trials), -1)
        self.places[data.rows] = np.arange(len(data.rows))

    def estimates(self, are_paid: bool) -> dict[int, Estimate]:
        """Give those that need no further fit. `are_paid` says that a fit is set aside for each."""
        numbers, found = range(bool(self.first), len(self.plan.hold_outs)), {}
        if self.posterior is not None:
            found = attempts(partial(self._moved, self._movers()), numbers)
        if are_paid:
            give_back(len(found))
        near = {number: one for number, one in found.items() if not one.is_far}
        if len(near) < len(found) and not self.study.can_check(self.label):
            found = near
        return found | ({} if self.first is None else {0: replace(self.first, fit=None)})

    def answer(self, estimates: dict[int, Estimate]) -> Answer:
        """Put the estimates in order, with the news of a full fit that was moved."""
        if self.first is None:
            is_used = any(one.diagnostics.n_moves for one in estimates.values())
            news = self.fit.diagnostics if is_used else Diagnostics()
            news = replace(news, n_fits=self.study.charge(self.label))
            estimates[0] = replace(estimates[0], diagnostics=news + estimates[0].diagnostics)
        return [(one, estimates[number]) for number, one in enumerate(self.plan.hold_outs)]

    def _movers(self) -> list[Mover]:
        """Give the draws to try in turn. A Laplace fit's folds seldom need all of them."""
        model, chains, training = (
            self.posterior.model,
            self.posterior.chains,
            self.posterior.training,
        )
        if self.first is not None and self.plan.hold_outs[0].taken is not None:
            training = self._training(0)
        choices = [thinned(chains), chains] if chains.by_laplace else [chains]
        return [Mover(model, some, training) for some in choices]

    def _training(self, number: int) -> np.ndarray:
        data, training = self.plan.data, np.zeros(len(self.posterior.training))
        training[self.posterior.rows] = data.training_trials(self.plan.hold_outs[number])[data.rows]
        return training

    def _moved(self, movers: list[Mover], number: int) -> Estimate | None:
        hold_out, training = self.plan.hold_outs[number], self._training(number)
        tested = self.posterior.about(self.places[hold_out.test])
        for mover in movers:
            move = mover.to(mover.weighting_of(training))
            # A Laplace fit of its own costs less than the run of NUTS that would check a far move.
            if move is None or (move.is_far and self.posterior.chains.by_laplace):
                return None
            if (move := move.surveyed()) is None:
                return None
            request = self.request if mover is movers[-1] else replace(self.request, repairs=())
            if estimate := score_move(move, tested, self.plan.data, hold_out, request):
                return replace(estimate, carried=None)
        return None
