"""From the user's ``cv`` to plans, checked against the models."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayescv.data.dataset import Dataset
from bayescv.errors import InputError, about_model
from bayescv.models.protocol import Learner, Model
from bayescv.schemes.base import Plan, Scheme
from bayescv.schemes.folds import FoldPlan, Folds
from bayescv.schemes.loo import LOO
from bayescv.schemes.waic import WAIC

DEFAULT_FOLDS = 10
DEFAULT_MOST_FITS = 500


def as_scheme(cv: Any, inner: bool = False) -> Scheme:
    """Give the scheme that an integer, a splitter or index pairs stand for."""
    scheme = cv if isinstance(cv, Scheme) else Folds(cv)
    return replace(scheme, _inner=True) if inner and isinstance(scheme, Folds) else scheme


def make_plans(cv: Any, data: Dataset, seed: int) -> dict[str, Plan]:
    """Lay each scheme over the data."""
    if cv is None:
        folds = Folds(min(DEFAULT_FOLDS, data.n_units)).plan(data, seed)
        assert isinstance(folds, FoldPlan)
        # Nobody asked for this K, so a class with fewer rows is no reason to refuse.
        folds.k = None
        loo = LOO(_most_fits=DEFAULT_MOST_FITS)
        return {"kfold": folds, "loo": loo.plan(data, seed), "waic": WAIC().plan(data, seed)}
    if isinstance(cv, Mapping):
        if not cv or not all(isinstance(name, str) for name in cv):
            raise InputError("A dict as cv must map at least one text label to a scheme.")
        return {name: as_scheme(scheme).plan(data, seed) for name, scheme in cv.items()}
    plan = as_scheme(cv).plan(data, seed)
    return {"kfold" if plan.design.kind == "folds" else plan.design.kind: plan}


def check_plan(plan: Plan, models: Mapping[str, Model], data: Dataset) -> None:
    """Refuse learners that the plan's folds cannot support."""
    k = plan.k if isinstance(plan, FoldPlan) else None
    for label, model in models.items():
        if not isinstance(model, Learner):
            continue
        with about_model(label):
            for fold in plan.hardest:
                model.check(data, fold)
            if k and model.is_classifier and data.classes is not None and data.codes is not None:
                sizes = np.bincount(data.codes[data.rows])
                rarest = np.where(sizes > 0, sizes, k).argmin()
                if 0 < sizes[rarest] < k < data.n_units:
                    raise InputError(
                        f"the class {data.classes[rarest]} has {sizes[rarest]} rows, too rare for "
                        f"{k} stratified folds. Use fewer folds or LOO(), or merge the class."
                    )
