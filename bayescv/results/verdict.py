"""The comparison in plain words."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayescv.findings import listing
from bayescv.results.evidence import Gap, gap
from bayescv.results.record import LEAKS, Record

UNDERMINING = ("unrepaired", "unaudited", "poor_fit", "noisy_refit", "waic_unreliable")


@dataclass(frozen=True)
class Verdict:
    """What a comparison shows. ``str(verdict)`` is the whole text.

    Attributes
    ----------
    winner : str or None
        The model that is clearly better than every other, if there is one.
    contenders : tuple of str
        The leader, and the models that cannot be told apart from it.
    cv, metric : str or None
        What the verdict rests on.
    headline : str
    details : tuple of str
        The size of the gap, whether other metrics and schemes agree, and any caution.
    """

    winner: str | None
    contenders: tuple[str, ...]
    cv: str | None
    metric: str | None
    headline: str
    details: tuple[str, ...] = ()

    def __str__(self) -> str:
        return " ".join((self.headline, *self.details))


def metric_title(metric: str) -> str:
    """Write a metric's name as it stands in a sentence."""
    return {"elpd": "ELPD", "mse": "MSE", "error_rate": "error rate"}.get(metric, metric)


def _joined(names: list[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if 1 < len(names) <= 5 else listing(names, 5)


def _quoted(labels: list[str]) -> str:
    return _joined([f"'{label}'" for label in labels])


def _doubts(record: Record, cv: str) -> list[str]:
    """Give the codes of the findings that undermine a scheme's scores."""
    codes = (*UNDERMINING, *LEAKS) if record.is_leaky(cv) else UNDERMINING
    return sorted({f.code for f in record.findings if f.code in codes and f.cv in (None, cv)})


def _views(record: Record) -> list[tuple[str, str]]:
    """List the schemes and metrics that rank at least two models, the most telling first."""

    def merit(view: tuple[str, str]) -> tuple:
        cv, design = view[0], record.designs[view[0]]
        unfit, doubted = (design.is_final, record.is_leaky(cv)), bool(_doubts(record, cv))
        n_ranked = len(record.ranking(*view).ranked)
        return unfit, -n_ranked, design.in_sample, doubted, design.precedence

    metrics = ["elpd", "mse"]
    if "error_rate" in record.metrics and any(f.code == "labels_only" for f in record.findings):
        metrics.append("error_rate")
    views = [(cv, metric) for cv in record.schemes for metric in metrics]
    return sorted((view for view in views if len(record.ranking(*view).ranked) > 1), key=merit)


def _deciding(record: Record, views: list[tuple[str, str]]) -> tuple[str, str]:
    """Take the first view or, if only the other metric makes its leader clear, that one."""
    first = record.ranking(*views[0]).ranked
    for cv, metric in views:
        leader, *others = record.ranking(cv, metric).ranked
        alike = cv == views[0][0] and leader == first[0] and set(others) == set(first[1:])
        if alike and all(gap(record, cv, metric, other, leader).clear for other in others):
            return cv, metric
    return views[0]


def decide(record: Record) -> Verdict:
    """Name a winner only if its lead over every other model is clear."""
    views = _views(record)
    if not views:
        alone = len({model for model, _ in record.outcomes}) == 1
        headline = "Only one model was scored." if alone else "These models cannot be ranked."
        reason = () if alone else ("No scheme gives two of them a score on one scale.",)
        return Verdict(None, (), None, None, headline, reason)
    cv, metric = _deciding(record, views)
    best, *others = record.ranking(cv, metric).ranked
    gaps = {model: gap(record, cv, metric, model, best) for model in others}
    tied = [model for model in others if not gaps[model].clear]
    rival = (tied or others)[0]
    contenders = [best, *tied]
    headline = f"'{best}' predicts best."
    if len(tied) > 2:
        headline = f"'{best}' and {len(tied)} other models cannot be told apart."
    elif tied:
        headline = f"{_quoted(contenders)} cannot be told apart."
    details = [
        f"By {metric_title(metric)} under {cv}, '{best}' leads '{rival}' by "
        f"{_size(gaps[rival], metric)}, "
        + ("which is within the noise." if tied else "which is more than noise explains.")
    ]
    if tied and (worse := [model for model in others if model not in tied]):
        details.append(f"{_quoted(worse)} {'is' if len(worse) == 1 else 'are'} clearly worse.")
    if absent := [model for model in record.models if model not in (best, *others)]:
        details.append(f"This ranking leaves out {_quoted(absent)}.")
    details += _agreement(record, best, [view for view in views if view != (cv, metric)])
    if doubts := _doubts(record, cv):
        details.append(f"Do not act on this before reading the findings: {', '.join(doubts)}.")
    return Verdict(None if tied else best, tuple(contenders), cv, metric, headline, tuple(details))


def _size(found: Gap, metric: str) -> str:
    if np.isinf(found.difference):
        return "an infinite margin"
    digits = ".1f" if metric == "elpd" else ".3g"
    return f"{abs(found.difference):{digits}} (SE {found.se:{digits}})"


def _agreement(record: Record, best: str, views: list[tuple[str, str]]) -> Iterator[str]:
    """Say what the other metrics and schemes show, joining those that show the same."""
    alike: dict[str, dict[str, list[str]]] = {}
    for cv, metric in views:
        leader, *others = record.ranking(cv, metric).ranked
        rivals = [best] if best in others else others
        clear = all(gap(record, cv, metric, rival, leader).clear for rival in rivals)
        how = "clearly" if clear else "within the noise"
        if best in (leader, *others) and not any(
            gap(record, cv, metric, r, leader).difference for r in rivals
        ):
            reading = "they are level"
        elif leader == best:
            reading = f"'{best}' also leads, {how}"
        elif best in others:
            ending = "clearly: the measures disagree" if clear else how
            reading = f"'{leader}' leads '{best}', {ending}"
        else:
            reading = f"which cannot rank '{best}', '{leader}' leads {_quoted(others)}, {how}"
        alike.setdefault(reading, {}).setdefault(metric_title(metric), []).append(cv)
    for reading, seen in alike.items():
        names = [f"{metric} under {_joined(schemes)}" for metric, schemes in seen.items()]
        yield f"By {', and by '.join(names)}, {reading}."
