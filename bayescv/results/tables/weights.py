"""Weights for averaging the models' predictive distributions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayescv.errors import InputError
from bayescv.results.outcome import Design
from bayescv.results.ranking import Ranking
from bayescv.results.record import Record
from bayescv.stats.stacking import pseudo_bma_plus, stacking


def with_densities(record: Record, cv: str, models: Sequence[str] | None) -> Ranking:
    """Rank some models by ELPD, or all that have one, refusing any that are not comparable."""
    outcomes = record.under(cv) if models is None else {m: record.outcome(m, cv) for m in models}
    ranking = Ranking(outcomes, record.designs[cv], "elpd", record.metrics["elpd"])
    if not ranking.scored or (models is not None and len(ranking.scored) < len(outcomes)):
        raise InputError(f"This needs models with an ELPD under {cv!r}. See WithNoise.")
    if len(ranking.measures) > 1:
        raise InputError(
            "Probabilities, densities and unchecked densities cannot be weighed against each "
            f"other. Pass one kind as models=, such as {ranking.measures[0]}."
        )
    return ranking


def model_weights(record: Record, cv: str, method: str, models: Sequence[str] | None) -> pd.Series:
    """Weigh the models that have a predictive density."""
    spelt = method.lower().replace("_", "-").replace("-plus", "+")
    if spelt not in ("stacking", "pseudo-bma+", "bb-pseudo-bma"):
        raise InputError(f"method must be 'stacking' or 'pseudo-bma+', not {method!r}.")
    ranking = with_densities(record, cv, models)
    return pd.Series(
        weights_of(ranking, record.designs[cv], spelt, record.settings["seed"]),
        index=pd.Index(ranking.scored, name="model"),
        name=f"{method} weight, not a probability",
    )


def weights_of(ranking: Ranking, design: Design, method: str, seed: int) -> np.ndarray:
    """Weigh the models that a ranking by ELPD has scored."""
    columns, counts = [ranking.values[model] for model in ranking.scored], ranking.sample.masses
    # A mixture is taken over what is predicted at once; a bootstrap, over what is independent.
    if ranking.sample.clusters is not None and (design.joint or method != "stacking"):
        clusters = np.unique(ranking.sample.clusters, return_inverse=True)[1]
        columns = [np.bincount(clusters, counts * values) for values in columns]
        counts = np.ones(len(columns[0]))
    elpd = np.column_stack(columns)
    if method == "stacking":
        return stacking(elpd, counts)
    return pseudo_bma_plus(elpd / (design.overlap + 1), counts, np.random.default_rng(seed))
