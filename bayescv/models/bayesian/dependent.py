"""A posterior of rows that depend on each other, whose prediction turns on which are known."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bayescv.data.dataset import HoldOut
from bayescv.models.bayesian.posterior import Evaluator, Posterior
from bayescv.stats.draws import Draws, Need
from bayescv.stats.pointwise import Pointwise


@dataclass(frozen=True)
class Conditional:
    """A hold-out's test rows given its training rows, at every draw.

    Attributes
    ----------
    log_lik : callable
        Gives the log density of the rows together.
    evaluate : Evaluator
        For each row as a fold scores it.
    forecast : Evaluator
        For each row as a part of one forecast.
    """

    log_lik: Callable[[], np.ndarray]
    evaluate: Evaluator
    forecast: Evaluator


# Takes many hold-outs at once, since they may share most of the work. Each lists its `train`.
Conditioner = Callable[[Sequence[HoldOut]], list[Conditional]]


class DependentPosterior(Posterior):
    """Predicts whichever rows it is asked about from all the other known ones.

    At first the known rows are those of the training set.
    """

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        assert self.model.conditioner is not None
        self._condition = self.model.conditioner(self.chains)
        self._known = self.training > 0
        # Copies that are about other rows share it.
        self._found: dict[tuple[bytes, bytes], Conditional] = {}

    def given(self, training: np.ndarray) -> Self:
        """Predict from the rows of another training set."""
        other = copy(self)
        other._known = training > 0
        return other

    def prepare(self, hold_outs: Iterable[HoldOut]) -> None:
        """Condition on all their training sets in one pass over the draws."""
        self._conditionals(hold_outs)

    def log_lik(self, trials: np.ndarray) -> np.ndarray:
        """Give the joint density of the rows that have trials, which are all 1 or all -1."""
        kept = np.flatnonzero(trials)
        if not len(kept):
            return np.zeros(self.chains.n_draws)
        return trials[kept[0]] * self._conditionals([HoldOut(self.rows[kept])])[0].log_lik()

    def training_ratios(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """Take each set on its own if some rows leave, since the others were given them."""
        if (after >= before).all():
            return super().training_ratios(before, after)
        return super().training_ratios(0 * after, after) - super().training_ratios(
            0 * after, before
        )

    def unseen(self, trials: np.ndarray, needs: Need, joint: bool) -> Pointwise:
        """Score the rows given the others."""
        return Posterior.unseen(self._together(joint), trials, needs, joint)

    def weighted(
        self, log_weights: np.ndarray, trials: np.ndarray, needs: Need, joint: bool
    ) -> Pointwise:
        """Score the rows given the others."""
        return Posterior.weighted(self._together(joint), log_weights, trials, needs, joint)

    def each_left_out(self, needs: Need) -> Pointwise:
        """Score each row given all others, the rest of `rows` among them."""
        return Posterior.each_left_out(self._one_by_one(), needs)

    def waic(self) -> Pointwise:
        """Penalise each row's density given all others."""
        return Posterior.waic(self._one_by_one())

    def _together(self, joint: bool) -> Self:
        (found,) = self._conditionals([HoldOut(self.rows)])
        return self._evaluated_by(found.forecast if joint else found.evaluate)

    def _one_by_one(self) -> Self:
        each = self._conditionals([HoldOut(row) for row in self.rows[:, None]])
        found = dict(zip(self.rows, each, strict=True))

        def evaluate(rows: np.ndarray, needs: Need) -> Draws:
            return Draws.joined([found[row[0]].evaluate(row, needs) for row in rows[:, None]])

        return self._evaluated_by(evaluate)

    def _evaluated_by(self, evaluate: Evaluator) -> Self:
        other = copy(self)
        other._evaluate = evaluate
        return other

    def _conditionals(self, hold_outs: Iterable[HoldOut]) -> list[Conditional]:
        keys, new = [], {}
        for hold_out in hold_outs:
            known = self._known.copy()
            if hold_out.train is not None:
                known = np.isin(np.arange(len(known)), hold_out.train)
            known[hold_out.test] = False
            keys.append((hold_out.test.tobytes(), np.packbits(known).tobytes()))
            if keys[-1] not in self._found:
                new[keys[-1]] = replace(hold_out, train=np.flatnonzero(known))
        if new:
            self._found.update(zip(new, self._condition(list(new.values())), strict=True))
        return [self._found[key] for key in keys]
