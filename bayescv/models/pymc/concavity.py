"""Tell from a variable's declared distributions whether its log density is concave."""

from typing import Any

from pytensor.graph.traversal import toposort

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


def is_log_concave(model: Any, variable: Any) -> bool:
    """Judge one of a model's variables. A potential or a custom density may be anything."""
    if variable in model.potentials:
        return False
    others = [other for other in model.basic_RVs if other is not variable]
    nodes = toposort([variable], blockers=others)
    operations = [getattr(node.op, "core_op", node.op) for node in nodes]
    families = {type(op).__name__ for op in operations if hasattr(op, "ndim_supp")}
    return bool(families) and families <= LOG_CONCAVE and not any(map(is_custom, operations))
