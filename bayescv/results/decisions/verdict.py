"""The comparison in plain words."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayescv.findings import listing
from bayescv.results.decisions.choosing import choose
from bayescv.results.decisions.evidence import Gap, gap
from bayescv.results.decisions.optimism import notable_optimism
from bayescv.results.record import Record
from bayescv.results.rounding import to_error, with_error

TIE = (
    "A tie is about predicting single rows. It does not show that the models are equal, and is no "
    "evidence against an effect that one of them includes."
)


@dataclass(frozen=True)
class Verdict:
    """What a comparison shows. ``str(verdict)`` is the whole text.

    Attributes
    ----------
    winner : str or None
        The model that is shown to be better than every other, if there is one.
    contenders : tuple of str
        The leader, and the models that cannot be told apart from it.
    cv, metric : str or None
        What the verdict rests on.
    headline : str
    details : tuple of str
        The size of the gap, whether other metrics and schemes agree, and any caution.
    recommended : str or None
        The model to use. It is set even without a winner, and `details` says why.
    strength : {"clear", "probable"} or None
        How sure the winner is. It is clear if even the cautious intervals of its leads exclude 0.
    """

    winner: str | None
    contenders: tuple[str, ...]
    cv: str | None
    metric: str | None
    headline: str
    details: tuple[str, ...] = ()
    recommended: str | None = None
    strength: str | None = None

    def __str__(self) -> str:
        return " ".join((self.headline, *self.details))


def _joined(names: list[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if 1 < len(names) <= 5 else listing(names, 5)


def _quoted(labels: list[str]) -> str:
    return _joined([f"'{label}'" for label in labels])


def decide(record: Record) -> Verdict:
    """Name a winner only if its lead over every other model is decided, but always recommend."""
    cv, metric = record.view(None, None)
    ranking = record.ranking(cv, metric)
    recommended = choose(record, None, None, None, None) if ranking.scored else None
    on_test = [] if recommended is None else list(_on_the_test_set(record, recommended, metric))
    if len(ranking.ranked) < 2:
        headline, reasons = "Only one model was scored.", []
        if len({model for model, _ in record.outcomes}) > 1:
            headline = "These models cannot be ranked."
            reasons = [f"No scheme gives two of them their {record.title(metric)} on one scale."]
            if any(outcome.is_unchecked for outcome in record.outcomes.values()):
                reasons.append(
                    "To vouch for an unchecked density, pass Bayes(..., normalised=True)."
                )
            if recommended is not None:
                reasons.append(f"'{recommended}' is recommended only as one that has a score.")
        return Verdict(None, (), None, None, headline, (*reasons, *on_test), recommended)

    best, *others = ranking.ranked
    gaps = {model: gap(record, cv, metric, model, best) for model in others}
    tied = [model for model in others if not gaps[model].decided]
    rival = (tied or [model for model in others if not gaps[model].clear] or others)[0]
    strength = None if tied else "clear" if gaps[rival].clear else "probable"
    headline = f"'{best}' {'predicts' if strength == 'clear' else 'probably predicts'} best."
    if len(tied) > 2:
        headline = f"'{best}' and {len(tied)} other models cannot be told apart."
    elif tied:
        headline = f"{_quoted([best, *tied])} cannot be told apart."
    lead = f"By {record.title(metric)} under {cv}, '{best}' leads '{rival}' by"
    details = [f"{lead} {_size(gaps[rival])}.", _threshold(gaps[rival])]
    if not gaps[rival].difference:
        details = [f"By {record.title(metric)} under {cv}, '{best}' and '{rival}' are level."]
    if tied and (worse := [model for model in others if model not in tied]):
        details.append(f"{_quoted(worse)} {'is' if len(worse) == 1 else 'are'} worse.")
    if absent := sorted(set(record.models) - {best, *others}):
        details.append(f"This ranking leaves out {_quoted(absent)}.")
    if metric != record.deciding_metric:
        details.append(f"{record.title(record.deciding_metric)} cannot decide, as no model has it.")
    if record.ruled_out_by_elpd and not record.metrics[metric].is_log_density:
        details.append(
            f"ELPD does not decide, because a probability of 0 makes it infinite for "
            f"{_quoted(record.ruled_out_by_elpd)}."
        )
    views = dict.fromkeys([*_views(record), *_dissenting_views(record, cv, best)])
    details += _agreement(record, best, [view for view in views if view != (cv, metric)])
    if tied:
        details.append(TIE)
    if luck := notable_optimism(record, cv, metric, gaps.values()):
        se, corrected = ranking.se(best), ranking.scores[best] - ranking.sign * luck
        details.append(
            f"Being the best of {len(ranking.ranked):,} flatters the {record.title(metric)} of "
            f"'{best}' by about {to_error(luck, se)}, which is over its standard error. Without "
            f"that optimism, it is {to_error(corrected, se)}."
        )
    details += [_advice(recommended, best, bool(tied), not gaps[rival].difference), *on_test]
    if doubts := record.doubts(cv):
        details.append(f"Do not act on this before reading the findings: {', '.join(doubts)}.")
    winner, contenders = None if tied else best, (best, *tied)
    return Verdict(winner, contenders, cv, metric, headline, tuple(details), recommended, strength)


def _size(found: Gap) -> str:
    if np.isinf(found.difference):
        return "an infinite margin"
    return "{} (SE {})".format(*with_error(abs(found.difference), found.se))


def _threshold(found: Gap) -> str:
    """Say which threshold settled the matter."""
    if found.clear:
        return "That is more than noise explains."
    if found.is_luck:
        return (
            "But the leader is one of the other's candidates, picked on these very scores, so that "
            "lead is its luck. The other's score is the honest one for such a pick."
        )
    if found.is_artefact:
        return (
            "But the leader is no better than chance. The other can seem worse than chance, "
            "because holding out a class makes it rarer in training."
        )
    floor, size = to_error(found.floor, found.floor), abs(found.difference)
    if not size > found.floor:
        return f"That is under {floor}, a gap so small that other training data could reverse it."
    noise = f"{to_error(found.noise, found.noise)}, or about two standard errors"
    if to_error(size, found.noise) == to_error(found.noise, found.noise):
        noise = "the limit of about two standard errors, if only just"
    if not found.decided:
        return f"That is under {noise}, so it may be chance."
    shown = f"That is over {noise}, and over the floor of {floor} for a gap to count."
    if size <= found.noise:
        shown = (
            "A few rows in its favour inflate that error, and a bootstrap gives the other order "
            "under 1%."
        )
    return (
        f"{shown} So the order is probably right, though a cautious interval for the gap reaches 0."
    )


def _advice(recommended: str | None, best: str, is_tied: bool, is_level: bool) -> str:
    if recommended != best:
        return f"Use '{recommended}', the family's simplest within one standard error of '{best}'."
    if is_level:
        return f"Use '{best}': level scores give way to a comparable ELPD, then MSE, then label."
    if is_tied:
        return f"Use '{best}', which has the best score, unless a tied model is simpler or cheaper."
    return f"Use '{best}'."


def _on_the_test_set(record: Record, model: str, metric: str) -> Iterator[str]:
    for cv in record.schemes:
        if record.designs[cv].is_final and model in (ranking := record.ranking(cv, metric)).scored:
            score, se = with_error(ranking.scores[model], ranking.se(model))
            error = f" (SE {se})"
            if not ranking.se(model) > 0:
                # A flawless score on few rows has no spread, and is still far from certain.
                error = f", on {ranking.sample.size:,.0f} rows that give no standard error"
            yield (
                f"On the test set, which took no part in this choice, its {record.title(metric)} "
                f"is {score}{error}."
            )


def _views(record: Record) -> list[tuple[str, str]]:
    """List the schemes and main metrics that rank at least two models. A test set ranks none."""
    schemes = [cv for cv in record.schemes if not record.designs[cv].is_final]
    schemes.sort(key=lambda cv: record.designs[cv].precedence)
    metrics = record.main_metrics(record.deciding_metric)
    if record.ruled_out_by_elpd:
        metrics = [name for name in metrics if not record.metrics[name].is_log_density]
    return [(cv, m) for m in metrics for cv in schemes if len(record.ranking(cv, m).ranked) > 1]


def _dissenting_views(record: Record, cv: str, best: str) -> Iterator[tuple[str, str]]:
    """Yield the further metrics by which another model is shown to be better."""
    for metric in record.further_metrics:
        ranked = record.ranking(cv, metric).ranked
        if (
            not record.metrics[metric].follows_mse
            and best in ranked[1:]
            and gap(record, cv, metric, best, ranked[0]).decided
        ):
            yield cv, metric


def _agreement(record: Record, best: str, views: list[tuple[str, str]]) -> Iterator[str]:
    """Say what the other metrics and schemes show, joining those that show the same."""
    alike: dict[str, dict[str, list[str]]] = {}
    for cv, metric in views:
        leader, *others = record.ranking(cv, metric).ranked
        rivals = [best] if best in others else others
        is_decided = all(gap(record, cv, metric, rival, leader).decided for rival in rivals)
        how = "beyond the noise" if is_decided else "though not decisively"
        if best in (leader, *others) and not any(
            gap(record, cv, metric, r, leader).difference for r in rivals
        ):
            reading = "they are level"
        elif leader == best:
            reading = f"'{best}' also leads, {how}"
        elif best in others:
            ending = f"{how}: the measures disagree" if is_decided else how
            reading = f"'{leader}' leads '{best}', {ending}"
        else:
            reading = f"which cannot rank '{best}', '{leader}' leads {_quoted(others)}, {how}"
        alike.setdefault(reading, {}).setdefault(record.title(metric), []).append(cv)
    for reading, seen in alike.items():
        names = [f"{metric} under {_joined(schemes)}" for metric, schemes in seen.items()]
        yield f"By {', and by '.join(names)}, {reading}."
