"""Classical and Bayesian cross-validation side by side. Start with `compare`."""

from importlib.metadata import version

from bayescv.comparison.compare import compare
from bayescv.errors import (
    BayesCVWarning,
    ConvergenceWarning,
    CostWarning,
    FitError,
    InputError,
    ParetoKWarning,
    WAICWarning,
)
from bayescv.findings import Finding
from bayescv.glossary import explain
from bayescv.models.estimators.glm import BayesianGLM
from bayescv.models.estimators.linear import BayesianLinear
from bayescv.models.estimators.noise import WithNoise
from bayescv.models.estimators.pretrained import Pretrained
from bayescv.models.options import Bayes
from bayescv.models.rebuilt.estimator import Rebuild
from bayescv.models.transforms import Transform
from bayescv.results.result import Result, load
from bayescv.results.verdict import Verdict
from bayescv.schemes.folds import Folds
from bayescv.schemes.lfo import LFO
from bayescv.schemes.loo import LOO
from bayescv.schemes.spatial import SpatialBlocks
from bayescv.schemes.waic import WAIC
from bayescv.tuning.family import Family, family
from bayescv.tuning.select import Select

__version__ = version("bayescv")

__all__ = [
    "LFO",
    "LOO",
    "WAIC",
    "Bayes",
    "BayesCVWarning",
    "BayesianGLM",
    "BayesianLinear",
    "ConvergenceWarning",
    "CostWarning",
    "Family",
    "Finding",
    "FitError",
    "Folds",
    "InputError",
    "ParetoKWarning",
    "Pretrained",
    "Rebuild",
    "Result",
    "Select",
    "SpatialBlocks",
    "Transform",
    "Verdict",
    "WAICWarning",
    "WithNoise",
    "compare",
    "explain",
    "family",
    "load",
]
