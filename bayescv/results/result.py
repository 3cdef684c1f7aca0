"""The result of a comparison, as users hold it."""

import os
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import xarray as xr

from bayescv.data.columns import binned
from bayescv.errors import InputError
from bayescv.findings import Finding, listing
from bayescv.report.text import summary
from bayescv.results import storage, table
from bayescv.results.columns import Columns
from bayescv.results.decisions.choosing import choose
from bayescv.results.decisions.evidence import differences_from
from bayescv.results.decisions.influence import influence_of
from bayescv.results.decisions.optimism import optimism_of
from bayescv.results.decisions.verdict import Verdict, decide
from bayescv.results.fits import Fits, kept
from bayescv.results.for_arviz import elpd_data
from bayescv.results.labelled import labelled
from bayescv.results.record import Record
from bayescv.results.tables.calibration import calibration_table
from bayescv.results.tables.effects import Question, effect_of
from bayescv.results.tables.horizons import horizon_table
from bayescv.results.tables.outputs import output_table
from bayescv.results.tables.predictions import prediction_table
from bayescv.results.tables.thresholds import threshold_table
from bayescv.results.tables.weights import model_weights

if TYPE_CHECKING:
    from bayescv.report.document import Subject
    from bayescv.report.plots import Plots


class Result:
    """What `compare` found. Print it for a ranked table, the verdict and the findings.

    Wherever a method takes ``cv``, the default is the scheme that scores the most models,
    LFO before LOO before K-fold. It is never one that leaks in time, or that a finding undermines,
    while another is sound. `select` and `differences` default to the scheme that decides.
    """

    def __init__(self, record: Record, fits: Fits | None = None, X: Any = None) -> None:
        self._record, self._fits = record, fits
        self._column = Columns(record, fits, X)

    @cached_property
    def _table(self) -> pd.DataFrame:
        return table.main_table(self._record)

    @property
    def table(self) -> pd.DataFrame:
        """Every score, indexed by ``(model, cv)`` and never rounded.

        ELPD is a sum and higher is better; MSE is pooled over rows and lower is better. A
        difference is this model minus the best under the same scheme.
        """
        return self._table.copy(deep=False)

    @cached_property
    def pointwise(self) -> xr.Dataset:
        """Each row's values, over ``(model, cv, obs)``.

        The variables are ``elpd``, ``elpd_mcse``, ``prediction``, ``squared_error``, ``pit``,
        ``p_eff``, ``pareto_k``, ``source``, ``flagged``, ``unrepaired`` and any further metrics;
        ``interval_low`` and ``interval_high`` bound the held-out 90% predictive interval;
        ``elpd_first`` and ``prediction_first`` are the estimates from before any repair. With
        repeats, ``prediction`` is their average, and ``prediction_by_repeat`` has each one.
        """
        return labelled(self._record)

    @property
    def findings(self) -> list[Finding]:
        """What to be careful about, each with its cause and remedy."""
        return list(self._record.findings)

    @cached_property
    def verdict(self) -> Verdict:
        """Which model is best, if any is, and which to use, in fields and in words."""
        return decide(self._record)

    @property
    def fits(self) -> Mapping[str, Any]:
        """Each model's fit to all rows, a DataTree or an estimator, made on first use."""
        return kept(self._fits, "them")

    @property
    def choices(self) -> pd.DataFrame:
        """What each `Select` or search chose in each outer fold."""
        return table.choice_table(self._record)

    @cached_property
    def plot(self) -> "Plots":
        """The plots, such as ``result.plot.differences()``."""
        from bayescv.report.plots import Plots

        return Plots(self._record, self._column)

    def select(
        self,
        cv: str | None = None,
        metric: str | None = None,
        rule: str | None = None,
        *,
        family: str | None = None,
    ) -> str:
        """Choose a model. With no arguments, this is ``verdict.recommended``.

        Parameters
        ----------
        cv : str, optional
        metric : str, optional
            Any metric of the comparison. By default it is the one that decides.
        rule : {"one_se", "min"}, optional
            ``"min"`` takes the best score. ``"one_se"`` takes the first model, in the order
            given, whose score is within the best model's own pointwise standard error
            (``mse_se`` or ``elpd_se``) of it, and which is not shown to be worse; so give the
            simplest models first. The default takes the best score, and then applies
            ``"one_se"`` within that model's family.
        family : str, optional
            Choose only among this family's members.

        Returns
        -------
        str
            The model's label.
        """
        return choose(self._record, cv, metric, rule, family)

    def differences(
        self,
        cv: str | None = None,
        metric: str | None = None,
        reference: str | None = None,
        rope: float | None = None,
    ) -> pd.DataFrame:
        """Give each model's difference from a reference, with the evidence behind the verdict.

        Parameters
        ----------
        cv : str, optional
        metric : str, optional
            Any metric of the comparison. By default it is the one that decides.
        reference : str, optional
            By default the best model.
        rope : float, optional
            A gap too small to matter, on the metric's scale.

        Returns
        -------
        pandas.DataFrame
            ``diff`` and its paired ``se``; a cautious 95% interval from ``low`` to ``high``, and
            whether that is ``clear`` of 0; whether the sign is ``decided``; and ``p_worse``, with
            reasons to doubt it in ``diag_diff`` and ``diag_elpd``. With `rope`, also
            ``p_equivalent`` and a ``reading``.
        """
        return differences_from(self._record, cv, metric, reference, rope)

    def optimism(self, cv: str | None = None) -> pd.Series:
        """Say how much of the best score is the luck of having tried many models.

        Parameters
        ----------
        cv : str, optional
            By default the scheme that decides.

        Returns
        -------
        pandas.Series
            For the metric that decides: the best model's ``score``, the ``optimism`` that comes
            from having picked it, and the ``corrected`` score.
        """
        return optimism_of(self._record, cv)

    def influence(self, cv: str | None = None) -> pd.DataFrame:
        """Name the units that most move the gap between the leader and its nearest rival.

        Parameters
        ----------
        cv : str, optional
            By default the scheme that decides.

        Returns
        -------
        pandas.DataFrame
            For ten units, the weightiest first: the ``shift`` in the lead without each, that
            ``lead``, and whether the order ``survives``. ``joint_lead`` and ``joint_survives``
            leave out all so far that favour the leader. ``attrs`` names the ``leader`` and the
            ``rival``.
        """
        return influence_of(self._record, cv)

    def predict(
        self,
        X: Any,
        model: str | Mapping[str, float] | None = None,
        level: float = 0.9,
        cv: str | None = None,
    ) -> pd.DataFrame:
        """Predict new rows from the fit to all rows, on the scale of y.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or dict
            The new rows. For a PyMC model, the new values of its ``pm.Data`` by name. A new level
            of a varying effect is drawn from its population.
        model : str, mapping or pandas.Series, optional
            By default the one that `select` gives. Weights by label, such as those of `weights`,
            mix the models' distributions.
        level : float, default 0.9
            The share of new responses that the interval should hold.
        cv : str, optional
            The scheme to follow, by default the one that decides. It picks the default model and,
            if it has a window, the fit is to the last window of rows.

        Returns
        -------
        pandas.DataFrame
            With the index of `X`: the ``mean``, and a central predictive interval from ``low`` to
            ``high``, which are NaN for a model with no distribution. For classes, each class's
            probability. For several outputs, those three columns under each output's name.

        Raises
        ------
        InputError
            If a column is missing, a fixed level is new, or the model cannot read new rows.
        """
        return prediction_table(self._record, kept(self._fits, "predictions"), X, model, level, cv)

    def curve(self, family: str | None = None, cv: str | None = None) -> pd.DataFrame:
        """Give a family's scores, indexed by its parameters.

        Parameters
        ----------
        family : str, optional
            Needed if there are several.
        cv : str, optional

        Returns
        -------
        pandas.DataFrame
            The columns of `table`, ``train_mse`` among them. With two parameters,
            ``curve["mse"].unstack()`` is the two-way table.
        """
        return table.family_table(self._record, self._table, family, cv)

    def choice_shares(self, model: str | None = None, cv: str | None = None) -> pd.Series:
        """Give the share of outer folds that each candidate of a `Select` or search won.

        Parameters
        ----------
        model, cv : str, optional
            By default the first that made choices.

        Returns
        -------
        pandas.Series
        """
        return table.choice_shares(self._record, model, cv)

    def effect(
        self,
        column: Hashable,
        model: str | None = None,
        reference: Any = None,
        *,
        by: Any = None,
        bins: Any = None,
        reference_segment: Any = None,
        among: Any = None,
        higher_is_better: bool = True,
    ) -> pd.DataFrame:
        """Compare the levels of a column, such as the arms of an A/B test.

        The column is set to each level in all rows, and the mean response is averaged over the
        rows in each posterior draw. For binomial counts, that is a rate weighted by trials.

        Parameters
        ----------
        column : str or int
            A column of ``X`` or of a Bambi model's data, or the name of a ``pm.Data``.
        model : str, optional
            By default the one that `select` gives, if it reads the column and has posterior
            draws, and otherwise the best one that does.
        reference : optional
            The level to compare with; by default the first, in sorted or categorical order.
        by : str or array-like of shape (n_samples,), optional
            Give the effect in each segment of this column, or of these values. The model needs a
            term that lets the effect differ between them.
        bins : int or sequence of float, optional
            How to cut numbers in `by`, as for `Result.by`.
        reference_segment : optional
            The segment to compare the others with, or a number in its bin; by default the first.
        among : array-like of bool of shape (n_samples,), optional
            Average over these rows alone, for the effect in a segment. The model needs a term
            that lets the effect differ there.
        higher_is_better : bool, default True
            Set it to False for a response such as churn.

        Returns
        -------
        pandas.DataFrame
            For each level: its ``mean``; its ``diff`` from the reference, with a 95% interval
            from ``low`` to ``high``; that difference as a share of the reference's mean,
            ``lift``, from ``lift_low`` to ``lift_high``, which are NaN if that mean may be 0; its
            chance of being best, ``p_best``; its ``expected_loss`` against the best level; and
            the count ``n`` and raw mean ``observed`` of the rows, or trials, that had it.
            With `by`, the index is (segment, level), and ``segment_diff`` is ``diff`` less that
            in the reference segment, from ``segment_low`` to ``segment_high``.
            ``attrs["model"]`` names the model.

        Raises
        ------
        InputError
            If the column is continuous, or the model has no posterior, does not read the column,
            reads a copy of it, or cannot let its effect differ between the segments.
        """
        fits = kept(self._fits, "an effect")
        if by is None and not (bins is None and reference_segment is None):
            raise InputError("bins and reference_segment describe segments. Pass by= with them.")
        segments = None if by is None else binned(self._column(by), bins)
        asked = Question(
            column, model, reference, segments, reference_segment, among, higher_is_better
        )
        return effect_of(self._record, self.verdict, fits, asked)

    def by(self, column: Any, cv: str | None = None, *, bins: Any = None) -> pd.DataFrame:
        """Break the scores down by segment.

        Parameters
        ----------
        column : str or array-like of shape (n_samples,)
            A column of ``X`` or of a Bambi model's data, a ``pm.Data``, or one value for each row.
        cv : str, optional
        bins : int or sequence of float, optional
            For numbers: how many bins of about equal counts, or their edges. By default, numbers
            with over 20 distinct values get 5 bins.

        Returns
        -------
        pandas.DataFrame
            Indexed by segment and model. Differences are from the model that is best overall. A
            scorer, such as AUC, is computed in each fold and averaged.
        """
        return table.segment_table(
            self._record, binned(self._column(column), bins), self._record.scheme(cv)
        )

    def by_horizon(self, cv: str | None = None) -> pd.DataFrame:
        """Give the error of forecasts at each time ahead.

        Parameters
        ----------
        cv : str, optional
            By default the `LFO` with the longest horizon.

        Returns
        -------
        pandas.DataFrame
            MSE, RMSE and any other metric that is a mean over rows, indexed by ``horizon``, from
            1, and model. Differences are from the model that is best overall, and standard errors
            allow for overlapping forecasts.
        """
        return horizon_table(self._record, cv)

    def by_output(self, cv: str | None = None) -> pd.DataFrame:
        """Score each output of the response apart, in its own units.

        Parameters
        ----------
        cv : str, optional

        Returns
        -------
        pandas.DataFrame
            MSE, RMSE, bias, SEP, RPD and R², indexed by output and model. Differences are from the
            model that is best on that output.
        """
        return output_table(self._record, self._record.scheme(cv))

    def weights(
        self,
        cv: str | None = None,
        method: str = "stacking",
        *,
        models: Sequence[str] | None = None,
    ) -> pd.Series:
        """Give weights for averaging the models' predictive distributions.

        They are not the probabilities that the models are right. A sound model may get no weight
        because its twin has it all.

        Parameters
        ----------
        cv : str, optional
        method : {"stacking", "pseudo-bma+"}, default "stacking"
        models : sequence of str, optional
            By default all that have an ELPD.

        Returns
        -------
        pandas.Series
        """
        return model_weights(self._record, self._record.scheme(cv, "elpd", models), method, models)

    def calibration(self, cv: str | None = None) -> pd.DataFrame:
        """Check the held-out predictive distributions of a numeric response, refits included.

        Parameters
        ----------
        cv : str, optional

        Returns
        -------
        pandas.DataFrame
            How often the central 50, 80, 90 and 95% intervals cover the response, their mean
            widths, and the p-value of ArviZ's test that the PIT values are uniform.
        """
        return calibration_table(self._record, self._record.scheme(cv, "elpd"))

    def thresholds(
        self, model: str | None = None, cv: str | None = None, positive: Any = None
    ) -> pd.DataFrame:
        """Show what each threshold on a classifier's held-out probabilities would give.

        Parameters
        ----------
        model : str, optional
            By default the best one.
        cv : str, optional
        positive : optional
            The class to detect, against all others. By default the positive one of two.

        Returns
        -------
        pandas.DataFrame
            ``precision``, ``recall``, ``false_positive_rate``, ``f1``, ``accuracy``,
            ``share_flagged`` and the four counts, for the rows at or above each threshold. The best
            line is optimistic, since it is chosen on these rows.
        """
        return threshold_table(self._record, model, cv, positive)

    def to_arviz(
        self, cv: str | None = None, *, models: Sequence[str] | None = None
    ) -> dict[str, Any]:
        """Give the repaired ELPDs in the form that ``arviz.compare`` and ArviZ's plots take.

        ArviZ takes its points to be independent. So a point is a whole group where there are
        groups, and a block of forecasts where those overlap. A repaired row has a Pareto k of 0,
        and under LOO its first k is in ``influence_pareto_k``.

        Parameters
        ----------
        cv : str, optional
        models : sequence of str, optional
            By default all that have an ELPD.

        Returns
        -------
        dict of arviz.ELPDData
        """
        return elpd_data(self._record, self._record.scheme(cv, "elpd", models), models)

    def report(
        self,
        path: str | os.PathLike[str],
        effect: Any = None,
        notes: str | None = None,
        *,
        title: str = "Model comparison",
    ) -> Path:
        """Write a report for a colleague.

        Parameters
        ----------
        path : path
            ``.html`` gives one self-contained file. ``.md`` gives Markdown, with its figures in a
            folder beside it.
        effect : str or pandas.DataFrame, optional
            A column, or a table from `effect`. The report then leads with that decision.
        notes : str, optional
            The author's own words. Blank lines part paragraphs, and markup is shown as written.
        title : str, default "Model comparison"

        Returns
        -------
        pathlib.Path
        """
        from bayescv.report.document import write_document

        return write_document(Path(path), [self._as_subject(None, effect)], title, notes)

    def _as_subject(self, name: str | None, effect: Any) -> "Subject":
        from bayescv.report.document import Subject

        if effect is not None and not isinstance(effect, pd.DataFrame):
            effect = self.effect(effect)
        return Subject(name, self._record, self._table, self.verdict, effect, self._fits)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the result, less its fits and ``X``, to one netCDF file that `load` reads.

        Parameters
        ----------
        path : path

        Returns
        -------
        pathlib.Path
        """
        return storage.write(self._record, Path(path))

    def __repr__(self) -> str:
        return summary(self._record, self._table, self.verdict)

    def _repr_html_(self) -> str:
        from bayescv.report.document import render_inline

        return render_inline(self._record, self._table, self.verdict)


def write_report(
    path: str | os.PathLike[str],
    results: Mapping[str, Result],
    effect: Any = None,
    notes: str | None = None,
    *,
    title: str = "Experiment",
) -> Path:
    """Write one report on several outcomes of an experiment, with the decision for each on top.

    Parameters
    ----------
    path : path
        ``.html`` gives one self-contained file. ``.md`` gives Markdown, with its figures in a
        folder beside it.
    results : dict of Result
        By the name of each outcome, in the order to be shown.
    effect : str or dict, optional
        The column whose effect decides. Or, by outcome, a column or a table from `Result.effect`,
        which may be by segment. An outcome without one leads as `Result.report` would.
    notes : str, optional
        The author's own words. Blank lines part paragraphs, and markup is shown as written.
    title : str, default "Experiment"

    Returns
    -------
    pathlib.Path
    """
    from bayescv.report.document import write_document

    given = list(results.values()) if isinstance(results, Mapping) else []
    if not given or not all(isinstance(result, Result) for result in given):
        raise InputError(
            "Pass the results as a dict, such as {'revenue': result}, with at least one."
        )
    if isinstance(effect, pd.DataFrame) and len(results) > 1:
        raise InputError("A table is the effect on one outcome. Pass effect={name: table, ...}.")
    effects = effect if isinstance(effect, Mapping) else dict.fromkeys(results, effect)
    if unknown := [repr(name) for name in effects if name not in results]:
        raise InputError(
            f"effect names {listing(unknown)}, but the outcomes are {listing(list(results))}."
        )
    subjects = []
    for name, result in results.items():
        try:
            subjects.append(result._as_subject(str(name), effects.get(name)))
        except InputError as error:
            raise InputError(f"Outcome {name!r}: {error}") from error
    return write_document(Path(path), subjects, title, notes)


def load(path: str | os.PathLike[str]) -> Result:
    """Open a result that `Result.save` wrote, in this release or an earlier one.

    Parameters
    ----------
    path : path

    Returns
    -------
    Result

    Raises
    ------
    InputError
        If the file is damaged, is not a result, or comes from a newer release.
    """
    return Result(storage.read(Path(path)))
