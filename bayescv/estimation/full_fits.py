"""Each model's fit to all the rows, and the training error that goes beside a family's curve."""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayescv.data.inputs import snapshot
from bayescv.errors import about_model, while_fitting
from bayescv.estimation.effects.level_means import level_draws, settable_column
from bayescv.estimation.predicting import predictions
from bayescv.estimation.study import FULL_FIT, Study
from bayescv.metrics.errors import squared_error
from bayescv.models.protocol import Fit, Intervening, Model, first_column
from bayescv.results.fits import Fits, LevelDraws, Segments
from bayescv.running.budget import spare_fits, take_spare
from bayescv.running.cores import using_cores
from bayescv.stats.draws import Need
from bayescv.stats.regression.svd import reusing_svd


class FullFits(Fits):
    """Full-data fits by label. Each is made when it is first asked for."""

    def __init__(self, models: Mapping[str, Model], study: Study) -> None:
        self._models = models
        # The user may change their arrays before asking for a fit.
        self._study = replace(study, data=replace(study.data, X=snapshot(study.data.X)))
        self._exported: dict[str, Any] = {}
        self._by_window: dict[int, Study] = {}

    def __getitem__(self, label: str) -> Any:
        if label not in self._exported:
            with self._fitted(label) as fit:
                self._exported[label] = self._models[label].export(fit)
        return self._exported[label]

    def _study_of(self, window: int | None) -> Study:
        if window is None:
            return self._study
        if window not in self._by_window:
            whole = self._study
            self._by_window[window] = Study(whole.data.latest(window), whole.runner, whole.seed)
        return self._by_window[window]

    @contextmanager
    def _fitted(self, label: str, window: int | None = None) -> Iterator[Fit]:
        """Give a model's full fit, and keep to the call's cores while it is used."""
        with using_cores(self._study.runner.n_jobs):
            yield self._study_of(window).full_fits({label: self._models[label]})[label]

    def column(self, name: Hashable) -> pd.Series | None:
        """Give each observation's value in a column that some model carries."""
        return first_column(self._models.values(), name, self._study.data)

    def predictions(
        self, shares: Mapping[str, float], X: Any, level: float, window: int | None
    ) -> tuple[np.ndarray, np.ndarray, Any]:
        """Predict from the fits, and make any that are missing."""
        return predictions(self._models, shares, self._study_of(window), X, level)

    def choice(self, label: str) -> str | None:
        """Give what a model that selects chose from all rows, unless a budget forbids the fit."""
        if label in self._study.budgets and label not in self._exported:
            return None
        with self._fitted(label) as fit:
            return next(iter(fit.diagnostics.choices), None)

    def level_draws(
        self, label: str, name: Hashable, segments: Segments, window: int | None
    ) -> LevelDraws:
        """Set a column to each level under one model, which is fitted only if it may read it."""
        model, data = self._models[label], self._study_of(window).data
        with about_model(label):
            values = settable_column(model, name, data)
        assert isinstance(model, Intervening)
        with self._fitted(label, window) as fit, about_model(label):
            return level_draws(model, fit, data, values, segments)

    def __iter__(self) -> Iterator[str]:
        return iter(self._models)

    def __len__(self) -> int:
        return len(self._models)

    def __contains__(self, label: object) -> bool:
        return label in self._models

    def __repr__(self) -> str:
        return f"<Fits of {', '.join(self)}>"


@reusing_svd()
def training_errors(models: Mapping[str, Model], study: Study) -> dict[str, float]:
    """Give the in-sample MSE of the models that have a mean."""
    data, errors = study.data, {}
    fits = study.full_fits({label: m for label, m in models.items() if label not in study.budgets})
    for label in models.keys() & study.budgets.keys():
        with study.spending_of(label) as alone:
            is_free = study.budgets[label].covers_full_fit or models[label].stored_fit(data)
            needed = 0 if is_free else models[label].cost(data) or 1
            if needed <= spare_fits():
                take_spare(needed)
                fits |= alone.full_fits({label: models[label]})
    for label, fit in fits.items():
        with while_fitting(label, FULL_FIT):
            prediction = models[label].predict(fit, data, data.in_sample, Need.MEAN).prediction
        if prediction is not None:
            squares = squared_error(prediction, data, data.rows)
            errors[label] = float(
                np.average(squares, weights=data.weighted(data.trials[data.rows], data.rows))
            )
    return errors
