"""What is built on the held-out densities: model weights, and ArviZ's objects."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayescv.errors import InputError
from bayescv.results.outcome import Design
from bayescv.results.ranking import Ranking
from bayescv.results.record import Record
from bayescv.stats.psis import k_threshold
from bayescv.stats.stacking import pseudo_bma_plus, stacking


def _with_densities(record: Record, cv: str, models: Sequence[str] | None) -> Ranking:
    outcomes = record.under(cv) if models is None else {m: record.outcome(m, cv) for m in models}
    ranking = Ranking(outcomes, record.designs[cv], "elpd")
    if not ranking.scored or (models is not None and len(ranking.scored) < len(outcomes)):
        raise InputError(f"This needs models with an ELPD under {cv!r}. See WithNoise.")
    if len(ranking.measures) > 1:
        raise InputError(
            "Probabilities and densities cannot be weighed against each other. Pass one kind as "
            f"models=, such as {max(ranking.measures, key=len)}."
        )
    return ranking


def _cluster_sums(values: np.ndarray, design: Design) -> np.ndarray:
    sample = design.sample()
    assert sample.clusters is not None
    return np.bincount(np.unique(sample.clusters, return_inverse=True)[1], sample.counts * values)


def model_weights(record: Record, cv: str, method: str, models: Sequence[str] | None) -> pd.Series:
    """Weigh the models that have a predictive density."""
    spelt = method.lower().replace("_", "-").replace("-plus", "+")
    if spelt not in ("stacking", "pseudo-bma+", "bb-pseudo-bma"):
        raise InputError(f"method must be 'stacking' or 'pseudo-bma+', not {method!r}.")
    ranking, design = _with_densities(record, cv, models), record.designs[cv]
    columns, counts = [ranking.values[model] for model in ranking.scored], ranking.sample.counts
    # A mixture is taken over what is predicted at once; a bootstrap, over what is independent.
    if design.clusters is not None and (design.joint or spelt != "stacking"):
        columns = [_cluster_sums(values, design) for values in columns]
        counts = np.ones(len(columns[0]))
    elpd = np.column_stack(columns)
    if spelt == "stacking":
        weights = stacking(elpd, counts)
    else:
        rng = np.random.default_rng(record.settings["seed"])
        weights = pseudo_bma_plus(elpd / (design.overlap + 1), counts, rng)
    return pd.Series(weights, index=pd.Index(ranking.scored, name="model"), name=method)


def elpd_data(record: Record, cv: str, models: Sequence[str] | None) -> dict[str, Any]:
    """Give one point for each independent unit, so that ArviZ's standard errors are ours."""
    from arviz_stats.utils import ELPDDataLOO, ELPDDataLOOKFold

    ranking, design = _with_densities(record, cv, models), record.designs[cv]
    sample = ranking.sample

    def points(values: np.ndarray, additive: bool = True) -> xr.DataArray:
        values = values[design.tested]
        if sample.clusters is not None:
            highest = pd.Series(values).groupby(sample.clusters).max().to_numpy()
            return xr.DataArray(
                _cluster_sums(values, design) if additive else highest, dims="group"
            )
        if (sample.counts > 1).any():
            return xr.DataArray(np.repeat(values, sample.counts.astype(int)), dims="trial")
        return xr.DataArray(values, {"obs": record.labels[record.positions[design.tested]]}, "obs")

    converted: dict[str, Any] = {}
    for model in ranking.scored:
        outcome, n_draws = ranking.outcomes[model], record.settings["draws"].get(model, 0)
        elpd = points(outcome.column("elpd"))
        fields: dict[str, Any] = {
            "elpd": ranking.scores[model],
            "se": ranking.se(model),
            "p": sample.total(outcome.column("p_eff")[design.tested]),
            "n_samples": n_draws,
            "n_data_points": elpd.size,
            "scale": "log",
            "warning": bool(len(outcome.marked("unrepaired"))),
            "good_k": k_threshold(n_draws) if n_draws else 0.7,
            "elpd_i": elpd,
        }
        if "pareto_k" in outcome.columns:
            fields["pareto_k"] = points(outcome.columns["pareto_k"], additive=False)
        if design.kind in ("loo", "waic"):
            converted[model] = ELPDDataLOO(**fields)
        else:
            converted[model] = ELPDDataLOOKFold(**fields, n_folds=design.n_folds)
    return converted
