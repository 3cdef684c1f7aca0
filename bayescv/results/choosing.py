"""The choice of one model."""

from collections.abc import Collection

from bayescv.results.evidence import gap
from bayescv.results.ranking import Ranking, check_rule
from bayescv.results.record import Record
from bayescv.results.verdict import Verdict


def choose(
    record: Record,
    verdict: Verdict,
    cv: str | None,
    metric: str | None,
    rule: str | None,
    family: str | None,
) -> str:
    """Choose as `Result.select` says."""
    among: Collection[str] = record.models if family is None else record.family(family)
    if metric is None:
        by_mse = record.ranking(record.scheme(cv, "mse", among), "mse", among)
        usable = len(by_mse.ranked) == len(by_mse.outcomes) or verdict.metric is None
        metric = "mse" if usable else str(verdict.metric)
        if cv in (None, verdict.cv):
            among = _not_worse_by(verdict, record, among)
    cv = record.scheme(cv, metric, among)
    if rule is not None:
        check_rule(rule)
    best = record.ranking(cv, metric, among).choose("min")
    if rule == "min":
        return best
    if rule is None:
        kin = next((members for members in record.families.values() if best in members), [best])
        among = [model for model in among if model in kin]
    return simplest(record, cv, record.ranking(cv, metric, among))


def simplest(record: Record, cv: str, ranking: Ranking) -> str:
    """Give the first model within one standard error of the best that is not clearly worse."""
    best, *_ = ranking.ranked
    near = ranking.within_one_se()
    return next(m for m in near if not gap(record, cv, ranking.metric, m, best).clear)


def _not_worse_by(verdict: Verdict, record: Record, among: Collection[str]) -> list[str]:
    """Leave out the models that the verdict's measure puts clearly behind the best of these."""
    cv, metric = verdict.cv, verdict.metric
    if cv is None or metric is None or not (ranked := record.ranking(cv, metric, among).ranked):
        return list(among)
    worse = {model for model in ranked if gap(record, cv, metric, model, ranked[0]).clear}
    return [model for model in among if model not in worse]
