"""Leave-one-out: PSIS with refits, a closed form, or one fit for each unit."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from bayescv.data.dataset import Dataset, Fold
from bayescv.errors import InputError, while_fitting
from bayescv.models.protocol import Learner, Model, Scored
from bayescv.results.outcome import CLOSED_FORM, REFIT, Design
from bayescv.schemes.base import Answer, Plan, Scheme, Study, task_of
from bayescv.schemes.fitting import fit_folds
from bayescv.schemes.importance import ImportanceLOO
from bayescv.schemes.refitting import Repairs
from bayescv.schemes.splits import check_fold_count

CHEAPER = "K-fold (cv=10) answers nearly the same question with 10 training sets."


@dataclass(frozen=True)
class LOO(Scheme):
    """Leave one row out, or one group with ``groups``, or one trial with ``unit="trial"``.

    Bayesian models are scored by Pareto-smoothed importance sampling, then refitted for the units
    where that fails. Estimators use a closed form where one exists, and one fit a unit otherwise.

    Parameters
    ----------
    refit : bool, default True
        Whether to refit the units that need it. If not, they are reported as unrepaired.
    k_threshold : float, optional
        Refit exactly the units whose Pareto k is higher. By default the threshold is
        min(1 - 1 / log10(draws), 0.7), and noisy or suspect units are refitted as well.
    max_refits : int, optional
        The most units to refit for each model, highest k first.
    joint : bool, default False
        Score the joint density of a group's rows, and not each row's own.
    """

    refit: bool = True
    k_threshold: float | None = None
    max_refits: int | None = None
    joint: bool = False
    # The default `cv` does not start one fit for each unit past this many units.
    _most_fits: int | None = field(default=None, repr=False, kw_only=True)

    def __post_init__(self) -> None:
        Repairs(self.refit, self.k_threshold, self.max_refits)

    def plan(self, data: Dataset, seed: int) -> Plan:
        """Lay out the units."""
        if self.joint and data.groups is None:
            raise InputError("LOO(joint=True) scores a group's rows together. Pass groups=.")
        return _LOOPlan(self, data)


class _LOOPlan(Plan):
    def __init__(self, scheme: LOO, data: Dataset) -> None:
        self.scheme, self.data = scheme, data
        self.repairs = Repairs(scheme.refit, scheme.k_threshold, scheme.max_refits)
        total = int(data.trials.sum())
        if data.groups is None:
            sizes, rows = np.ones(1), data.rows[:1]
            if data.codes is not None:
                class_sizes = np.bincount(data.codes[data.rows])
                rows = data.rows[[np.argmin(class_sizes[data.codes[data.rows]])]]
            self.hardest = [Fold(rows)]
        else:
            members = data.members()
            sizes = np.array([data.trials[rows].sum() for rows in members])
            self.hardest = [Fold(members[int(sizes.argmax())])]
            if data.codes is not None:
                for code in np.unique(data.codes[data.rows]):
                    holders = np.unique(data.groups[data.rows][data.codes[data.rows] == code])
                    if len(holders) == 1:
                        self.hardest.append(Fold(data.rows[data.groups[data.rows] == holders[0]]))
        self.design = Design(
            kind="loo",
            description=f"leave-one-{data.unit}-out cross-validation",
            task=task_of(data, scheme.joint),
            counts=data.trials,
            train_sizes=(total - int(sizes.max()), total - int(sizes.min())),
            n_folds=data.n_units,
            clusters=data.groups,
            joint=scheme.joint,
        )

    def run(self, name: str, models: Mapping[str, Model], study: Study) -> dict[str, Answer]:
        bayesian = study.bayesian_forms(models)
        learners = {k: m for k, m in models.items() if isinstance(m, Learner) and k not in bayesian}
        answers = self._learners(name, learners, study)
        for label, fit in study.full_fits(bayesian).items():
            loo = ImportanceLOO(label, bayesian[label], fit, study, self.scheme.joint)
            answers[label] = [(Fold(self.data.rows), loo.repaired(self.repairs))]
        return answers

    def _learners(self, name: str, learners: dict[str, Learner], study: Study) -> dict[str, Answer]:
        data, most = self.data, self.scheme._most_fits
        answers: dict[str, Answer] = {}
        by_fits = {}
        for label, learner in learners.items():
            with while_fitting(label, f"the closed form under {name!r}"):
                closed = learner.closed_form_loo(data, study.wanted) if data.unit == "row" else None
            n_fits = data.n_units if closed is None else np.count_nonzero(~closed[1])
            if most is not None and n_fits > most:
                answers[label] = (
                    f"It has no closed form, and {n_fits:,} fits are more than the default cv "
                    f"starts unasked ({most}). Pass cv=LOO() to make them."
                )
            elif closed is None:
                by_fits[label] = learner
            else:
                columns = {key: values[closed[1]] for key, values in closed[0].items()}
                columns["source"] = np.full(closed[1].sum(), CLOSED_FORM)
                rest = self._refit({label: learner}, list(data.rows[~closed[1], None]), name, study)
                exact = [(Fold(data.rows[closed[1]]), Scored(columns))] if closed[1].any() else []
                answers[label] = [*exact, *rest[label]]
        if by_fits:
            check_fold_count(data.n_units)
            if data.by_trial and data.groups is None:
                folds = [Fold(rows, taken=np.ones(1)) for rows in data.members()]
                return answers | self._refit(by_fits, folds, name, study)
            answers |= self._refit(by_fits, data.members(), name, study)
        return answers

    def _refit(self, models: Mapping[str, Model], units: list, name: str, study: Study) -> dict:
        folds = [unit if isinstance(unit, Fold) else Fold(unit) for unit in units]

        def name_fold(number: int) -> str:
            return f"the fit without {self.data.name_unit(folds[number].test)} under {name!r}"

        title, joint = f"Scheme {name!r}", self.scheme.joint
        answers = fit_folds(models, folds, study, title, name_fold, self.repairs, joint, CHEAPER)
        for parts in answers.values():
            assert not isinstance(parts, str)
            for fold, scored in parts:
                scored.columns["source"] = np.full(len(fold.test), REFIT)
        return answers
