"""The section of a report that says what was compared."""

from collections.abc import Iterator, Mapping
from typing import Any

from bayescv.findings import counted, listing
from bayescv.results.record import Record
from bayescv.results.table import choice_shares

MAX_VALUES = 12


def described(record: Record, choices: Mapping[str, str | None]) -> list[tuple[str, str]]:
    """Give a name and some sentences for each family, and for each model outside one.

    `choices` has what each model that selects chose from all rows, or None if that is unknown.
    """
    descriptions = record.settings.get("descriptions", {})
    family_of = {label: name for name, members in record.families.items() for label in members}
    entries: dict[str, list[str]] = {}
    for label in record.models:
        name = family_of.get(label, label) or "The family"
        if name not in entries:
            members = record.families.get(family_of[label]) if label in family_of else None
            entries[name] = list(_what_it_is(descriptions.get(label), members))
        if label in choices:
            subject = f"'{label}'" if label in family_of else "it"
            entries[name].append(_what_it_chose(record, label, subject, choices[label]))
    return [(name, " ".join(sentences)) for name, sentences in entries.items() if sentences]


def _what_it_is(description: str | None, members: dict[str, Any] | None) -> Iterator[str]:
    if members is not None:
        points = list(members.values())
        values = {name: dict.fromkeys(_value(p[name]) for p in points) for name in points[0]}
        grid = [f"{name} = {listing(list(shown), MAX_VALUES)}" for name, shown in values.items()]
        yield f"{counted(len(members), 'model')}, with {'; '.join(grid)}."
    if description is not None:
        yield f"{description}." if members is None else f"The first is {description}."


def _value(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _what_it_chose(record: Record, label: str, subject: str, choice: str | None) -> str:
    shares = choice_shares(record, label, None)
    if choice is None:
        return (
            f"Most often {subject} chose '{shares.idxmax()}', in {shares.max():.0%} of the outer "
            "folds."
        )
    share = shares.get(choice, 0)
    folds = f"as in {share:.0%} of the outer folds" if share else "unlike in any outer fold"
    return f"From all rows {subject} chose '{choice}', {folds}."
