"""What each threshold on a classifier's held-out probabilities gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayescv.data.response_kind import POSITIVE
from bayescv.errors import InputError
from bayescv.findings import listing
from bayescv.results.outcome import Predictions
from bayescv.results.record import Record
from bayescv.results.subsets import predictions_of
from bayescv.stats.uncertainty.auc import auc

# Holding out may take this much from the area under a curve, or a standard error if that is more.
SMALL_AREA = 0.02
# The furthest that leaving out one row is taken to move its own probability.
NEAR_TIE = 0.05


@dataclass(frozen=True)
class Curves:
    """Each model's table of thresholds, the scheme, and the class that is detected."""

    tables: dict[str, pd.DataFrame]
    cv: str
    positive: str


def threshold_table(
    record: Record, model: str | None, cv: str | None, positive: Any = None
) -> pd.DataFrame:
    """Give what `Result.thresholds` does."""
    curves = curves_of(record, model, cv, positive, 1)
    ((model, table),) = curves.tables.items()
    table.attrs = {"model": model, "cv": curves.cv, "positive": curves.positive}
    return table


def curves_of(
    record: Record, models: str | Sequence[str] | None, cv: str | None, positive: Any, most: int
) -> Curves:
    """Give the tables of some models, or of the `most` best that have probabilities."""
    column, is_flipped, name = _positive_class(record, positive)
    named = [models] if isinstance(models, str) else models
    if cv is None:
        # K-fold comes before LOO, as it does for any metric that ranks rows.
        def merit(scheme: str) -> tuple:
            design, able = record.designs[scheme], _with_probabilities(record, scheme)
            n_able = len(able if named is None else set(named) & set(able))
            unfit = not n_able, design.is_final, record.is_leaky(scheme)
            return unfit, -n_able, design.leaves_one_out, design.precedence

        cv = min(record.schemes, key=merit)
    able = _with_probabilities(record, record.scheme(cv))
    shown = able[:most] if named is None else list(named)
    if not shown or not set(shown) <= set(able):
        raise InputError(
            f"Thresholds need held-out probabilities. Under {cv!r}, the models with those are "
            f"{able}. CalibratedClassifierCV gives a classifier probabilities."
        )
    tables = {}
    for model in shown:
        if (read := _comparable_predictions(record, model, cv, column)) is not None:
            happened, chances, masses = _tests(record, cv, read, column)
            tables[model] = _table(happened != is_flipped, abs(is_flipped - chances), masses)
        elif named is not None or model == shown[0]:
            raise InputError(
                f"Under {cv!r}, holding rows out makes their class rarer in training, and the "
                f"probabilities of {model!r} vary too little to outweigh that. One threshold "
                "across its fits would understate it. Use stratified folds, such as cv=5."
            )
    return Curves(tables, cv, name)


def _positive_class(record: Record, positive: Any) -> tuple[int, bool, str]:
    """Give the column of the class to detect, whether it is that column's other class, its name."""
    if not record.classes:
        raise InputError("Thresholds and their curves need classifiers of one column of classes.")
    kind, names = record.settings.get("kind"), list(record.classes)
    labels: list[Any] = names
    if kind is not None:
        labels = kind.classes.tolist()
        names = [str(label) for label in kind.classes]
    if positive is None:
        # An older file names only the second of two classes.
        event = kind.event if kind is not None else 0 if names[0].lower() in POSITIVE else None
        if record.n_outputs > 1 or event is None:
            raise InputError(
                f"Say which class to detect, against all others. Pass positive=, from "
                f"{listing(labels)}."
            )
        place = event
    elif positive in labels or str(positive) in names:
        place = labels.index(positive) if positive in labels else names.index(str(positive))
    else:
        raise InputError(f"positive must be one of {listing(labels)}, not {positive!r}.")
    if record.n_outputs > 1:
        return place, False, names[place]
    return 0, place < len(names) - 1, names[place]


def _with_probabilities(record: Record, cv: str) -> list[str]:
    """List the models that give probabilities of classes, best first."""
    able = [
        model
        for model in record.ranking(cv, "mse").scored
        if record.outcomes[model, cv].values.elpd is not None
        and not len(record.outcomes[model, cv].marked("is_label"))
    ]
    ranked = record.ranking(*record.view(cv, None, able), able).ranked if able else []
    return list(dict.fromkeys([*ranked, *able]))


def _comparable_predictions(record: Record, model: str, cv: str, column: int) -> Predictions | None:
    """Give predictions that one threshold can be laid across, if there are any."""
    outcome = record.outcomes[model, cv]
    if (own := predictions_of(record, cv, outcome)) is None:
        raise InputError("This file lacks the predictions of each fold. Run compare again.")
    for_ranks = [
        scores.predictions
        for scores in outcome.scores.values()
        if scores.predictions is not None and scores.metric is not None and scores.metric.ranks_rows
    ]
    design = record.designs[cv]
    share = np.average(record.target[:, column], weights=design.masses)
    with np.errstate(divide="ignore"):
        se = 1 / np.sqrt(12 * design.trials.sum() * share * (1 - share))
    for read in (own, *for_ranks[:1]):
        if not _area_lost(record, cv, read, column) > max(SMALL_AREA, se):
            return read
    return None


def _tests(
    record: Record, cv: str, read: Predictions, column: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give each test's outcome, probability and mass. A row's repeats share its mass."""
    design, rows = record.designs[cv], read.tests.rows
    happened = record.target[rows, column] > 0
    if happened.all() or not happened.any():
        raise InputError(f"The rows that {cv!r} tests need both that class and another.")
    if (forecasts := read.tests.forecasts(design.weights)) is None:
        shares = read.tests.trials / np.bincount(rows, read.tests.trials)[rows]
        masses = shares * design.masses[rows]
    else:
        masses = forecasts.masses * design.masses.sum() / forecasts.masses.sum()
    return happened, read.values.filled("prediction")[:, column], masses


def _area_lost(record: Record, cv: str, read: Predictions, column: int) -> float:
    """Give how much AUC is lost because each fit leans away from the classes that it predicts."""
    design, tests = record.designs[cv], read.tests
    happened, chances, masses = _tests(record, cv, read, column)

    def area(shift: np.ndarray | float) -> float:
        return auc(happened, (chances + shift).round(12), masses)[0]

    if not design.looks_ahead:
        return 0.0
    weights = np.ones(len(design.trials)) if design.weights is None else design.weights
    areas, sets = [area(0)], tests.folds
    if sets is None and design.leaves_one_out and design.clusters is not None:
        sets = design.clusters[tests.rows]
    if sets is not None:
        # Give each fit back the base rate that its test rows took with them.
        held = tests.trials * weights[tests.rows]
        surprises = happened - np.average(happened, weights=masses)
        excess, sizes = (np.bincount(sets, one)[sets] for one in (held * surprises, held))
        if sizes.max() < held.sum() * (1 - 1e-9):
            areas.append(area(excess / (design.trials @ weights - sizes)))
    elif design.tests_singly:
        # Rows that one fit would tie are set a little apart, in the wrong order. Tie them again.
        for reach in np.geomspace(2 / design.trials.sum(), NEAR_TIE, 4):
            areas.append((area(reach * happened) + area(-reach * happened)) / 2)
    return max(areas) - areas[0]


def _table(happened: np.ndarray, chances: np.ndarray, masses: np.ndarray) -> pd.DataFrame:
    """Count the rows at or above each distinct probability, from the lowest threshold up."""
    thresholds, places = np.unique(chances, return_inverse=True)
    hits, alarms = (
        np.cumsum(np.bincount(places, masses * side)[::-1])[::-1] for side in (happened, ~happened)
    )
    misses, rejections, size = hits[0] - hits, alarms[0] - alarms, hits[0] + alarms[0]
    columns = {
        "precision": hits / (hits + alarms),
        "recall": hits / hits[0],
        "false_positive_rate": alarms / alarms[0],
        "f1": 2 * hits / (hits + alarms + hits[0]),
        "accuracy": (hits + rejections) / size,
        "share_flagged": (hits + alarms) / size,
        "tp": hits,
        "fp": alarms,
        "fn": misses,
        "tn": rejections,
    }
    return pd.DataFrame(columns, pd.Index(thresholds, name="threshold"))
