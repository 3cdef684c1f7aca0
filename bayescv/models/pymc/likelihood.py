"""What one observed variable says: its data, and graphs for its density, mean and replicates."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.censored import CensoredRV
from pymc.distributions.distribution import DiracDeltaRV, PartialObservedRV
from pymc.exceptions import UndefinedMomentException
from pymc.logprob.utils import replace_rvs_by_values
from pytensor.graph.traversal import ancestors, explicit_graph_inputs
from pytensor.tensor.random.basic import (
    BernoulliRV,
    BetaBinomialRV,
    BinomialRV,
    CategoricalRV,
    NormalRV,
)
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import SpecifyShape

from bayescv.data.inputs import read_labels
from bayescv.errors import InputError
from bayescv.models.bayesian.layout import Observed, check_pointwise
from bayescv.models.pymc.freezing import Freezer, as_tensors, current_values, substitute
from bayescv.models.pymc.moments import expectation, log_cdf

POWER_TAILED = {"StudentTRV", "MvStudentTRV", "HalfStudentTRV", "SkewStudentTRV"}


class Likelihood:
    """One observed variable of a model.

    Attributes
    ----------
    observed : Observed
    outputs : dict
        Frozen graphs, whose leading axes are those of the data: ``log_lik`` and, where they have
        a closed form, ``mean``, ``log_cdf`` and ``sigma``.
    simulator : graph or None
        Draws a replicate of the data.
    has_mean : bool
        False if the distribution is known to have none.
    """

    def __init__(self, model: Any, rv: Any, terms: Any, freezer: Freezer, unit: str | None) -> None:
        self._freezer = freezer
        value = model.rvs_to_values[rv]
        if hasattr(rv.type, "dims"):
            value = value.transpose(*rv.type.dims)
            terms = terms.transpose(*(dim for dim in rv.type.dims if dim in terms.type.dims))
        self._y = np.asarray(current_values([value])[0])
        (terms,) = freezer.freeze([terms])
        terms_shape = freezer.shape(terms)
        check_pointwise(rv.name, terms_shape, self._y.shape)

        others = {other: v for other, v in model.rvs_to_values.items() if other is not rv}
        (given_theta,) = as_tensors(
            replace_rvs_by_values(
                [rv], rvs_to_values=others, rvs_to_transforms=model.rvs_to_transforms
            )
        )
        self._rv = given_theta
        while isinstance(self._rv.owner.op, SpecifyShape):
            self._rv = self._rv.owner.inputs[0]
        self._op = self._rv.owner.op
        if isinstance(self._op, PartialObservedRV) and self._op.ndim_supp:
            raise InputError(f"{rv.name!r} has partly missing multivariate rows. Drop those rows.")
        self._parts = [
            v for v in ancestors([self._rv]) if hasattr(getattr(v.owner, "op", None), "ndim_supp")
        ]
        self.has_power_tails = any(type(v.owner.op).__name__ in POWER_TAILED for v in self._parts)
        self.has_mean = True

        trials, n_classes = self._trials(rv.name, unit), 0
        if trials is not None and unit == "trial":
            self.outputs, self.simulator = self._by_trial(), None
        else:
            if isinstance(self._op, CategoricalRV):
                n_classes = freezer.shape(self._frozen(self._parameters()[0]))[-1]
            elif isinstance(self._op, BernoulliRV) or (trials is not None and (trials == 1).all()):
                n_classes = 2
            self.outputs = {"log_lik": terms} | self._closed_forms(n_classes, terms_shape)
            self.simulator, trials = self._simulator(), None
        if self._y.ndim == 0:
            self.outputs = {name: output[None] for name, output in self.outputs.items()}

        is_mass = self._is_mass()
        whole, present = _whole_variable(model, rv)
        dims = model.named_vars_to_dims.get(whole, ())
        self.observed = Observed(
            name=whole,
            values=np.atleast_1d(self._y).astype(float),
            terms_shape=terms_shape or (1,),
            labels=tuple(_coordinate(model, dim) for dim in dims),
            present=None
            if present is None
            else present.any(axis=tuple(range(present.ndim - self._y.ndim + 1, present.ndim))),
            is_mass=None
            if is_mass is None
            else np.atleast_1d(np.broadcast_to(is_mass, self._y.shape)),
            n_classes=n_classes,
            trials=None if trials is None else np.atleast_1d(trials),
        )

    def _frozen(self, variable: Any) -> Any:
        return self._freezer.freeze([variable])[0]

    def _value(self, variable: Any) -> np.ndarray:
        return self._freezer.value(self._frozen(variable))

    def _parameters(self) -> list[Any]:
        return list(self._op.dist_params(self._rv.owner))

    def _like_y(self, variable: Any, *extra: int) -> Any:
        return self._frozen(pt.broadcast_to(variable, (*self._y.shape, *extra)))

    def _trials(self, name: str, unit: str | None) -> np.ndarray | None:
        if not isinstance(self._op, BinomialRV | BetaBinomialRV):
            return None
        count = self._frozen(self._parameters()[0])
        if list(explicit_graph_inputs([count])):
            # The number of trials is itself a parameter, so only rows can be held out.
            return None
        trials = np.broadcast_to(self._freezer.value(count), self._y.shape)
        if unit is None and (trials > 1).any():
            raise InputError(
                f"rows of {name!r} have up to {trials.max()} trials, so say what is held out: "
                "unit='trial' predicts one more trial, and unit='row' a whole new count."
            )
        if unit == "trial" and isinstance(self._op, BetaBinomialRV):
            raise InputError(
                f"the trials within a row of the beta-binomial {name!r} are not independent. "
                "Use unit='row', or a Binomial with a Beta prior on each row's probability."
            )
        return trials

    def _by_trial(self) -> dict[str, Any]:
        """Give Bernoulli graphs with a last axis for failure and success."""
        p = self._parameters()[1][..., None]
        log_lik = pm.logp(pm.Bernoulli.dist(p=p), np.array([0, 1]), warn_rvs=False)
        return {"log_lik": self._like_y(log_lik, 2), "mean": self._like_y(p, 2)}

    def _closed_forms(self, n_classes: int, terms_shape: tuple[int, ...]) -> dict[str, Any]:
        if isinstance(self._op, CategoricalRV):
            p = self._parameters()[0]
            if n_classes == 2:
                return {"mean": self._like_y(p[..., 1])}
            return {
                "mean": self._like_y(p, n_classes),
                "class_mean": self._like_y(p @ np.arange(n_classes)),
            }
        graphs = {}
        try:
            graphs["mean"] = self._existing(expectation(self._rv))
        except UndefinedMomentException:
            self.has_mean = False
        except (NotImplementedError, AttributeError):
            pass
        if isinstance(self._op, NormalRV):
            graphs["sigma"] = self._parameters()[1]
        if self._is_mass() is not None and not n_classes and terms_shape == self._y.shape:
            with suppress(NotImplementedError, TypeError):
                graphs["log_cdf"] = log_cdf(self._rv, self._y)
        frozen = {name: self._like_y(graph) for name, graph in graphs.items()}
        return {name: graph for name, graph in frozen.items() if not _is_random(graph)}

    def _existing(self, mean: Any) -> Any:
        """Mark the draws in which a Student t has no mean, for which PyMC gives its centre."""
        for part in self._parts:
            if type(part.owner.op).__name__ in ("StudentTRV", "MvStudentTRV"):
                nu = part.owner.op.dist_params(part.owner)[0]
                own = part is self._rv and nu.ndim == mean.ndim
                mean = pt.switch(nu > 1 if own else pt.all(nu > 1), mean, np.nan)
        # Some of PyMC's formulas read the variable itself, only for its shape.
        return substitute([mean], {self._rv: pt.zeros(self._y.shape, self._rv.dtype)})[0]

    def _simulator(self) -> Any:
        """Give a graph that draws replicates, unless the distribution is a density alone."""
        simulator = self._frozen(self._rv)
        if any("CustomDist" in type(part.owner.op).__name__ for part in self._parts):
            try:
                with suppress(ValueError):
                    self._freezer.value(simulator)
            except NotImplementedError:
                return None
        return simulator

    def _is_mass(self) -> Any:
        """Tell where the likelihood is a probability; None if a custom one may be either."""
        if not self._rv.dtype.startswith("float"):
            return True
        if "CustomDist" in type(self._op).__name__ and len(self._parts) == 1:
            return None if (self._y % 1 == 0).all() else False
        atoms = []
        for part in self._parts:
            if isinstance(part.owner.op, CensoredRV):
                atoms += part.owner.inputs[-2:]
            elif isinstance(part.owner.op, DiracDeltaRV):
                atoms.append(part.owner.inputs[-1])
        values = [self._value(atom) for atom in atoms]
        if isinstance(self._op, PartialObservedRV):
            mask = self._value(self._rv.owner.inputs[-1])
            values = [np.broadcast_to(value, mask.shape)[~mask] for value in values]
        return np.any([self._y == value for value in values], axis=0)


def _is_random(graph: Any) -> bool:
    return any(isinstance(v.type, RandomType) for v in explicit_graph_inputs([graph]))


def _coordinate(model: Any, dim: str | None) -> pd.Index | None:
    values = model.coords.get(dim)
    return None if values is None else read_labels(pd.Index(values))


def _whole_variable(model: Any, rv: Any) -> tuple[str, np.ndarray | None]:
    """Give the name the user wrote and, if some of its values are missing, which are present."""
    name = rv.name.removesuffix("_observed")
    imputed = model.named_vars.get(f"{name}_unobserved")
    if name == rv.name or imputed is None:
        return rv.name, None
    shapes = current_values([rv.shape, imputed.shape])
    marks = {rv: np.ones(shapes[0], rv.dtype), imputed: np.zeros(shapes[1], rv.dtype)}
    marked = substitute([model[name]], {v: pt.constant(m) for v, m in marks.items()})
    return name, current_values(marked)[0] == 1
