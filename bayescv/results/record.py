"""Everything that a comparison found. Tables, plots and reports read this and nothing else."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from bayescv.errors import InputError
from bayescv.findings import Finding, listing
from bayescv.metrics.base import Scale
from bayescv.results.outcome import Design, Outcome
from bayescv.results.ranking import Ranking

LEAKS = ("lagged_response", "time_order")
UNDERMINING = ("unrepaired", "unaudited", "poor_fit", "noisy_refit", "waic_unreliable")
# Every result has these proper scores.
DEFAULT_METRICS = ("elpd", "mse")


@dataclass(frozen=True)
class Record:
    """The pointwise values of a comparison, and how they came about.

    Attributes
    ----------
    models : tuple of str
    designs : dict
        Each scheme's design, by its label.
    outcomes : dict
        By (model, scheme). Pairs that were not computed are absent.
    labels, positions, target
        As in `Dataset`.
    classes : list of str or None
        The classes whose indicators are in `target`; for two classes, the second alone.
    metrics : dict
        Each metric's scale, by its name. ELPD and MSE come first.
    families : dict
        For each family, its members' parameters by their labels.
    train_mse : dict
        The in-sample MSE of family members.
    settings : dict
        ``seed``, ``unit``, ``rank_by``, ``response``, ``outputs`` and ``versions``; by model,
        ``descriptions``, ``samplers``, ``candidates`` and, of those, the ``members`` that are
        in the comparison too. Since format 3, also the response's ``kind``, the names of any
        ``groups``, each PLS model's ``components``, and each family's ``real_parameters``.
    """

    models: tuple[str, ...]
    designs: dict[str, Design]
    outcomes: dict[tuple[str, str], Outcome]
    labels: pd.Index
    positions: np.ndarray
    target: np.ndarray
    classes: list[str] | None
    metrics: dict[str, Scale]
    families: dict[str, dict[str, dict[str, Any]]]
    train_mse: dict[str, float]
    settings: dict[str, Any]
    findings: tuple[Finding, ...] = ()
    _rankings: dict[tuple[str, str], Ranking] = field(default_factory=dict, repr=False)

    @property
    def schemes(self) -> list[str]:
        """The schemes under which any model was scored."""
        return [cv for cv in self.designs if self.under(cv)]

    def under(self, cv: str) -> dict[str, Outcome]:
        """Give the outcomes of one scheme, by model."""
        return {m: self.outcomes[m, cv] for m in self.models if (m, cv) in self.outcomes}

    @property
    def choosers(self) -> list[str]:
        """The models that chose among candidates in each fold."""
        return list(dict.fromkeys(m for (m, _), one in self.outcomes.items() if one.choices))

    @property
    def further_metrics(self) -> list[str]:
        """The metrics beside ELPD and MSE."""
        return [name for name in self.metrics if name not in DEFAULT_METRICS]

    @property
    def outputs(self) -> list[Any]:
        """The name of each column of a prediction."""
        return self.classes or self.settings.get("outputs") or list(range(self.n_outputs))

    @cached_property
    def has_classes(self) -> bool:
        """Whether the response is of classes, even if regressors predict it."""
        return self.classes is not None or len(np.unique(self.target)) == 2

    def is_blind_to_confidence(self, metric: str) -> bool:
        """Tell whether a metric may judge only the order of rows, or the classes chosen."""
        return self.metrics[metric].is_blind and self.has_classes

    def title(self, metric: str) -> str:
        """Write a metric's name as it stands in a sentence."""
        return self.metrics[metric].title or metric

    @property
    def n_outputs(self) -> int:
        """The columns of a prediction."""
        return self.target.shape[1]

    def ranking(self, cv: str, metric: str, among: Collection[str] | None = None) -> Ranking:
        """Rank the models of one scheme, or some of them."""
        if metric not in self.metrics:
            raise InputError(f"metric must be one of {tuple(self.metrics)}, not {metric!r}.")
        if among is None and (cv, metric) in self._rankings:
            return self._rankings[cv, metric]
        outcomes = {m: one for m, one in self.under(cv).items() if among is None or m in among}
        untie = partial(self._untied, cv, [name for name in DEFAULT_METRICS if name != metric])
        ranking = Ranking(outcomes, self.designs[cv], metric, self.metrics[metric], untie)
        if among is None:
            self._rankings[cv, metric] = ranking
        return ranking

    def _untied(self, cv: str, metrics: list[str], level: list[str]) -> list[str]:
        """Order models by the next metric that compares them; at last, by family and label."""
        if len(level) < 2:
            return level
        if not metrics:
            return sorted(level, key=lambda label: self._places.get(label, (label, 0)))
        ranking = self.ranking(cv, metrics[0])
        is_compared = any(set(level) <= set(alike) for alike in ranking.measures)
        levels = ranking.levels(level) if is_compared else [level]
        return [label for alike in levels for label in self._untied(cv, metrics[1:], alike)]

    @cached_property
    def _places(self) -> dict[str, tuple[str, int]]:
        families = self.families.items()
        return {m: (name, n) for name, members in families for n, m in enumerate(members)}

    def is_leaky(self, cv: str) -> bool:
        """Tell whether a scheme trains on later rows although a finding says that time matters."""
        timed = any(f.code in LEAKS and f.cv in (None, cv) for f in self.findings)
        return timed and self.designs[cv].looks_ahead

    def scheme(self, cv: str | None, metric: str | None = None, among: Any = None) -> str:
        """Check a scheme's label, or choose a sound one that scores the most of some models.

        Without a metric, it is for a table of all metrics, and must suit the one that decides.
        """
        if cv is not None:
            if cv not in self.schemes:
                raise InputError(f"There is no scheme {cv!r}. Choose from {listing(self.schemes)}.")
            return cv
        among = set(self.models if among is None else among)

        def merit(name: str) -> tuple:
            design, present = self.designs[name], among.intersection(self.under(name))
            scored = among.intersection(self.ranking(name, metric or "mse").scored)
            unfit = design.is_final, len(scored) < min(2, len(among)), self.is_leaky(name)
            doubts = design.in_sample, bool(self.doubts(name))
            tips = self._tips_labels(name, metric or self.deciding_metric)
            return unfit, -len(scored), -len(present), doubts, tips, design.precedence

        return min(self.schemes, key=merit)

    def _tips_labels(self, cv: str, metric: str) -> bool:
        """Without a row, its class is rarer in training, which can tip a label the other way."""
        return self.designs[cv].leaves_one_out and self.is_blind_to_confidence(metric)

    def main_metrics(self, first: str) -> list[str]:
        """Give a metric, and then ELPD and MSE where they say something else."""
        return list(
            dict.fromkeys([first, "elpd", first if self.metrics[first].follows_mse else "mse"])
        )

    def doubts(self, cv: str) -> list[str]:
        """Give the codes of the findings that undermine a scheme's scores."""
        codes = (*UNDERMINING, *LEAKS) if self.is_leaky(cv) else UNDERMINING
        return sorted({f.code for f in self.findings if f.code in codes and f.cv in (None, cv)})

    @cached_property
    def deciding_metric(self) -> str:
        """The metric that decides. It goes by which scores there are, not by their order."""
        if self.settings.get("rank_by") is not None:
            return self.settings["rank_by"]
        n_ranked = {
            metric: max(len(self.ranking(cv, metric).ranked) for cv in self.schemes)
            for metric in DEFAULT_METRICS
        }
        is_complete = n_ranked["elpd"] == len({model for model, _ in self.outcomes})
        if is_complete and not self.ruled_out_by_elpd:
            return "elpd"
        has_labels = any(len(outcome.marked("is_label")) for outcome in self.outcomes.values())
        if has_labels and "error_rate" in self.metrics:
            return "error_rate"
        return "elpd" if n_ranked["mse"] < min(2, n_ranked["elpd"]) else "mse"

    @cached_property
    def ruled_out_by_elpd(self) -> list[str]:
        """The models whose ELPD is minus infinity, which one row can make it, however they fit."""
        schemes = [cv for cv in self.schemes if not self.designs[cv].is_final]
        schemes = [cv for cv in schemes if not self.designs[cv].in_sample] or schemes
        scores = (self.ranking(cv, "elpd").scores.items() for cv in schemes)
        return sorted({model for some in scores for model, score in some if score == -np.inf})

    def view(self, cv: str | None, metric: str | None, among: Any = None) -> tuple[str, str]:
        """Fill in the scheme and the metric by which some models are best judged."""
        if metric is None:
            schemes = self.schemes if cv is None else [self.scheme(cv)]
            names = [self.deciding_metric, *self.metrics]
            scored = (m for m in names for s in schemes if self.ranking(s, m, among).scored)
            metric = next(scored, names[0])

        def merit(name: str) -> tuple:
            design, n_ranked = self.designs[name], len(self.ranking(name, metric, among).ranked)
            unfit = design.is_final, n_ranked < 2, self.is_leaky(name)
            doubts, tips = bool(self.doubts(name)), self._tips_labels(name, metric)
            return unfit, -n_ranked, design.in_sample, doubts, tips, design.precedence

        return min(self.schemes, key=merit) if cv is None else self.scheme(cv), metric

    def window(self, cv: str | None) -> int | None:
        """Give the window of a scheme, by default the deciding one, to which later fits keep."""
        return self.designs[self.view(cv, None)[0]].window

    def outcome(self, model: str, cv: str) -> Outcome:
        """Give one outcome, or say which there are."""
        if (model, cv) not in self.outcomes:
            raise InputError(
                f"There is no model {model!r} under {cv!r}. "
                f"Choose from {listing(list(self.under(cv)))}."
            )
        return self.outcomes[model, cv]

    def family(self, name: str | None) -> dict[str, dict[str, Any]]:
        """Give a family's parameters by member; the only family's if none is named."""
        if name is None and len(self.families) == 1:
            return next(iter(self.families.values()))
        if name is None or name not in self.families:
            known = f"Name one of {listing(list(self.families))}." if self.families else ""
            raise InputError(f"This needs one family(...) of the comparison. {known}".strip())
        return self.families[name]

    def by_observation(self, values: Any) -> pd.Series:
        """Spread one value for each row of the user's table over the observations."""
        if isinstance(values, pd.Series) and not values.index.equals(self.labels):
            covers = values.index.is_unique and self.labels.isin(values.index).all()
            if covers and not isinstance(self.labels, pd.RangeIndex):
                values = values.loc[self.labels]
            elif covers and len(values) == len(self.labels):
                raise InputError(
                    "The column's index is shuffled, and the result's rows have no labels to match "
                    "it by. Pass column.to_numpy(), in the order of the rows."
                )
        series = values if isinstance(values, pd.Series) else pd.Series(np.asarray(values).ravel())
        if len(series) != len(self.labels):
            raise InputError(
                f"The column has {len(series)} values for {len(self.labels)} rows. Pass one a row."
            )
        name = getattr(values, "name", None)
        return series.iloc[self.positions].reset_index(drop=True).rename(name)
