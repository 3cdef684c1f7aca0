"""``result.plot``: picks what to draw, and opens axes where none are given."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayescv.errors import InputError
from bayescv.findings import listing
from bayescv.report.drawing import class_plots, model_plots, row_plots
from bayescv.report.drawing.intervals import interval_plot
from bayescv.report.drawing.style import MAX_LINES, PALETTE, height_for, new_axes
from bayescv.report.effects import plot_effect
from bayescv.results.record import Record
from bayescv.results.table import choice_shares
from bayescv.results.tables.horizons import horizon_metrics, horizon_scheme
from bayescv.results.tables.thresholds import curves_of


class Plots:
    """Matplotlib plots of a result. Each takes axes, or opens its own, and returns them.

    ``cv`` defaults to the scheme that scores the most models, and ``model`` to the best one.
    """

    def __init__(self, record: Record, column: Callable[[Any], pd.Series]) -> None:
        self._record, self._column = record, column

    def differences(self, cv: str | None = None, metric: str | None = None, ax: Any = None) -> Any:
        """Plot each model's difference from the best.

        Parameters
        ----------
        cv : str, optional
        metric : str, optional
            By default the one that decides, and ELPD or MSE beside it if the models have that.
        ax : Axes or sequence of Axes, optional
            One for each metric. At most the best 40 models are shown.

        Returns
        -------
        Axes, or an array of two
        """
        cv, first = self._record.view(cv, metric)
        ranked = {name: self._record.ranking(cv, name).ranked for name in (first, "elpd", "mse")}
        metrics = [name for name in ranked if ranked[name] and metric in (None, name)][:2]
        order = list(dict.fromkeys(m for models in ranked.values() for m in models))[:MAX_LINES]

        def draw(panel: Axes, name: str) -> Axes:
            return model_plots.differences(panel, self._record, cv, name, order)

        axes = _panels(draw, metrics, ax, height_for(order))
        for panel in np.ravel(axes)[1:] if ax is None else ():
            panel.tick_params(labelleft=False)
        return axes

    def curve(
        self,
        family: str | None = None,
        cv: str | None = None,
        metric: str | None = None,
        ax: Any = None,
    ) -> Any:
        """Plot a family's score and SE band, its training error, and the two choices.

        Parameters
        ----------
        family : str, optional
            Needed if there are several.
        cv : str, optional
        metric : str, optional
            By default the one that decides, and MSE or ELPD beside it if the family has that.
        ax : Axes or sequence of Axes, optional
            One for each metric.

        Returns
        -------
        Axes, or an array of two
        """
        record, members = self._record, self._record.family(family)
        cv, first = record.view(cv, metric, members)
        names = [metric] if metric else dict.fromkeys([first, "mse", "elpd"])
        metrics = [name for name in names if record.ranking(cv, name, members).scored][:2]
        return _panels(
            lambda panel, name: model_plots.curve(panel, record, members, cv, name), metrics, ax
        )

    def heatmap(
        self,
        family: str | None = None,
        cv: str | None = None,
        metric: str | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Plot a two-parameter family's scores as colours.

        Parameters
        ----------
        family, cv : str, optional
        metric : str, optional
            By default the one that decides.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        members = self._record.family(family)
        cv, metric = self._record.view(cv, metric, members)
        return model_plots.heatmap(ax or new_axes(), self._record, members, cv, metric)

    def horizon(
        self, cv: str | None = None, metric: str | None = None, ax: Axes | None = None
    ) -> Axes:
        """Plot the error of forecasts at each time ahead, for the best six models.

        Parameters
        ----------
        cv : str, optional
            By default the `LFO` with the longest horizon.
        metric : str, optional
            By default the one that decides, if it is a mean over rows, and otherwise MSE.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        record = self._record
        able = horizon_metrics(record, cv := horizon_scheme(record, cv))
        if metric is None:
            metric = record.deciding_metric if record.deciding_metric in able else able[0]
        if metric not in able:
            raise InputError(f"The metrics at each time ahead are {listing(able)}, not {metric!r}.")
        return model_plots.horizon(ax or new_axes(), record, cv, metric)

    def pareto_k(
        self, model: str | None = None, cv: str | None = None, ax: Axes | None = None
    ) -> Axes:
        """Plot each row's Pareto k, with refitted and unrepaired rows marked and labelled.

        Parameters
        ----------
        model : str, optional
            By default the one with the most flagged rows.
        cv : str, optional
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        record = self._record
        merits = {
            pair: (record.designs[pair[1]].repeats is None, len(one.marked("flagged")))
            for pair, one in record.outcomes.items()
            if one.values.pareto_k is not None
            and model in (None, pair[0])
            and cv in (None, pair[1])
        }
        if not merits:
            raise InputError("No such model has a Pareto k: it takes posterior draws.")
        return row_plots.pareto_k(ax or new_axes(), record, *max(merits, key=merits.__getitem__))

    def contrast(
        self,
        model: str | None = None,
        reference: str | None = None,
        by: Any = None,
        cv: str | None = None,
        metric: str | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Plot where two models differ: by row, along a covariate, or by segment.

        Parameters
        ----------
        model, reference : str, optional
            By default the best two.
        by : str or array-like of shape (n_samples,), optional
            A column of ``X``, or one value for each row. Numbers with over 10 distinct values
            are a covariate, and anything else is a segment.
        cv : str, optional
        metric : str, optional
            By default the one that decides, if it ranks both models.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        named = [label for label in (model, reference) if label is not None]
        for name in [metric] if metric else [self._record.deciding_metric, *self._record.metrics]:
            scheme = self._record.view(cv, name, named if len(named) == 2 else None)[0]
            ranked = self._record.ranking(scheme, name).ranked
            if len(ranked) > 1 and set(named) <= set(ranked):
                others = (label for label in ranked if label not in named)
                first = next(others) if model is None else model
                pair = (first, next(others) if reference is None else reference)
                column = None if by is None else self._column(by)
                return row_plots.contrast(
                    ax or new_axes(), self._record, pair, scheme, name, column
                )
        raise InputError("This needs two models whose scores can be compared. Check the labels.")

    def predictions(
        self, model: str | None = None, cv: str | None = None, ax: Axes | None = None
    ) -> Axes:
        """Plot held-out predictions against the response; for many classes, a confusion matrix.

        Parameters
        ----------
        model, cv : str, optional
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        model, cv = self._predictor(model, cv, "mse")
        return row_plots.predictions(ax or new_axes(), self._record, model, cv)

    def intervals(
        self,
        model: str | None = None,
        cv: str | None = None,
        level: float = 0.9,
        ax: Axes | None = None,
    ) -> Axes:
        """Plot each row's held-out predictive interval, and its response.

        Parameters
        ----------
        model, cv : str, optional
        level : {0.5, 0.8, 0.9, 0.95}, default 0.9
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        model, cv = self._predictor(model, cv, "elpd")
        return interval_plot(ax, self._record, model, cv, level)

    def _predictor(self, model: str | None, cv: str | None, metric: str) -> tuple[str, str]:
        """Fill in a scheme, and the best of the models that have a metric under it."""
        record = self._record
        cv = record.scheme(cv, metric, None if model is None else [model])
        able = record.ranking(cv, metric).scored or list(record.under(cv))
        return model or (record.ranking(*record.view(cv, None, able), able).ranked or able)[0], cv

    def calibration(
        self,
        models: str | Sequence[str] | None = None,
        cv: str | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Plot held-out PIT values against the uniform or, for classes, a reliability curve.

        Parameters
        ----------
        models : str or sequence of str, optional
            By default the best six that have a predictive distribution.
        cv : str, optional
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        record = self._record
        named = [models] if isinstance(models, str) else models
        cv = record.scheme(cv, "elpd", named)
        able = calibrated_models(record, cv)
        shown = able[: len(PALETTE)] if named is None else list(named)
        if not shown or not set(shown) <= set(able):
            raise InputError(f"Under {cv!r}, the models with a distribution to check are {able}.")
        draw = row_plots.reliability if record.classes else row_plots.pit
        return draw(ax or new_axes(), record, shown, cv)

    def roc(
        self,
        models: str | Sequence[str] | None = None,
        cv: str | None = None,
        positive: Any = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Plot recall against the false positive rate, over all thresholds.

        Parameters
        ----------
        models : str or sequence of str, optional
            By default the best six that give probabilities.
        cv : str, optional
        positive : optional
            The class to detect, against all others. By default the positive one of two.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        curves = curves_of(self._record, models, cv, positive, len(PALETTE))
        return class_plots.roc(ax or new_axes(), curves)

    def precision_recall(
        self,
        models: str | Sequence[str] | None = None,
        cv: str | None = None,
        positive: Any = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Plot precision against recall, over all thresholds.

        Parameters
        ----------
        models : str or sequence of str, optional
            By default the best six that give probabilities.
        cv : str, optional
        positive : optional
            The class to detect, against all others. By default the positive one of two.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        curves = curves_of(self._record, models, cv, positive, len(PALETTE))
        return class_plots.precision_recall(ax or new_axes(), curves)

    def folds(self, cv: str | None = None, ax: Axes | None = None) -> Axes:
        """Plot which rows each fold trains and tests on.

        Parameters
        ----------
        cv : str, optional
            By default the first scheme with folds.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        record = self._record
        with_folds = (name for name in record.schemes if record.designs[name].layout is not None)
        cv = record.scheme(next(with_folds, None) if cv is None else cv)
        return model_plots.folds(ax or new_axes(), record, cv)

    def selection(
        self, model: str | None = None, cv: str | None = None, ax: Axes | None = None
    ) -> Axes:
        """Plot how often each candidate won in nested cross-validation.

        Parameters
        ----------
        model, cv : str, optional
            By default the first that made choices.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        shares = choice_shares(self._record, model, cv)
        height = height_for(list(shares.index))
        return model_plots.selection(ax or new_axes(height=height), shares)

    def effect(self, effect: pd.DataFrame, ax: Axes | None = None) -> Axes:
        """Plot each level against the reference; for a table by segment, as a forest plot.

        Parameters
        ----------
        effect : pandas.DataFrame
            A whole table from `Result.effect`.
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        return plot_effect(effect, self._record.settings.get("response"), ax)


def calibrated_models(record: Record, cv: str) -> list[str]:
    """List the models whose calibration can be drawn, best first."""
    ranking, needed = record.ranking(cv, "elpd"), "prediction" if record.classes else "pit_high"
    able = [
        model
        for model in ranking.scored
        if not np.isnan(
            ranking.outcomes[model].values.filled(needed)[record.designs[cv].tested]
        ).any()
    ]
    return sorted(able, key=lambda model: -ranking.scores[model])


def _panels(draw: Callable[[Axes, str], Axes], metrics: list[str], ax: Any, *height: float) -> Any:
    """Draw one metric on each of the axes; a single one gets the first metric."""
    if not metrics:
        raise InputError("No model has that score under this scheme. Try another metric or cv.")
    ax = new_axes(len(metrics), *height) if ax is None else ax
    for panel, metric in zip(np.ravel(ax), metrics, strict=False):
        draw(panel, metric)
    return ax
