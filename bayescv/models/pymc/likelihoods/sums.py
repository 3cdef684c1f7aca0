"""Find the term of each row in a potential that adds them up."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor.math import Sum

from bayescv.errors import InputError
from bayescv.models.pymc.graphs.freezing import Freezer


class UnclearRows(InputError):
    """It is not declared which rows some potentials stand for."""


class _Addend(NamedTuple):
    """A part of a sum: some terms, or one number, times a factor."""

    factor: Any
    terms: Any

    @property
    def value(self) -> Any:
        return self.terms if self.factor == 1 else self.factor * self.terms


def is_one_number(total: Any) -> bool:
    """Tell whether a potential is neither an array nor a sum of any."""
    return not _has_rows(_addends(total, 1))


def grows_with_rows(total: Any, n_rows: int) -> bool:
    """Tell whether a frozen potential is one number that has the number of rows as a factor."""
    if not is_one_number(total):
        return False
    return any(_is_shared(n, n_rows) for n, _ in map(_counted, _addends(total, 1)) if abs(n) > 2)


def _is_shared(count: float, n_rows: int) -> bool:
    # A term that all rows share is written once, times their number or half of it.
    return abs(count) in (n_rows, n_rows / 2)


def terms_of_rows(
    name: str, total: Any, freezer: Freezer, combine: str | None, beside: Sequence[tuple] = ()
) -> Any:
    """Give an array that adds up to a frozen potential.

    One that is a single number may take its rows from the shapes of the terms `beside` it.
    """
    addends = _addends(total, 1)
    sums = [one.value for one in addends if one.terms.ndim]
    sums = [pt.specify_shape(one, freezer.shape(one)).squeeze() for one in sums]
    if len(addends) == 1 and sums:
        return sums[0]
    counted = [_counted(one) for one in addends if not one.terms.ndim]
    shapes = [one.type.shape for one in sums] or list(beside)
    if combine is None and sums and all(isinstance(term, Constant) for _, term in counted):
        differ = len(set(shapes)) > 1 and all(map(holds_data, sums)) and not counted
        combine = "add" if len(sums) == 1 else "stack" if differ else None

    if combine == "add" and len(set(shapes)) == 1:
        size = int(np.prod(shapes[0]))
        if all(isinstance(term, Constant) or _is_shared(n, size) for n, term in counted):
            return pt.add(pt.zeros(shapes[0]), *sums, *(n * term / size for n, term in counted))
    lengths = {length for shape in shapes for length in (shape[0], np.prod(shape))}
    are_rows = all(n > 1 and n % 1 == 0 and n not in lengths for n, _ in counted)
    if combine == "stack" and shapes and are_rows:
        repeated = [pt.broadcast_to(term, (int(n),)) for n, term in counted]
        return pt.concatenate([*(one.ravel() for one in sums), *repeated])
    if not shapes:
        raise InputError(
            f"the potential {name!r} is one number, and no plain sum of rows, so no row can be "
            "held out. Write it with one term for each row, and any prior apart from it."
        )
    form = f"a sum of {len(addends)} parts" if sums else "one number"
    raise UnclearRows(
        f"the potential {name!r} is {form}, which does not show the term of each row."
    )


def _addends(total: Any, factor: Any) -> list[_Addend]:
    """Undo sums, and multiply out the factors of any arrays."""
    if total.ndim or total.owner is None:
        return [_Addend(factor, total)]
    op, inputs, found = total.owner.op, total.owner.inputs, []
    if isinstance(op, Sum | TypeCastingOp):
        found = _addends(inputs[0], factor)
    elif op in (pt.add, pt.sub, pt.neg):
        signs = [1] * len(inputs) if op == pt.add else [1, -1][-len(inputs) :]
        for one, sign in zip(inputs, signs, strict=True):
            found += _addends(one, sign * factor)
    elif op == pt.true_div:
        found = _addends(inputs[0], factor / inputs[1])
    elif op == pt.mul:
        summing = [n for n, one in enumerate(inputs) if _has_rows(_addends(one, 1))]
        if len(summing) == 1:
            others = [one for n, one in enumerate(inputs) if n not in summing]
            found = _addends(inputs[summing[0]], pt.mul(factor, *others))
    return found or [_Addend(factor, total)]


def _has_rows(addends: list[_Addend]) -> bool:
    return any(one.terms.ndim for one in addends)


def _counted(addend: _Addend) -> tuple[float, Any]:
    """Split one number into a fixed multiple and the rest."""
    count, rest, factors = 1.0, [], [pt.as_tensor(addend.factor), addend.terms]
    while factors:
        factor = factors.pop()
        if isinstance(factor, Constant):
            count *= factor.data.item()
        elif factor.owner.op == pt.mul:
            factors += factor.owner.inputs
        else:
            rest.append(factor)
    return count, pt.mul(*rest) if rest else pt.constant(1.0)


def holds_data(terms: Any) -> bool:
    """Tell whether some frozen terms read an array of fixed numbers."""
    return any(isinstance(v, Constant) and np.size(v.data) > 2 for v in graph_inputs([terms]))
