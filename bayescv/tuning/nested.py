"""The learner behind `Select`: an inner comparison on each training set."""

from collections.abc import Iterator, Mapping
from typing import Any

from bayescv.data.alignment import align
from bayescv.data.dataset import Dataset, Fold
from bayescv.errors import InputError, while_fitting
from bayescv.models.protocol import BayesianModel, Learner, Model, Sampled, Scored
from bayescv.results.ranking import Ranking, check_rule
from bayescv.running.runner import Runner
from bayescv.schemes.base import Study
from bayescv.schemes.collecting import collect
from bayescv.schemes.metrics import Metrics
from bayescv.schemes.resolving import as_scheme, check_plan


class Selector(Learner):
    """Scores its candidates on the training rows alone, then predicts with the one it chose."""

    def __init__(
        self, candidates: dict[str, Model], cv: Any, rule: str, metric: Any, seed: int
    ) -> None:
        check_rule(rule)
        self.candidates, self.rule, self.seed = candidates, rule, seed
        self.scheme, self.metrics = as_scheme(cv, inner=True), Metrics.parse(metric)
        if not (isinstance(metric, str) or len(self.metrics.losses) == 1):
            raise InputError("Select needs one metric: a name, or {name: loss}.")
        self.metric = next(iter(self.metrics.losses), "elpd" if metric == "elpd" else "mse")
        self.wanted = self.metrics.wanted | ({"log_lik"} if self.metric == "elpd" else set())
        for label, model in candidates.items():
            if isinstance(model, BayesianModel) and not model.can_refit:
                raise InputError(
                    f"its candidate {label!r} is stored draws, which have seen every row. "
                    "Pass Bayes(model, idata)."
                )
            if "log_lik" in self.wanted and isinstance(model, Learner) and not model.has_density:
                raise InputError(
                    f"its candidate {label!r} has no predictive density, so it has no "
                    f"{self.metric}. Use metric='mse', or wrap it in WithNoise."
                )
        learners = [model for model in candidates.values() if isinstance(model, Learner)]
        self.is_classifier = bool(learners) and all(model.is_classifier for model in learners)
        self.sampler = next((m.sampler for m in candidates.values() if m.sampler), None)

    @property
    def has_density(self) -> bool:
        """Whether every candidate gives a predictive distribution."""
        return all(isinstance(m, BayesianModel) or m.has_density for m in self.candidates.values())

    def check(self, data: Dataset, fold: Fold) -> None:
        """Lay the inner scheme over this training set, and check the candidates against it."""
        training = data.training_set(fold)
        self.metrics.check(training)
        plan = self.scheme.plan(training, self.seed)
        if plan.design.kind == "waic" and self.metric != "elpd":
            raise InputError("WAIC gives only an ELPD. Use Select(..., metric='elpd').")
        check_plan(plan, self.candidates, training)

    def cost(self, data: Dataset) -> int:
        """Count the inner fits of all candidates."""
        n_folds = self.scheme.plan(data, self.seed).design.n_folds
        costs = (
            m.cost(data) * n_folds if isinstance(m, Learner) else 1
            for m in self.candidates.values()
        )
        return 1 + sum(costs)

    def choose(self, training: Dataset) -> tuple[Scored, Ranking, Study]:
        """Run the inner comparison. The first value holds the choice and the fits' diagnoses."""
        study = Study(training, Runner(), self.seed, self.metrics, self.wanted)
        plan, news, outcomes = self.scheme.plan(training, self.seed), Scored({}), {}
        answers = plan.run("inner", self.candidates, study)
        for label in self.candidates:
            parts = answers[label]
            if isinstance(parts, str):
                raise InputError(f"its candidate {label!r} cannot be scored. {parts}")
            outcomes[label] = collect(parts, plan.design, training, self.metrics)
            for _, scored in parts:
                news.absorb(scored)
        ranking = Ranking(outcomes, plan.design, self.metric)
        if unscored := outcomes.keys() - ranking.scored:
            raise InputError(f"its candidate {min(unscored)!r} has no {self.metric}.")
        news.choice = ranking.choose(self.rule)
        return news, ranking, study

    @classmethod
    def predict_together(
        cls, models: dict[str, Any], where: str, data: Dataset, fold: Fold, wanted: frozenset[str]
    ) -> dict[str, Scored | Sampled]:
        """Choose on the fold's training rows, and predict its test rows."""
        ((label, selector),) = models.items()
        with while_fitting(label, where):
            news, _, study = selector.choose(data.training_set(fold))
            name = str(news.choice)
            winner = selector.candidates[name]
            if isinstance(winner, BayesianModel):
                fit = study.full_fits({name: winner})[name]
                return {label: Sampled(winner, fit, study.data.trials, fold.test, news)}
            answer = winner.predict_together({name: winner}, where, data, fold, wanted)[name]
        scored = answer.news if isinstance(answer, Sampled) else answer
        scored.absorb(news)
        scored.choice = name
        return {label: answer}

    def fit_all(self, data: Dataset) -> Any:
        """Give the chosen candidate's label, its fit to all rows in use, and all inner scores."""
        news, ranking, study = self.choose(data)
        name = str(news.choice)
        winner = self.candidates[name]
        if isinstance(winner, Learner):
            fitted = winner.fit_all(data)
        else:
            fitted = winner.to_tree(study.full_fits({name: winner})[name])
        return news.choice, fitted, ranking.scores


def leaves(models: Mapping[str, Model]) -> Iterator[tuple[str, Model]]:
    """Give the models that do the fitting, those inside a selector included."""
    for label, model in models.items():
        if isinstance(model, Selector):
            yield from ((f"{label}[{name}]", leaf) for name, leaf in leaves(model.candidates))
        else:
            yield label, model


def shared_data(models: Mapping[str, Model], X: Any, y: Any, groups: Any) -> Dataset:
    """Check that all models describe the same rows, and tell each how its classes are scored."""
    found = dict(leaves(models))
    bayesian = {label: m for label, m in found.items() if isinstance(m, BayesianModel)}
    classifiers = {label: m.is_classifier for label, m in found.items() if isinstance(m, Learner)}
    data, responses = align(X, y, groups, {k: m.response for k, m in bayesian.items()}, classifiers)
    for label, model in bayesian.items():
        model.response = responses[label]
    return data
