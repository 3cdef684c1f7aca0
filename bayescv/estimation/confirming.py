"""`evaluate_all`: score models under all plans, and check their moves against the sampler.

Weights cannot show mass that no draw reaches. So each model's furthest move is compared with a run
of NUTS, and if the two disagree the model is scored again without any move. `compare` and `Select`
both go through here.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from bayescv.errors import while_fitting
from bayescv.estimation.costs import allot
from bayescv.estimation.diagnosis import of_fits
from bayescv.estimation.evaluation import Evaluation, evaluate
from bayescv.estimation.study import Study
from bayescv.findings import Finding
from bayescv.metrics.base import Metric
from bayescv.models.bayesian.chains import Chains
from bayescv.models.bayesian.exploring.moving import Move
from bayescv.models.protocol import Model
from bayescv.running.seeds import derive_seed
from bayescv.schemes.base import Plan
from bayescv.stats.draws import Need
from bayescv.stats.mcmc.convergence import have_one_distribution

WHERE = "the fit that checks its moved draws"
DISAGREED = (
    "A run of the sampler disagreed with its moved draws, so none of them were used. The scores "
    "come from sampler runs. Its posterior may have several modes or heavy tails."
)


def evaluate_all(
    models: Mapping[str, Model],
    plans: Sequence[Plan],
    metrics: Mapping[str, Metric],
    study: Study,
    needs: Need = Need.MEAN,
) -> dict[str, Evaluation]:
    """Give the evaluation under each plan, by its label."""
    found = {plan.label: evaluate(models, plan, metrics, study, needs) for plan in plans}
    moves = [(cv, label, move) for cv, one in found.items() for label, move in one.moves]
    furthest = {label: (cv, move) for cv, label, move in sorted(moves, key=lambda m: m[2].distance)}
    for label in models:
        if label not in furthest or not furthest[label][1].is_far:
            continue
        cv, move = furthest[label]
        chains = _sampled(label, move, study)
        n_fits = chains.n_runs
        if _agree(move, chains):
            found[cv].findings.extend(
                replace(finding, model=label, cv=cv) for finding in of_fits(chains.diagnostics)
            )
        else:
            n_fits += sum(
                e.outcomes[label].n_fits or 0 for e in found.values() if label in e.outcomes
            )
            alone = _without_moves(label, models[label], plans, study, n_fits)
            for plan in plans:
                again = evaluate({label: models[label]}, plan, metrics, alone, needs)
                found[plan.label] = _replacing(found[plan.label], label, again, list(models))
            found[cv].findings.append(Finding("moves_failed", label, DISAGREED))
        # A budget may no longer cover the plan that moved furthest.
        for one in (found[cv], *found.values()):
            if (own := one.outcomes.get(label)) is not None:
                one.outcomes[label] = replace(own, n_fits=(own.n_fits or 0) + n_fits)
                break
    return found


def _sampled(label: str, move: Move, study: Study) -> Chains:
    weighting = replace(move.weighting, needs_nuts=True)
    seed = derive_seed(study.seed, weighting.weights, "check")
    with study.spending_of(label) as own, while_fitting(label, WHERE):
        return own.draw(label, move.mover.model, weighting, seed, WHERE)


def _agree(move: Move, chains: Chains) -> bool:
    def features(points: np.ndarray) -> np.ndarray:
        """Give the parameters, the same along the move's own axes, and the log density."""
        points = points.reshape(-1, points.shape[-1])
        standard = np.linalg.solve(move.affine.axes.T, (points - move.affine.centre).T).T
        return np.column_stack([points, standard, move.surface(points)[0]])

    sampled = move.landscape.from_draws(chains.draws)
    return len(chains.modes) < 2 and have_one_distribution(features(move.points), features(sampled))


def _without_moves(
    label: str, model: Model, plans: Sequence[Plan], study: Study, n_spent: int
) -> Study:
    """Give the study in which to score a model again, with what is left of any budget."""
    budgets = {}
    if (budget := study.budgets.get(label)) is not None:
        # The full fit is set aside again, but is not made again.
        left = budget.max_fits - n_spent + budget.covers_full_fit
        budgets = allot({label: model}, plans, left, study.runner)
    return replace(study, budgets=budgets, may_move=False)


def _replacing(old: Evaluation, label: str, new: Evaluation, order: list[str]) -> Evaluation:
    outcomes = {k: outcome for k, outcome in old.outcomes.items() if k != label} | new.outcomes
    findings = [finding for finding in old.findings if finding.model != label] + new.findings
    return Evaluation({k: outcomes[k] for k in order if k in outcomes}, findings, [])
