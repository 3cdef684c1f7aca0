"""Scores, paired differences and choices among the models of one scheme."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from bayescv.errors import InputError
from bayescv.results.outcome import HIGHER_IS_BETTER, Design, Outcome

RULES = ("min", "one_se")


def check_rule(rule: str) -> None:
    """Refuse an unknown selection rule."""
    if rule not in RULES:
        raise InputError(f"rule must be 'min' or 'one_se', not {rule!r}.")


class Ranking:
    """One metric for each model. ELPD is a total, and any other metric is a mean."""

    def __init__(self, outcomes: Mapping[str, Outcome], design: Design, metric: str) -> None:
        self.outcomes, self.design, self.metric = outcomes, design, metric
        tested = design.tested
        self.sample = design.sample(tested)
        self.divisor = 1.0 if metric == "elpd" else self.sample.size
        self.sign = 1 if metric in HIGHER_IS_BETTER else -1
        self.values = {label: outcome.values(metric)[tested] for label, outcome in outcomes.items()}
        self.scores = {
            label: self.sample.total(values) / self.divisor for label, values in self.values.items()
        }
        self.scored = [label for label, score in self.scores.items() if not np.isnan(score)]

    @cached_property
    def measures(self) -> list[list[str]]:
        """The scored models, in sets whose scores are on one scale.

        A log probability and a log density are not: the density changes with the units of y.
        """
        if self.metric not in ("elpd", "log_score"):
            return [self.scored]
        sets: dict[bytes, list[str]] = {}
        unknown = []
        for label in self.scored:
            is_mass = self.outcomes[label].column("is_mass")[self.design.tested]
            if np.isnan(is_mass).any():
                unknown.append(label)
            else:
                sets.setdefault((is_mass > 0).tobytes(), []).append(label)
        if len(sets) <= 1:
            return [self.scored]
        return [*sets.values(), *([label] for label in unknown)]

    @cached_property
    def ranked(self) -> list[str]:
        """The models that can be compared, best first."""
        largest = max(self.measures, key=len)
        if len(largest) == 1 and len(self.measures) > 1:
            return []
        return sorted(largest, key=lambda label: -self.sign * self.scores[label])

    def se(self, label: str) -> float:
        """Give the standard error of a model's score."""
        return self._se(self.values[label], self.outcomes[label].scatter(self.metric))

    def _se(self, values: np.ndarray, scatter: np.ndarray) -> float:
        within = np.linalg.norm(scatter[self.design.tested])
        return float(np.hypot(self.sample.total_se(values), within)) / self.divisor

    def difference(self, label: str, reference: str) -> tuple[float, float]:
        """Give one score minus another, and the paired standard error."""
        if label == reference:
            return 0.0, 0.0
        with np.errstate(invalid="ignore"):
            paired = self.values[label] - self.values[reference]
            own, other = (self.outcomes[name].scatter(self.metric) for name in (label, reference))
            return self.sample.total(paired) / self.divisor, self._se(paired, own - other)

    def choose(self, rule: str) -> str:
        """Give the best model, or the first within the best one's standard error of it."""
        check_rule(rule)
        if not self.scored:
            raise InputError(f"No model has a score for {self.metric!r}. Choose another metric.")
        if len(self.measures) > 1:
            raise InputError(
                "Some of these models give probabilities and others densities, so their ELPDs "
                "cannot be ranked. Choose by metric='mse'."
            )
        best = self.ranked[0]
        slack = np.nan_to_num(self.se(best)) if rule == "one_se" else 0.0
        floor = self.sign * self.scores[best] - slack
        return next(label for label in self.scored if self.sign * self.scores[label] >= floor)
