"""Put new rows after a Bambi model's own, in the data of all its terms."""

from collections.abc import Iterator
from copy import copy
from typing import Any

import formulae
import numpy as np
import pandas as pd
from bambi.families.univariate import BinomialBaseFamily
from formulae.terms.call_utils import CallVarsExtractor
from formulae.utils import flatten_list, row_khatri_rao_sparse

from bayescv.data.new_features import check_columns, like_types
from bayescv.errors import InputError
from bayescv.findings import listing

# A group's indicators are dense, so only so many rows have them at once.
ROWS_AT_ONCE = 10_000


def extend(spec: Any, old: pd.DataFrame, new: pd.DataFrame, needs_trials: bool) -> dict[Any, Any]:
    """Change a private copy of a model. Give, for each group term, the rows with a new level."""
    components = spec.conditional_parameters.values()
    read = {
        name for one in components for term in one.terms.values() for name in term.term.var_names
    }
    check_columns(new, names := [name for name in old if name in read])
    if len(missing := new.columns[new.columns.isin(names) & new.isna().any()]):
        raise InputError(f"{listing(list(missing))} has missing values. Drop or fill those rows.")
    old, is_new = old[names], {}
    new = like_types(new, old)
    for one in components:
        for term in (one.common_terms | one.offset_terms).values():
            term.data = _stacked(term.term, term.data, old, new)
        for term in one.hsgp_terms.values():
            inner = term.term = copy(term.term)
            inner.data = _stacked(inner, inner.data, old, new)
        for term in one.group_specific_terms.values():
            is_new[term] = _extend_group(term, old, new)
    _extend_response(spec, new, needs_trials)
    return is_new


def _evaluated(term: Any, old: pd.DataFrame, new: pd.DataFrame) -> Iterator[tuple[Any, Any]]:
    """Yield a term's data on the old rows and on some new ones. C() insists on seeing both."""
    size = max(ROWS_AT_ONCE, len(old))
    for start in range(0, len(new), size):
        both = pd.concat([old, new[old.columns].iloc[start : start + size]], ignore_index=True)
        values = np.asarray(term.eval_new_data(both))
        yield values[: len(old)], values[len(old) :]


def _stacked(term: Any, data: np.ndarray, old: pd.DataFrame, new: pd.DataFrame) -> np.ndarray:
    try:
        found = list(_unseen_levels_give("error", lambda: list(_evaluated(term, old, new))))
    except ValueError as error:
        raise InputError(
            f"its term {term.name} cannot take the new rows. {error} Only a varying effect, as in "
            "(1 | group), can have a new level."
        ) from error
    if not all(np.allclose(before.reshape(data.shape), data) for before, _ in found):
        raise InputError(
            f"its term {term.name} changes with the rows that it is given. Use scale() or "
            "center(), which remember what they learned, or make it a column of its own."
        )
    return np.concatenate([data, *(after.reshape(-1, *data.shape[1:]) for _, after in found)])


def _unseen_levels_give(outcome: str, evaluate: Any) -> Any:
    """Evaluate terms under one of formulae's settings, whatever the user's own is."""
    usual = formulae.config["EVAL_UNSEEN_CATEGORIES"]
    formulae.config["EVAL_UNSEEN_CATEGORIES"] = outcome
    try:
        return evaluate()
    finally:
        formulae.config["EVAL_UNSEEN_CATEGORIES"] = usual


def _extend_group(term: Any, old: pd.DataFrame, new: pd.DataFrame) -> np.ndarray:
    inner = term.term = copy(term.term)

    def levels() -> list[np.ndarray]:
        indicators = (after for _, after in _evaluated(inner.factor, old, new))
        return [np.where(one.any(axis=1), one.argmax(axis=1), -1) for one in indicators]

    index = np.concatenate(_unseen_levels_give("silent", levels))
    term.group_index = np.r_[term.group_index, index.clip(0)]
    inner.expr = copy(inner.expr)
    inner.expr.data = values = _stacked(inner.expr, inner.expr.data, old, new)
    values = values.reshape(len(values), -1)
    term.data = row_khatri_rao_sparse(values, term.group_index, len(term.groups))
    return index < 0


def _extend_response(spec: Any, new: pd.DataFrame, needs_trials: bool) -> None:
    """Repeat the first response, which no prediction reads."""
    spec._response_component = copy(spec._response_component)
    spec._response_component.term = term = copy(spec.response_term)
    term.term = copy(term.term)
    data = term.term.data
    added = np.repeat(data[:1], len(new), axis=0)
    if isinstance(spec.family, BinomialBaseFamily):
        added[:, 0], (call,) = 0, term.term.components
        if needs_trials:
            trials = call.call.args[1]
            names = flatten_list([trials.accept(CallVarsExtractor(call))])
            check_columns(new, filter(None, names))
            added[:, 1] = trials.eval(new, call.env)
    elif (term.is_truncated or term.is_constrained) and (data[:, 1:] != data[:1, 1:]).any():
        raise InputError("its bounds differ from row to row, and new rows have none.")
    term.term.data = np.concatenate([data, added])
