"""Read what a Bambi formula does to its response, such as ``log(y + 1)``, as a map back to y."""

import operator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from formulae.terms.call_resolver import LazyCall, LazyOperator, get_function_from_module
from formulae.transforms import Center, I, Scale
from scipy import special

from bayescv.models.transforms import LOG, Transform

# The first argument of these is the response, and the others say how it was seen.
ANNOTATIONS = ("censored", "constrained", "truncated", "weighted")
INVERSES = {
    np.log: np.exp,
    np.log1p: np.expm1,
    np.log2: np.exp2,
    np.log10: partial(np.power, 10.0),
    np.exp: np.log,
    np.exp2: np.log2,
    np.sqrt: np.square,
    np.cbrt: lambda z: z**3,
    np.arcsinh: np.sinh,
    np.reciprocal: np.reciprocal,
    special.logit: special.expit,
}


@dataclass(frozen=True)
class FormulaResponse:
    """The left side of a formula.

    Attributes
    ----------
    name : str
        What is left inside all the functions that can be undone.
    transform : Transform or None
        Those functions.
    is_opaque : bool
        Whether what is left is still an unknown function of one column.
    """

    name: str
    transform: Transform | None = None
    is_opaque: bool = False


def read_response(spec: Any, frame: pd.DataFrame) -> FormulaResponse:
    """Peel functions off the response, from the outside in, for as long as they can be undone."""
    component = spec.response_term.term.components[0]
    if (node := getattr(component, "call", None)) is None:
        return FormulaResponse(spec.response_term.name)
    if node.callee in ANNOTATIONS:
        node = node.args[0]
    steps = []
    while found := _peel(node, frame, component.env):
        node, step = found
        steps += [] if step is None else [step]
    values, transform = np.asarray(node.eval(frame, component.env)), _composed(steps)
    if transform is not None:
        with np.errstate(all="ignore"):
            if not np.allclose(transform.inverse(transform.forward(values.astype(float))), values):
                return FormulaResponse(spec.response_term.name, is_opaque=True)
    is_number = isinstance(node, LazyCall | LazyOperator) and values.dtype.kind in "iuf"
    is_opaque = is_number and values.ndim == 1 and len(_columns_of(node, frame)) == 1
    return FormulaResponse(str(node), transform, is_opaque)


def class_labels(spec: Any) -> tuple[str, ...] | None:
    """Give the labels of the codes 0 and 1, if Bambi has chosen those codes itself."""
    term = spec.response_term
    if not term.categorical or term.levels is None or len(term.levels) != 2:
        return None
    # A Bernoulli model is of the first label, such as "no".
    return tuple(sorted(map(str, term.levels), key=lambda level: level == str(term.success)))


def _peel(node: Any, frame: pd.DataFrame, env: Any) -> tuple[Any, Transform | None] | None:
    """Give a node's one argument that reads the data, and the node as a function of it."""
    arguments = [*getattr(node, "args", ()), *getattr(node, "kwargs", {}).values()]
    reading = [np.ndim(argument.eval(frame, env)) > 0 for argument in arguments]
    if sum(reading) != 1:
        return None
    inner = arguments[reading.index(True)]
    if isinstance(node, LazyOperator):
        constant = next((a.eval(frame, env) for a in arguments if a is not inner), None)
        step = _of_operator(node.op, constant, reading[0])
        return None if step is None else (inner, step)
    function = node.stateful_transform or get_function_from_module(node.callee, env)
    if function is I:
        return inner, None
    if isinstance(function, Center | Scale):
        scale = getattr(function, "std", 1.0)
        return inner, _affine(-function.mean / scale, 1 / scale)
    if len(arguments) == 1 and isinstance(function, np.ufunc) and function in INVERSES:
        return inner, Transform(function, INVERSES[function])
    return None


def _of_operator(op: Any, constant: Any, comes_first: bool) -> Transform | None:
    if op is operator.add or op is operator.pos:
        return _affine(constant or 0, 1)
    if op is operator.sub and comes_first:
        return _affine(-constant, 1)
    if op is operator.sub or op is operator.neg:
        return _affine(constant or 0, -1)
    if op is operator.mul or (op is operator.truediv and comes_first):
        return _affine(0, op(1, constant))
    if op is operator.truediv:
        return Transform(lambda y: constant / y, lambda z: constant / z)
    if op is operator.pow and comes_first:
        return Transform(lambda y: y**constant, lambda z: np.abs(z) ** (1 / constant))
    return None


def _affine(shift: float, scale: float) -> Transform:
    return Transform(lambda y: shift + scale * y, lambda z: (z - shift) / scale)


def _composed(steps: list[Transform]) -> Transform | None:
    """Join steps that are listed from the outside in."""
    if len(steps) < 2:
        return LOG if steps == [LOG] else next(iter(steps), None)
    outer, inner = steps[0], _composed(steps[1:])
    assert inner is not None
    return Transform(
        lambda y: outer.forward(inner.forward(y)), lambda z: inner.inverse(outer.inverse(z))
    )


def _columns_of(node: Any, frame: pd.DataFrame) -> set[str]:
    arguments = [*getattr(node, "args", ()), *getattr(node, "kwargs", {}).values()]
    own = {node.name} if getattr(node, "name", None) in frame.columns else set()
    return own.union(*(_columns_of(argument, frame) for argument in arguments))
