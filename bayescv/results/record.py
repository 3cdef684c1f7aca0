"""Everything that a comparison found. Tables, plots and reports read this and nothing else."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayescv.errors import InputError
from bayescv.findings import Finding, listing
from bayescv.results.outcome import Design, Outcome
from bayescv.results.ranking import Ranking

# Schemes from the most to the least suited to deciding. A final test set must not decide.
PREFERENCE = ("lfo", "loo", "folds", "waic", "test")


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
    metrics : tuple of str
        The metrics beside ELPD and MSE.
    families : dict
        For each family, its members' parameters by their labels.
    train_mse : dict
        The in-sample MSE of family members.
    settings : dict
        ``seed``, ``unit``, ``versions``; by model, ``samplers``, ``draws`` and ``candidates``.
    """

    models: tuple[str, ...]
    designs: dict[str, Design]
    outcomes: dict[tuple[str, str], Outcome]
    labels: pd.Index
    positions: np.ndarray
    target: np.ndarray
    classes: list[str] | None
    metrics: tuple[str, ...]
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

    def ranking(self, cv: str, metric: str) -> Ranking:
        """Rank the models of one scheme."""
        if metric not in ("elpd", "mse", *self.metrics):
            raise InputError(
                f"metric must be one of {('elpd', 'mse', *self.metrics)}, not {metric!r}."
            )
        if (cv, metric) not in self._rankings:
            self._rankings[cv, metric] = Ranking(self.under(cv), self.designs[cv], metric)
        return self._rankings[cv, metric]

    def scheme(self, cv: str | None, metric: str = "mse", among: Any = None) -> str:
        """Check a scheme's label, or choose the scheme that scores the most of some models."""
        if cv is not None:
            if cv not in self.schemes:
                raise InputError(f"There is no scheme {cv!r}. Choose from {listing(self.schemes)}.")
            return cv
        among = set(self.models if among is None else among)

        def merit(name: str) -> tuple:
            kind = self.designs[name].kind
            scored = among.intersection(self.ranking(name, metric).scored)
            present = among.intersection(self.under(name))
            return kind == "test", -len(scored), -len(present), PREFERENCE.index(kind)

        return min(self.schemes, key=merit)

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
