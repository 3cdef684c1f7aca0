"""Leave-one-out and WAIC by algebra."""

from collections.abc import Mapping

import numpy as np

from bayescv.data.dataset import HoldOut
from bayescv.errors import while_fitting
from bayescv.estimation.routes.fits import fit_hold_outs
from bayescv.estimation.study import Answer, Estimate, Request, Study
from bayescv.models.protocol import ClosedForm, Model
from bayescv.schemes.base import Plan
from bayescv.stats.pointwise import CLOSED_FORM, WAIC
from bayescv.stats.regression.svd import reusing_svd


@reusing_svd()
def by_closed_form(
    models: Mapping[str, Model], plan: Plan, request: Request, study: Study
) -> dict[str, Answer]:
    """Use a model's formula, and fit the rows on which it is not accurate."""
    data, design = plan.data, plan.design
    answers: dict[str, Answer] = {}
    for label, model in models.items():
        if not isinstance(model, ClosedForm) or data.unit != "row":
            continue
        with while_fitting(label, f"the closed form under {plan.label!r}"):
            waic = model.waic(data) if design.in_sample else None
            found = model.leave_one_out(data, request.needs) if design.leaves_one_out else None
        if waic is not None:
            answers[label] = [(data.in_sample, Estimate(waic.from_source(WAIC)))]
        if found is None:
            continue
        values, accurate = found
        others = np.flatnonzero(~accurate)
        if accurate.any() and (plan.most_fits is None or len(others) <= plan.most_fits):
            exact = Estimate(values.take(accurate).from_source(CLOSED_FORM))
            fitted = fit_hold_outs({label: model}, others, plan, request, study)[label]
            answers[label] = [(HoldOut(data.rows[accurate]), exact), *fitted]
    return answers
