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
from bayescv.estimators.glm import BayesianGLM
from bayescv.estimators.linear import BayesianLinear
from bayescv.estimators.noise import WithNoise
from bayescv.estimators.pretrained import Pretrained
from bayescv.estimators.rebuild import Rebuild
from bayescv.findings import Finding
from bayescv.glossary import explain
from bayescv.models.options import Bayes
from bayescv.models.transforms import Transform
from bayescv.results.decisions.verdict import Verdict
from bayescv.results.result import Result, load, write_report
from bayescv.schemes.folds import Folds
from bayescv.schemes.lfo import LFO
from bayescv.schemes.loo import LOO
from bayescv.schemes.spatial import SpatialBlocks
from bayescv.schemes.waic import WAIC
from bayescv.tuning.family import Family, family
from bayescv.tuning.select import Select
from bayescv.tuning.stack import Stack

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
    "Stack",
    "Transform",
    "Verdict",
    "WAICWarning",
    "WithNoise",
    "compare",
    "explain",
    "family",
    "load",
    "write_report",
]
