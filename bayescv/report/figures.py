"""The figures of a report: which ones a result calls for, drawn as SVG."""

import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain

import matplotlib
from matplotlib.figure import Figure

from bayescv.report.drawing.model_plots import differences, worth_drawing
from bayescv.report.drawing.style import height_for
from bayescv.report.plots import Plots, calibrated_models
from bayescv.report.tables import MANY
from bayescv.results.decisions.verdict import Verdict
from bayescv.results.record import Record
from bayescv.results.table import choice_shares
from bayescv.results.tables.horizons import horizon_metrics

WIDTH, HEIGHT = 4.9, 3.7
MAX_OF_A_KIND = 4
# Text stays text, so that the reader's browser finds a font for any script.
SETTINGS = {
    "svg.fonttype": "none",
    "svg.hashsalt": "bayescv",
    "font.size": 10.5,
    "text.usetex": False,
}


def draw_figures(
    record: Record, verdict: Verdict, first: Sequence[tuple[str, Callable, float]] = ()
) -> list[tuple[str, str]]:
    """Give captions and SVG. Without pyplot, the user's figures and backend are left alone."""
    drawn = []
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(SETTINGS)  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for caption, plot, height in chain(first, _wanted(record, verdict)):
            figure, buffer = Figure((WIDTH, height), layout="constrained"), io.StringIO()
            plot(ax=figure.subplots())
            figure.savefig(buffer, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
            svg = buffer.getvalue()
            drawn.append((caption, svg[svg.index("<svg") :]))
    return drawn


def _wanted(record: Record, verdict: Verdict) -> Iterator[tuple[str, Callable, float]]:
    plots, cv = Plots(record, record.by_observation), record.scheme(verdict.cv)
    gaps, curves = _gaps(record, verdict, cv), _curves(record, plots)
    yield from chain(curves, gaps) if len(record.models) > MANY else chain(gaps, curves)
    for scheme in record.schemes:
        if horizon_metrics(record, scheme):
            caption = "How the error grows as a forecast looks further ahead."
            yield caption, partial(plots.horizon, scheme), HEIGHT
    for model in record.choosers[:MAX_OF_A_KIND]:
        height = height_for(list(worth_drawing(choice_shares(record, model, None)).index))
        caption = "How stable the inner choice was from fold to fold."
        yield caption, partial(plots.selection, model), height
    if verdict.cv is not None:
        caption = "Where the best two models differ. A lead that rests on a few rows is fragile."
        # A row's share of a pooled metric, such as AUC, is on no scale that a reader knows.
        by_row = "mse" if record.metrics[str(verdict.metric)].is_pooled else verdict.metric
        if len(record.ranking(cv, str(by_row)).ranked) > 1:
            yield caption, partial(plots.contrast, cv=cv, metric=by_row), HEIGHT
    is_binary = record.classes and len(record.classes) == 1
    if verdict.recommended in record.ranking(cv, "mse").scored and not is_binary:
        caption = "Held-out predictions of the recommended model."
        yield caption, partial(plots.predictions, verdict.recommended, cv), HEIGHT
    if able := calibrated_models(record, cv):
        caption = (
            "Calibrated probabilities lie on the dashed line."
            if record.classes
            else "A shaded stretch shows intervals too wide, too narrow or off centre."
        )
        yield caption, partial(plots.calibration, cv=cv), HEIGHT + 0.1 * min(len(able), 6)
    sampled = dict.fromkeys(
        model for (model, _), o in record.outcomes.items() if len(o.marked("flagged"))
    )
    for model in list(sampled)[:MAX_OF_A_KIND]:
        caption = (
            "Pareto k as first estimated. Above the line, importance sampling cannot be trusted."
        )
        yield caption, partial(plots.pareto_k, model), HEIGHT
    folded = [name for name in record.schemes if record.designs[name].layout is not None]
    for scheme in [name for name in folded if not record.designs[name].is_final][:2]:
        yield "The rows that each fold trains and tests on.", partial(plots.folds, scheme), HEIGHT


def _gaps(record: Record, verdict: Verdict, cv: str) -> Iterator[tuple[str, Callable, float]]:
    metrics = record.main_metrics(verdict.metric or "elpd")
    ranked = {metric: record.ranking(cv, metric).ranked for metric in metrics}
    order = list(dict.fromkeys(model for models in ranked.values() for model in models))
    shown = [m for at, m in enumerate(order) if at < MANY or m == verdict.recommended]
    which = "Each model's" if shown == order else "The leading models'"
    for metric in metrics:
        if len(ranked[metric]) > 1:
            caption = (
                f"{which} {record.title(metric)} against the best. The thin bar is a cautious "
                "interval for the size of the gap."
            )
            plot = partial(differences, record=record, cv=cv, metric=metric, order=shown)
            yield caption, plot, height_for(shown)


def _curves(record: Record, plots: Plots) -> Iterator[tuple[str, Callable, float]]:
    for name, members in list(record.families.items())[:MAX_OF_A_KIND]:
        scheme, two_way = record.scheme(None, among=members), len(next(iter(members.values()))) == 2
        plot = plots.heatmap if two_way else plots.curve
        for metric in record.main_metrics(record.deciding_metric)[:2]:
            if members.keys() & record.ranking(scheme, metric).scored:
                caption = (
                    f"The family {name}. The one-SE choice is the simplest member within one "
                    "standard error of the best."
                )
                yield caption, partial(plot, name, scheme, metric), HEIGHT
