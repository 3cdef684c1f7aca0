"""Assemble the record of a comparison, and look it over as a whole."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

import pandas as pd

from bayescv.errors import InputError
from bayescv.estimation.evaluation import Evaluation
from bayescv.estimation.study import Study
from bayescv.findings import Finding
from bayescv.models.describing import describe_model
from bayescv.models.protocol import Model, leaves
from bayescv.results.decisions.recommendation import cautions
from bayescv.results.decisions.review import review
from bayescv.results.outcome import Outcome
from bayescv.results.record import Record
from bayescv.running.versions import imported_versions
from bayescv.tuning.components import components_of
from bayescv.tuning.family import real_parameters
from bayescv.tuning.members import members_among


def outcomes_of(evaluations: Mapping[str, Evaluation]) -> dict[tuple[str, str], Outcome]:
    """Give each outcome by its model and scheme. There must be one."""
    outcomes = {
        (model, scheme): outcome
        for scheme, evaluation in evaluations.items()
        for model, outcome in evaluation.outcomes.items()
    }
    if not outcomes:
        reasons = (finding for one in evaluations.values() for finding in one.findings)
        raise InputError(f"No model can be scored under this cv. {next(reasons)}")
    return outcomes


def settings_of(
    given: Mapping[str, Any],
    models: dict[str, Model],
    families: Mapping[str, Mapping[str, Mapping[str, Any]]],
    y: Any,
    study: Study,
    rank_by: str | None,
) -> dict[str, Any]:
    """Say how the comparison was run, and on which models."""
    own = (response.name for _, leaf in leaves(models) if (response := leaf.own_response()))
    name = getattr(y, "name", None) or next(own, None)
    groups = study.data.group_names
    return {
        "seed": study.seed,
        "unit": study.data.unit,
        "samplers": {
            label: dict(m.traits.sampler) for label, m in models.items() if m.traits.sampler
        },
        "candidates": {k: list(m.candidates) for k, m in models.items() if m.candidates},
        "versions": imported_versions(),
        "response": None if name in (None, "") else str(name),
        "outputs": [str(column) for column in getattr(y, "columns", ())],
        "descriptions": {label: describe_model(model) for label, model in given.items()},
        "rank_by": rank_by,
        "members": members_among(given, models),
        "kind": study.data.kind,
        "groups": None if groups is None else pd.Index(groups, tupleize_cols=False),
        "components": components_of(given),
        "real_parameters": {
            name: real_parameters(given[label], point)
            for name, members in families.items()
            for label, point in islice(members.items(), 1)
        },
    }


def with_findings(
    record: Record,
    noticed: list[Finding],
    evaluations: Mapping[str, Evaluation],
    models: dict[str, Model],
) -> Record:
    """Add the findings about the input, about each outcome, and about the whole."""
    findings = [finding for evaluation in evaluations.values() for finding in evaluation.findings]
    if not any(model.has_density for _, model in leaves(models)):
        # Among point regressors, nobody misses an ELPD.
        findings = [finding for finding in findings if finding.code != "no_density"]
    findings = noticed + findings
    findings += list(review(record, findings))
    # Which model is recommended depends on the findings so far.
    record = replace(record, findings=tuple(dict.fromkeys(findings)))
    added = tuple(cautions(record))
    return replace(record, findings=record.findings + added) if added else record
