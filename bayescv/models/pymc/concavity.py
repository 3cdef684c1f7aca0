"""Tell from a variable's distributions and their formulas whether it can have several modes."""

from typing import Any

from pytensor.graph.traversal import toposort
from pytensor.scan.op import Scan
from pytensor.tensor.elemwise import Elemwise

from bayescv.models.pymc.likelihoods.custom import is_custom

# Under their usual links, these pull ever harder on a parameter as it moves away from the data.
# Any other family may let go of an outlier, and so give a posterior several modes.
LOG_CONCAVE = frozenset(
    f"{name}RV"
    for family in (
        ("Normal", "HalfNormal", "TruncatedNormal", "LogNormal", "SkewNormal", "ZeroSumNormal"),
        ("MvNormal", "PrecisionMvNormal", "MatrixNormal", "KroneckerNormal", "CAR", "ICAR"),
        ("Laplace", "AsymmetricLaplace", "Logistic", "Gumbel", "Uniform", "Flat", "HalfFlat"),
        ("Exponential", "Gamma", "WeibullBeta", "Beta", "BetaClipped", "Dirichlet"),
        ("Bernoulli", "Binomial", "Categorical", "Multinomial"),
        ("Poisson", "NegBinomial", "Geometric"),
        ("_LKJCholeskyCov", "LKJCorr"),
        # These are as their parts are.
        ("Censored", "Truncated", "PartialObserved", "RandomWalk", "AutoRegressive"),
    )
    for name in family
)
# Products count as straight, since a scale times a standard effect is only a parameterisation.
STRAIGHT = frozenset(("Add", "Sub", "Neg", "Mul", "Cast", "Identity", "Second", "Switch", "EQ"))
# Links, and the steps from one set of a family's parameters to another.
LINKS = frozenset(
    name
    for kind in (
        ("Exp", "Expm1", "Log", "Log1p", "Log1mexp", "Sigmoid", "Softplus", "Erf", "Erfc", "Erfcx"),
        ("TrueDiv", "Reciprocal", "Sqrt", "Sqr", "Pow"),
    )
    for name in kind
)
# The first parameter of these is a location, whose usual link is none.
LOCATED = frozenset(
    f"{name}RV" for name in ("Normal", "TruncatedNormal", "LogNormal", "Laplace", "Logistic")
)


def is_log_concave(model: Any, variable: Any) -> bool:
    """Judge one of a model's variables. A potential or a custom density may be anything."""
    if variable in model.potentials:
        return False
    others = [other for other in model.basic_RVs if other is not variable]
    nodes = toposort([variable], blockers=others)
    operations = [getattr(node.op, "core_op", node.op) for node in nodes]
    families = {type(op).__name__ for op in operations if hasattr(op, "ndim_supp")}
    return bool(families) and families <= LOG_CONCAVE and not any(map(is_custom, operations))


def is_curved(model: Any, variable: Any) -> bool:
    """Tell whether the rows' parameters bend, as a sine or a saturation does, beyond their link."""
    others = [other for other in model.basic_RVs if other is not variable]
    moving: set[Any] = set(others)
    linked: set[Any] = set()
    for node in toposort([variable], blockers=others):
        if type(node.op).__name__ in LOCATED and node.op.dist_params(node)[0] in linked:
            return True
        if linked.intersection(node.inputs):
            linked.update(node.outputs)
        if not moving.intersection(node.inputs):
            continue
        moving.update(node.outputs)
        if isinstance(node.op, Scan):
            return True
        step = type(getattr(node.op, "scalar_op", None)).__name__
        is_elementwise = isinstance(node.op, Elemwise) and not all(node.outputs[0].broadcastable)
        is_rescaling = step == "TrueDiv" and node.inputs[1] not in moving
        if is_elementwise and step not in STRAIGHT and not is_rescaling:
            if step not in LINKS:
                return True
            linked.update(node.outputs)
    return False
