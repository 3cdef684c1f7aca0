"""Findings about the model that the verdict recommends."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bayescv.findings import Finding
from bayescv.results.decisions.baseline import has_no_skill
from bayescv.results.decisions.choosing import choose
from bayescv.results.decisions.evidence import gap
from bayescv.results.decisions.miscalibration import fault_of_intervals, fault_of_probabilities
from bayescv.results.record import Record

MIN_GRID = 3
# On fewer tested rows, a good model too often trails the mean by chance.
MIN_TESTED = 50
# In ELPD. Two models within a smaller Monte Carlo error are tied, however many draws are taken.
SMALL_MCSE = 0.25


def cautions(record: Record) -> Iterator[Finding]:
    """Yield the reasons not to use the recommended model as it is."""
    cv, metric = record.view(None, None)
    if not (scored := record.ranking(cv, metric).scored):
        return
    model = choose(record, None, None, None, None) if scored[1:] else scored[0]
    if not record.designs[cv].in_sample:
        is_judged = record.ranking(cv, metric).sample.size >= MIN_TESTED
        if is_judged and has_no_skill(record, model, cv, metric):
            constant = "base rate" if record.classes else "mean"
            message = (
                f"It predicts no better than the {constant} of the training rows. Look for better "
                "features or more rows before you use its predictions."
            )
            yield Finding("no_skill", model, message, cv=cv)
        check = fault_of_probabilities if record.classes else fault_of_intervals
        if fault := check(record, model, cv):
            yield Finding("miscalibrated", model, fault, cv=cv)
    yield from _grid_edges(record, model, cv, metric)
    yield from _noisy_gap(record, cv, metric)


def _grid_edges(record: Record, model: str, cv: str, metric: str) -> Iterator[Finding]:
    """Yield for each numeric parameter that is at an end, where the score is still improving."""
    family, members = next((one for one in record.families.items() if model in one[1]), ("", {}))
    reals = record.settings.get("real_parameters", {}).get(family, ())
    ranking = record.ranking(cv, metric)
    for name, value in members.get(model, {}).items():
        line = {
            point[name]: label
            for label, point in members.items()
            if point | {name: value} == members[model] and label in ranking.ranked
        }
        if len(line) < MIN_GRID or not all(map(_is_number, line)):
            continue
        inward = sorted(line, reverse=value == max(line))
        # Nothing lies beyond 0 or infinity, nor below a count of 1.
        is_count = name not in reals and all(isinstance(one, int) for one in line)
        is_limit = value == 0 or np.isinf(value) or (is_count and value == min(line) == 1)
        if inward[0] != value or is_limit or max(line.values(), key=ranking.merit) != model:
            continue
        # On a fine grid, one step is too short to show a slope.
        inner = line[inward[max(1, len(line) // 4)]]
        if gap(record, cv, metric, inner, model).decided:
            end, beyond = ("highest", "higher") if value == max(line) else ("lowest", "lower")
            message = (
                f"Its {name} is the {end} in the grid, and the score is still improving there. "
                f"Try {beyond} values, if there are any."
            )
            yield Finding("grid_edge", model, message, cv=cv)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and value == value


def _noisy_gap(record: Record, cv: str, metric: str) -> Iterator[Finding]:
    """Yield if other draws could put the best two models in the other order."""
    ranking = record.ranking(cv, metric)
    if not ranking.scale.is_log_density or len(pair := ranking.ranked[:2]) < 2:
        return
    mcse = np.linalg.norm([ranking.outcomes[model].elpd_mcse for model in pair])
    lead = (ranking.merit(pair[0]) - ranking.merit(pair[1])) * ranking.divisor
    if mcse > max(SMALL_MCSE, lead / 2):
        message = (
            f"It leads {pair[1]!r} by {lead:.2g} in ELPD, with a Monte Carlo error of {mcse:.2g}, "
            "so another seed could reverse the order. Four times the draws halve that error."
        )
        yield Finding("monte_carlo_error", pair[0], message, cv=cv)
