"""How many fits a call needs, and how a cap on them is shared out."""

from collections.abc import Collection, Mapping, Sequence

from bayescv.errors import InputError
from bayescv.estimation.obstacles import can_move_folds, can_reweight, obstacle
from bayescv.findings import counted
from bayescv.models.protocol import ClosedForm, Model
from bayescv.running.budget import Budget
from bayescv.running.runner import Runner
from bayescv.schemes.base import Plan


def uses_full_fit(model: Model, plan: Plan) -> bool:
    """Tell whether a model's scores under a plan come from its fit to all rows."""
    return (plan.design.leaves_one_out or plan.design.in_sample) and can_reweight(model, plan)


def needed_fits(model: Model, plan: Plan) -> int:
    """Count the fits without which a model has no score under a plan. Repairs come on top."""
    if obstacle(model, plan) or (uses_full_fit(model, plan) and model.stored_fit(plan.data)):
        return 0
    if uses_full_fit(model, plan) or (plan.design.grows and can_reweight(model, plan)):
        return 1
    is_too_many = plan.most_fits is not None and len(plan.hold_outs) > plan.most_fits
    return 0 if is_too_many else len(plan.hold_outs) * (model.cost(plan.data) or 1)


def _sure_fits(model: Model, plan: Plan) -> int:
    """Count the fits to give notice of. Folds that no move reaches are announced later."""
    return 1 if can_move_folds(model, plan) else needed_fits(model, plan)


def cheaper_than(plan: Plan) -> str:
    """Name a cheaper choice."""
    if plan.design.leaves_one_out:
        return "K-fold (cv=10) answers nearly the same question with 10 training sets."
    if plan.design.grows:
        return "TimeSeriesSplit(10) also forecasts forward, from 10 origins."
    return "Fewer folds, repeats or candidates cost less, and so does LOO() of a Bayesian model."


def by_urgency(plans: Sequence[Plan]) -> list[Plan]:
    """Order plans by their claim on a budget: a final test set, then those that would decide."""
    return sorted(plans, key=lambda plan: (not plan.design.is_final, plan.design.precedence))


def allot(
    models: Mapping[str, Model], plans: Sequence[Plan], max_fits: int | None, runner: Runner
) -> dict[str, Budget]:
    """Set aside each sampled model's needed fits, for as many plans as `max_fits` allows."""
    budgets: dict[str, Budget] = {}
    for label, model in models.items():
        if max_fits is None or not model.is_sampled:
            continue
        if model.cost(plans[0].data) is None:
            raise InputError(
                f"Model {label!r} samples inside another estimator, so its fits cannot be counted "
                "for max_fits. Let the sampled estimator end a pipeline, a GridSearchCV or a "
                "Select; or leave out max_fits."
            )
        budgets[label] = budget = Budget(label, max_fits, max_fits, runner)
        for plan in by_urgency(plans):
            is_full = uses_full_fit(model, plan)
            needed = 0 if is_full and budget.covers_full_fit else needed_fits(model, plan)
            if needed > budget.spare:
                budget.shortfalls[plan.label] = needed - budget.spare
            else:
                budget.spare -= needed
                budget.covers_full_fit |= is_full
                runner.pace.expect(
                    label, min(needed, _sure_fits(model, plan)), "A lower max_fits costs less."
                )
    return budgets


def can_afford(budget: Budget | None, model: Model, plan: Plan) -> bool:
    """Set aside the fits of a plan that was not foreseen, if a budget has that many to spare."""
    if budget is None:
        return True
    if (needed := needed_fits(model, plan)) > budget.spare:
        return False
    budget.spare -= needed
    return True


def out_of_reach(budget: Budget, plan: Plan) -> str | None:
    """Say so if a budget does not cover a plan."""
    if plan.label not in budget.shortfalls:
        return None
    more = counted(budget.shortfalls[plan.label], "more fit")
    return f"It needs at least {more} than max_fits allows. Raise max_fits."


def expect_fits(
    models: Mapping[str, Model], plans: Sequence[Plan], capped: Collection[str], runner: Runner
) -> None:
    """Give notice of the fits that models without a budget are sure to need."""
    for label, model in models.items():
        if label in capped:
            continue
        shared = [plan for plan in plans if uses_full_fit(model, plan)]
        for plan in [*(p for p in plans if not uses_full_fit(model, p)), *shared[:1]]:
            has_formula = isinstance(model, ClosedForm) and model.has_formula
            if not (has_formula and plan.design.leaves_one_out):
                runner.pace.expect(label, _sure_fits(model, plan), cheaper_than(plan))
