"""From the user's ``cv`` and ``test`` to plans."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bayescv.data.dataset import Dataset
from bayescv.errors import InputError
from bayescv.schemes.base import Plan, Scheme
from bayescv.schemes.final import final_plan, set_aside
from bayescv.schemes.folds import Folds
from bayescv.schemes.loo import LOO
from bayescv.schemes.waic import WAIC

DEFAULT_FOLDS = 10
DEFAULT_MOST_FITS = 500


def as_scheme(cv: Any, inner: bool = False) -> Scheme:
    """Give the scheme that an integer, a splitter or index pairs stand for."""
    scheme = cv if isinstance(cv, Scheme) else Folds(cv)
    return replace(scheme, _inner=True) if inner and isinstance(scheme, Folds) else scheme


def make_plans(cv: Any, test: Any, all_data: Dataset, seed: int) -> tuple[Dataset, list[Plan]]:
    """Give the data less any test set, and each scheme laid over it, the test set last."""
    if test is None:
        return all_data, _plans_of(cv, all_data, seed)
    data, tested = set_aside(all_data, test)
    plans = _plans_of(cv, data, seed)
    window, *others = {plan.design.window for plan in plans}
    final = final_plan(all_data, data, tested, None if others else window)
    if any(plan.label == final.label for plan in plans):
        raise InputError("With test=, the label 'test' is taken. Give that scheme another.")
    return data, [*plans, final]


def _plans_of(cv: Any, data: Dataset, seed: int) -> list[Plan]:
    if cv is None:
        folds = Folds(min(DEFAULT_FOLDS, data.n_units)).plan(data, seed)
        return [
            # Nobody asked for this K, so a class with fewer rows is no reason to refuse.
            replace(folds, n_strata=None),
            replace(LOO().plan(data, seed), most_fits=DEFAULT_MOST_FITS),
            WAIC().plan(data, seed),
        ]
    if not isinstance(cv, Mapping):
        return [as_scheme(cv).plan(data, seed)]
    if not cv or not all(isinstance(label, str) for label in cv):
        raise InputError("A dict as cv must map at least one text label to a scheme.")
    return [replace(as_scheme(one).plan(data, seed), label=label) for label, one in cv.items()]
