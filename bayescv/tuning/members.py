"""Find the models of a comparison that are also candidates of a `Select` or a search."""

from collections.abc import Mapping
from typing import Any

from bayescv.models.composite.walk import is_estimator, is_search, steps_of, variants_of
from bayescv.models.protocol import Model
from bayescv.running.caching.fingerprint import fingerprint
from bayescv.tuning.family import flatten
from bayescv.tuning.select import Select

# A digest for each step of a pipeline, whatever the steps are called.
Identity = tuple[str, ...]


def members_among(given: Mapping[str, Any], models: Mapping[str, Model]) -> dict[str, list[str]]:
    """Give, for each model that chooses, the labels of those that it could have chosen."""
    choosers = [label for label, model in given.items() if _chooses(model)]
    others = [label for label in given if label not in choosers]
    if not (choosers and others):
        return {}
    identities = {label: _identities(given[label], models[label]) for label in given}
    return {c: [label for label in others if identities[label] <= identities[c]] for c in choosers}


def _chooses(given: Any) -> bool:
    last = steps_of(given)[-1]
    return isinstance(last, Select) or is_search(last)


def _identities(given: Any, model: Model) -> set[Identity]:
    """Identify each model that this one may turn out to be."""
    if not is_estimator(given):
        return {(fingerprint(model),)}
    *ahead, last = steps_of(given)
    if isinstance(last, Select):
        candidates = flatten(last.candidates)[0]
        ends = [_identities(one, model.candidates.get(k, model)) for k, one in candidates.items()]
    elif is_search(last):
        ends = [_identities(variant, model) for variant in variants_of(last)]
    else:
        ends = [{(_digest(last),)}]
    start = tuple(map(_digest, ahead))
    return {start + end for some in ends for end in some}


def _digest(estimator: Any) -> str:
    return fingerprint([type(estimator), estimator.get_params(deep=False)])
