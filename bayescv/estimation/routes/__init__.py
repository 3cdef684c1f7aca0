"""The ways to a first estimate. Each answers for the models it can, and the last for all."""

from collections.abc import Callable, Mapping

from bayescv.estimation.routes.closed_form import by_closed_form
from bayescv.estimation.routes.fits import by_fits
from bayescv.estimation.routes.forward import by_carrying_forward
from bayescv.estimation.routes.full_fit import by_psis, by_waic
from bayescv.estimation.routes.moved_folds import by_moving
from bayescv.estimation.study import Answer, Request, Study
from bayescv.models.protocol import Model
from bayescv.schemes.base import Plan

Route = Callable[[Mapping[str, Model], Plan, Request, Study], dict[str, Answer]]

ROUTES: list[Route] = [by_closed_form, by_waic, by_psis, by_carrying_forward, by_moving, by_fits]
