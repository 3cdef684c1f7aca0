"""The choice of one model."""

from collections.abc import Collection

from bayescv.results.decisions.evidence import gap
from bayescv.results.ranking import Ranking, check_rule
from bayescv.results.record import Record


def choose(
    record: Record, cv: str | None, metric: str | None, rule: str | None, family: str | None
) -> str:
    """Choose as `Result.select` says."""
    among: Collection[str] = record.models if family is None else record.family(family)
    is_default = metric is None
    cv, metric = record.view(cv, metric, among)
    if is_default:
        # Where scores are on several scales, the default still answers, from the largest set.
        among = record.ranking(cv, metric, among).measures[0] or among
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
    """Give the first model within one standard error of the best that is not shown to be worse."""
    best, *_ = ranking.ranked
    near = ranking.within_one_se()
    return next(m for m in near if not gap(record, cv, ranking.metric, m, best).decided)
