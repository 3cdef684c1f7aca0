"""Scores, paired differences and choices among the models of one scheme."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np

from bayescv.errors import InputError
from bayescv.metrics.base import Scale
from bayescv.results.outcome import Design, Outcome, Scores

RULES = ("min", "one_se")
ROUNDING = 1e-12
INCOMPARABLE = {
    "is_mass": "These ELPDs cannot be ranked: some models give probabilities and others densities, "
    "or some density is unchecked. Choose by metric='mse', or see the findings.",
    "is_label": "Some of these classifiers give only labels, whose errors cannot be ranked against "
    "those of probabilities. Choose by metric='error_rate'.",
}


def check_rule(rule: str) -> None:
    """Refuse an unknown selection rule."""
    if rule not in RULES:
        raise InputError(f"rule must be 'min' or 'one_se', not {rule!r}.")


class Ranking:
    """One metric for each model.

    `untie` orders models whose scores are level. Without it, they stay in the order given.
    """

    def __init__(
        self,
        outcomes: Mapping[str, Outcome],
        design: Design,
        metric: str,
        scale: Scale,
        untie: Callable[[list[str]], list[str]] = list,
    ) -> None:
        self.outcomes, self.design, self.metric, self.scale = outcomes, design, metric, scale
        self._untie = untie
        tested = design.tested
        self.sample = (design if scale.is_total else design.of_means).sample(tested)
        self.divisor = 1.0 if scale.is_total else self.sample.size
        self.sign = 1 if scale.higher_is_better else -1
        self.values = {
            label: outcome.of(metric).pointwise[tested] for label, outcome in outcomes.items()
        }
        self.scores = {
            label: self.sample.total(values) / self.divisor for label, values in self.values.items()
        }
        self.scored = [label for label, score in self.scores.items() if not np.isnan(score)]

    @property
    def title(self) -> str:
        """The metric as it stands in a sentence."""
        return self.scale.title or self.metric

    @cached_property
    def measures(self) -> list[list[str]]:
        """The scored models, in sets whose scores are on one scale."""
        field, sets, unknown, apart = self.scale.comparable_by, defaultdict(list), [], []
        if field is None:
            return [self.scored]
        for label in self.scored:
            outcome = self.outcomes[label]
            kind = outcome.values.filled(field)[self.design.tested]
            if outcome.is_unchecked and self.scale.is_log_density:
                apart.append([label])
            elif np.isnan(kind).any():
                unknown.append(label)
            else:
                sets[(kind > 0).tobytes()].append(label)
        if len(sets) > 1:
            found = [*sets.values(), *([label] for label in unknown)]
        else:
            found = [[label for label in self.scored if [label] not in apart]]
        # The largest comes first, whatever the order of the models.
        return sorted(filter(None, found + apart), key=lambda s: (-len(s), min(s))) or [[]]

    @cached_property
    def ranked(self) -> list[str]:
        """The models that can be compared, best first."""
        largest = self.measures[0]
        if len(largest) == 1 and len(self.measures) > 1:
            return []
        return [label for level in self.levels(largest) for label in self._untie(level)]

    def levels(self, labels: list[str]) -> list[list[str]]:
        """Put models in sets whose scores are level, from the best down."""
        found: list[list[str]] = []
        for label in sorted(labels, key=lambda label: -self.merit(label)):
            if not (found and self.are_level(found[-1][0], label)):
                found.append([])
            found[-1].append(label)
        return [sorted(level, key=labels.index) if level[1:] else level for level in found]

    def are_level(self, label: str, other: str) -> bool:
        """Tell whether two scores differ by rounding alone."""
        return math.isclose(self.merit(label), self.merit(other), rel_tol=ROUNDING)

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
        return 0.0 if self.are_level(label, reference) else total / self.divisor, self._se(paired)

    def within_one_se(self) -> list[str]:
        """Give the models, in their order, within the best one's own standard error of it."""
        best = self.ranked[0]
        floor = self.merit(best) - np.nan_to_num(self.se(best))
        return [
            label
            for label in self.scored
            if self.merit(label) >= floor or self.are_level(label, best)
        ]

    def choose(self, rule: str) -> str:
        """Give the best model, or the first within one standard error of it."""
        check_rule(rule)
        if not self.scored:
            raise InputError(f"No model has a score for {self.metric!r}. Choose another metric.")
        if len(self.measures) > 1:
            raise InputError(INCOMPARABLE[str(self.scale.comparable_by)])
        return self.ranked[0] if rule == "min" else self.within_one_se()[0]
