"""`evaluate`: score models under one plan."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from bayescv.estimation.collecting import Collector
from bayescv.estimation.costs import can_afford, out_of_reach
from bayescv.estimation.diagnosis import diagnose, switches_measure
from bayescv.estimation.obstacles import obstacle, sees_inside_forecast
from bayescv.estimation.rank_folds import rank_folds
from bayescv.estimation.repairs import REPAIRS
from bayescv.estimation.routes import ROUTES
from bayescv.estimation.routes.moved_folds import by_moves_alone
from bayescv.estimation.study import Answer, Request, Study
from bayescv.findings import Finding, listing
from bayescv.metrics.base import Metric
from bayescv.metrics.classes import with_decisions
from bayescv.metrics.folds import lack_a_class
from bayescv.models.bayesian.exploring.moving import Move
from bayescv.models.protocol import Diagnostics, Model, is_unchecked, predicts_classes
from bayescv.results.outcome import Outcome
from bayescv.schemes.base import Plan
from bayescv.stats.draws import Need
from bayescv.stats.pointwise import Pointwise


@dataclass(frozen=True)
class Evaluation:
    """The outcome of each model that could be scored, and what to be careful about.

    `moves` holds each model's furthest move, with its label. They are yet to be checked.
    """

    outcomes: dict[str, Outcome]
    findings: list[Finding]
    moves: list[tuple[str, Move]]


def evaluate(
    models: Mapping[str, Model],
    plan: Plan,
    metrics: Mapping[str, Metric],
    study: Study,
    needs: Need = Need.MEAN,
) -> Evaluation:
    """Give each model the first route that answers for it, then collect and diagnose."""
    for metric in metrics.values():
        needs |= metric.needs
    request = Request(needs, study.seed, plan.policy, tuple(REPAIRS))
    answers: dict[str, Answer] = {}
    for label, model in models.items():
        budget = study.budgets.get(label)
        if reason := obstacle(model, plan):
            answers[label] = reason
        elif budget:
            with study.spending_of(label) as alone:
                if reason := out_of_reach(budget, plan):
                    answers[label] = by_moves_alone(label, model, plan, request, alone) or reason
                else:
                    answers |= _answers({label: model}, plan, request, alone)
    others = {label: model for label, model in models.items() if label not in answers}
    answers |= _answers(others, plan, request, study)

    outcomes, findings, moves, collector = {}, [], [], None
    for label, model in models.items():
        if isinstance(answer := answers.pop(label), str):
            findings.append(Finding("not_computed", label, answer, cv=plan.label))
            continue
        values = Pointwise.joined([estimate.values for _, estimate in answer])
        news = Diagnostics.total([estimate.diagnostics for _, estimate in answer])
        hold_outs = [hold_out for hold_out, _ in answer]
        # On a million rows, a second copy of the values would count.
        del answer
        if sees_inside_forecast(model, plan):
            values = replace(values, prediction=None, prediction_first=None, crps=None)
        if Need.DECISION in needs:
            is_of_classes = predicts_classes(model, plan.data)
            values = (
                with_decisions(values, plan.data)
                if is_of_classes
                else replace(values, decision=None)
            )
        if news.furthest is not None:
            moves.append((label, news.furthest))
        if switches_measure(model, values, news.choices) or plan.has_weights_within:
            values = replace(values, elpd=np.full(len(values), np.nan))
        if collector is None or not collector.serves(hold_outs):
            collector = Collector(hold_outs, plan)
        scores, failures = collector.score(values, metrics)
        outcome = collector.collect(values, scores, news, metrics)
        outcomes[label] = replace(outcome, is_unchecked=True) if is_unchecked(model) else outcome
        findings += diagnose(label, model, outcome, news, plan, metrics)
        findings += [
            Finding("no_score", label, f"It has no {name}. {reason}", cv=plan.label)
            for name, reason in failures.items()
        ]
    ranking = {name: metric for name, metric in metrics.items() if metric.ranks_rows}
    if ranking and not plan.design.in_sample:
        scored = {label: models[label] for label in outcomes}
        return _with_ranks(Evaluation(outcomes, findings, moves), scored, plan, ranking, study)
    return Evaluation(outcomes, findings, moves)


def _with_ranks(
    evaluation: Evaluation,
    models: Mapping[str, Model],
    plan: Plan,
    metrics: Mapping[str, Metric],
    study: Study,
) -> Evaluation:
    """Take the metrics that rank rows from folds of their own, if the plan's will not do."""
    outcomes, names, design = dict(evaluation.outcomes), listing(list(metrics)), plan.design
    findings, moves = list(evaluation.findings), list(evaluation.moves)
    message = f"{names} cannot rank rows that were predicted by different fits."
    if not design.tests_singly:
        if not (n_lacking := sum(lack_a_class(plan.data, [one.test for one in plan.hold_outs]))):
            return evaluation
        message = (
            f"{names} cannot score the {n_lacking} of {design.n_folds} folds that lack a class."
        )
    if not (design.tests_singly or plan.is_dealt):
        message += " It rests on the others alone."
    elif (folds := rank_folds(plan, study.seed)) is None:
        message += " For a score, use TimeSeriesSplit."
    else:
        message += f" It comes from {folds.design.description}."
        able = {k: m for k, m in models.items() if can_afford(study.budgets.get(k), m, folds)}
        ranked = evaluate(able, folds, metrics, study)
        findings += [replace(f, cv=plan.label) for f in ranked.findings if f.code == "no_score"]
        for label, found in ranked.outcomes.items():
            own = outcomes[label]
            n_fits = (own.n_fits or 0) + (found.n_fits or 0)
            scores, n_moves = own.scores | found.scores, own.n_moves + found.n_moves
            outcomes[label] = replace(own, scores=scores, n_fits=n_fits, n_moves=n_moves)
        moves += ranked.moves
    noted = Finding("ranks_by_fold", None, message, cv=plan.label)
    return Evaluation(outcomes, [*findings, noted], moves)


def _answers(
    models: Mapping[str, Model], plan: Plan, request: Request, study: Study
) -> dict[str, Answer]:
    answers: dict[str, Answer] = {}
    for route in ROUTES:
        if left := {label: model for label, model in models.items() if label not in answers}:
            answers |= route(left, plan, request, study)
    return answers
