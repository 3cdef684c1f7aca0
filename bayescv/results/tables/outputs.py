"""Scores for each output of a response that has several."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayescv.data.dataset import Dataset
from bayescv.errors import InputError
from bayescv.metrics import BUILT_IN
from bayescv.results.outcome import Outcome, Scores
from bayescv.results.ranking import Ranking
from bayescv.results.record import Record
from bayescv.results.subsets import by_repeat
from bayescv.results.table import score_columns
from bayescv.stats.pointwise import MEAN, Merger, Pointwise

METRICS = ("mse", "rmse", "bias", "sep", "rpd", "r2")


def output_table(record: Record, cv: str) -> pd.DataFrame:
    """Give each model's scores on each output, and its gap from the best on that output."""
    design, rows = record.designs[cv], {}
    able = {model: record.outcomes[model, cv] for model in record.ranking(cv, "mse").scored}
    if record.classes or not able or design.horizon > 1:
        raise InputError(f"Scores by output need numbers predicted one row at a time under {cv!r}.")
    if design.n_repeats > 1 and any(o.values.prediction_by_repeat is None for o in able.values()):
        raise InputError("This file lacks the predictions of each repeat. Run compare again.")
    for column, name in enumerate(record.outputs):
        scored = {model: _of_output(record, cv, outcome, column) for model, outcome in able.items()}
        rankings = [Ranking(scored, design, metric, BUILT_IN[metric].scale) for metric in METRICS]
        for model in scored:
            columns = [score_columns(ranking, model, ranking.ranked) for ranking in rankings]
            rows[name, model] = {key: value for some in columns for key, value in some.items()}
    index = pd.MultiIndex.from_tuples(rows, names=["output", "model"])
    return pd.DataFrame(list(rows.values()), index=index)


def _of_output(record: Record, cv: str, outcome: Outcome, column: int) -> Outcome:
    """Score one column of each repeat's predictions, as if it were the whole response."""
    design, target, n = record.designs[cv], record.target[:, [column]], len(record.target)
    each = by_repeat(design, outcome)
    rows = each.tests.rows
    values = Pointwise(prediction=each.values.filled("prediction")[:, [column]])
    data = Dataset(
        None, target, target, record.labels, record.positions, design.trials, np.arange(n)
    )
    merge, scores = Merger(rows, np.ones(len(rows)), n), {}
    for name in METRICS:
        found = BUILT_IN[name].score(values, data, rows)
        assert found is not None
        scores[name] = Scores(BUILT_IN[name].pool(merge(found, MEAN), data, design.masses))
    return replace(outcome, scores=scores)
