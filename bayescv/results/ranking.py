"""Scores, paired differences and choices among the models of one scheme."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from bayescv.errors import InputError
from bayescv.metrics.base import Scale
from bayescv.results.outcome import Design, Outcome, Scores

RULES = ("min", "one_se")
INCOMPARABLE = {
    "is_mass": "Some of these models give probabilities and others densities, so their ELPDs "
    "cannot be ranked. Choose by metric='mse'.",
    "is_label": "Some of these classifiers give only labels, whose errors cannot be ranked against "
    "those of probabilities. Choose by metric='error_rate'.",
}


def check_rule(rule: str) -> None:
    """Refuse an unknown selection rule."""
    if rule not in RULES:
        raise InputError(f"rule must be 'min' or 'one_se', not {rule!r}.")


class Ranking:
    """One metric for each model."""

    def __init__(
        self, outcomes: Mapping[str, Outcome], design: Design, metric: str, scale: Scale
    ) -> None:
        self.outcomes, self.design, self.metric, self.scale = outcomes, design, metric, scale
        tested = design.tested
        self.sample = design.sample(tested)
        self.divisor = 1.0 if scale.is_total else self.sample.size
        self.sign = 1 if scale.higher_is_better else -1
        self.values = {
            label: outcome.of(metric).pointwise[tested] for label, outcome in outcomes.items()
        }
        self.scores = {
            label: self.sample.total(values) / self.divisor for label, values in self.values.items()
        }
        self.scored = [label for label, score in self.scores.items() if not np.isnan(score)]

    @cached_property
    def measures(self) -> list[list[str]]:
        """The scored models, in sets whose scores are on one scale."""
        field = self.scale.comparable_by
        if field is None or all(getattr(o.values, field) is None for o in self.outcomes.values()):
            return [self.scored]
        sets: dict[bytes, list[str]] = {}
        unknown = []
        for label in self.scored:
            kind = self.outcomes[label].values.filled(field)[self.design.tested]
            if np.isnan(kind).any():
                unknown.append(label)
            else:
                sets.setdefault((kind > 0).tobytes(), []).append(label)
        if len(sets) <= 1:
            return [self.scored]
        return [*sets.values(), *([label] for label in unknown)]

    @cached_property
    def ranked(self) -> list[str]:
        """The models that can be compared, best first."""
        largest = max(self.measures, key=len)
        if len(largest) == 1 and len(self.measures) > 1:
            return []
        return sorted(largest, key=lambda label: -self.merit(label))

    def merit(self, label: str) -> float:
        """Give a model's score in a form that is higher for better models."""
        return self.sign * self._side(label) * self.scores[label]

    def _side(self, label: str) -> int:
        return -1 if self.scale.is_signed and self.scores[label] < 0 else 1

    def se(self, label: str) -> float:
        """Give the standard error of a model's score."""
        return self._se(self.outcomes[label].of(self.metric))

    def _se(self, scores: Scores) -> float:
        tested = self.design.tested
        within = 0.0 if scores.scatter is None else np.linalg.norm(scores.scatter[tested])
        between = self.sample.total_se(scores.pointwise[tested])
        return float(np.hypot(between, within)) / self.divisor

    def paired(self, label: str, reference: str) -> Scores:
        """Give one model's scores minus another's, or their sizes if they are signed."""
        return self._sizes(label) - self._sizes(reference)

    def _sizes(self, label: str) -> Scores:
        scores = self.outcomes[label].of(self.metric)
        return -scores if self._side(label) < 0 else scores

    def difference(self, label: str, reference: str) -> tuple[float, float]:
        """Give one score minus another, and the paired standard error."""
        if label == reference:
            return 0.0, 0.0
        paired = self.paired(label, reference)
        total = self.sample.total(paired.pointwise[self.design.tested])
        return total / self.divisor, self._se(paired)

    def within_one_se(self) -> list[str]:
        """Give the models, in their order, within the best one's own standard error of it."""
        best = self.ranked[0]
        floor = self.merit(best) - np.nan_to_num(self.se(best))
        return [label for label in self.scored if self.merit(label) >= floor]

    def choose(self, rule: str) -> str:
        """Give the best model, or the first within one standard error of it."""
        check_rule(rule)
        if not self.scored:
            raise InputError(f"No model has a score for {self.metric!r}. Choose another metric.")
        if len(self.measures) > 1:
            raise InputError(INCOMPARABLE[str(self.scale.comparable_by)])
        return self.ranked[0] if rule == "min" else self.within_one_se()[0]
