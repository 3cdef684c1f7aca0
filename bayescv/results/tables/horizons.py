"""The errors of forecasts at each time ahead."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayescv.errors import InputError
from bayescv.results.outcome import Scores
from bayescv.results.ranking import Ranking
from bayescv.results.record import Record
from bayescv.results.table import score_columns


def horizon_scheme(record: Record, cv: str | None) -> str:
    """Check a scheme of forecasts, or choose the one that looks furthest ahead."""
    if cv is None:
        cv = max(record.schemes, key=lambda name: record.designs[name].horizon)
    if record.designs[record.scheme(cv)].horizon == 1:
        raise InputError(
            f"The scheme {cv!r} does not forecast several times ahead. Compare with "
            "cv=LFO(min_train, horizon=...), and a horizon over 1."
        )
    if not horizon_metrics(record, cv):
        raise InputError(
            f"No model has an error at each time ahead under {cv!r}. See the findings; or, if the "
            "result comes from an older file, run compare again."
        )
    return cv


def horizon_metrics(record: Record, cv: str) -> list[str]:
    """List the metrics that some model has at each time ahead."""
    outcomes = record.under(cv).values()
    return [
        metric
        for metric in record.metrics
        if any(outcome.of(metric).by_horizon is not None for outcome in outcomes)
    ]


def horizon_table(record: Record, cv: str | None) -> pd.DataFrame:
    """Give scores at each time ahead, against the model that is best overall."""
    cv, rows = horizon_scheme(record, cv), {}
    for ahead in range(record.designs[cv].horizon):
        rankings = [_ranking_at(record, cv, name, ahead) for name in horizon_metrics(record, cv)]
        for model in record.under(cv):
            row: dict[str, float] = {}
            for ranking in rankings:
                row |= score_columns(ranking, model, record.ranking(cv, ranking.metric).ranked)
            rows[ahead + 1, model] = row | {"rmse": np.sqrt(row.get("mse", np.nan))}
    index = pd.MultiIndex.from_tuples(rows, names=["horizon", "model"])
    return pd.DataFrame(list(rows.values()), index=index)


def _ranking_at(record: Record, cv: str, metric: str, ahead: int) -> Ranking:
    outcomes = {}
    for model, outcome in record.under(cv).items():
        each = outcome.of(metric).by_horizon
        scores = {} if each is None else {metric: Scores(each[:, ahead])}
        outcomes[model] = replace(outcome, scores=scores)
    design = record.designs[cv]
    if design.weights_ahead is not None:
        design = replace(design, weights_ahead=design.weights_ahead[:, [ahead]])
    return Ranking(outcomes, design, metric, record.metrics[metric])
