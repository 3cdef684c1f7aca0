"""Read an observed variable whose rows each have a term of their own."""

from contextlib import suppress
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.timeseries import RandomWalkRV
from pymc.exceptions import UndefinedMomentException
from pymc.logprob.utils import replace_rvs_by_values
from pymc.pytensorf import constant_fold
from pytensor.graph.traversal import explicit_graph_inputs
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.random.basic import (
    BernoulliRV,
    BetaBinomialRV,
    BinomialRV,
    CategoricalRV,
    NormalRV,
)
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import SpecifyShape
from pytensor.tensor.type_other import NoneTypeT

from bayescv.errors import InputError
from bayescv.findings import Finding
from bayescv.models.bayesian.layout import (
    FOLLOWS_OUTCOME,
    Observed,
    check_pointwise,
    declared_censored,
)
from bayescv.models.options import Bayes
from bayescv.models.pymc.graphs.freezing import Freezer, as_tensors, current_values, substitute
from bayescv.models.pymc.graphs.interpreter import Program
from bayescv.models.pymc.likelihoods.composition import Composition, innermost
from bayescv.models.pymc.likelihoods.custom import CustomLogp, custom_operations, in_order_of
from bayescv.models.pymc.likelihoods.dependence import offsets_read
from bayescv.models.pymc.likelihoods.dependent.recursion import Recursion, find_recursion
from bayescv.models.pymc.likelihoods.likelihood import Likelihood, labels_of, nearest_lag
from bayescv.models.pymc.likelihoods.moments import existing_mean, log_cdf
from bayescv.models.pymc.likelihoods.normalisation import Measure, find_measure
from bayescv.models.pymc.likelihoods.simulation import Simulation

POWER_TAILED = {"StudentTRV", "MvStudentTRV", "HalfStudentTRV", "SkewStudentTRV"}

IGNORES_OTHER_ROWS = (
    "It has no MSE: each row's likelihood reads other rows' responses, and its simulation would "
    "ignore those that were observed. Compare it by ELPD, or pass lagged y as a predictor."
)
MEAN_UNDEFINED = "It has no MSE: its predictive mean does not exist. Compare it by ELPD."
CIRCULAR = (
    "It has no MSE, PIT or CRPS: its response is an angle, and they would change with where the "
    "circle is cut. Compare it by ELPD."
)
CANNOT_SIMULATE = (
    "It has no MSE: its custom likelihood has no random or dist function. Compare it by ELPD."
)


class ObservedLikelihood(Likelihood):
    """An observed variable with one term for each row. `given` is as `given_theta` gives it."""

    def __init__(
        self,
        model: Any,
        rv: Any,
        given: Any,
        y: np.ndarray,
        terms: Any,
        freezer: Freezer,
        unit: str | None,
        options: Bayes,
    ) -> None:
        self._freezer, self._name, self._rv, self._y = freezer, rv.name, given, y
        customs = list(custom_operations([rv], [v for v in model.basic_RVs if v is not rv]))
        self._is_custom = bool(customs)
        has_own_logp = any(not getattr(op, "inline_logprob", False) for op in customs)

        (terms,) = freezer.freeze([in_order_of(rv, terms)])
        # The graph of a walk shows its steps, even if they have a logp of the user's.
        is_readable = not has_own_logp or isinstance(rv.owner.op, RandomWalkRV)
        if is_readable and (recursion := find_recursion(innermost(given), y)):
            terms = self._as_recursion(recursion, terms)
        self._op = self._rv.owner.op
        self._terms_shape = freezer.shape(terms)
        check_pointwise(rv.name, self._terms_shape, self._y.shape)
        self._inside = Composition(self._rv, self._y, freezer)
        self.parameters = self._inside.parameters
        self.no_mean = CIRCULAR if self._inside.is_circular else None
        self.has_power_tails = any(
            type(part.owner.op).__name__ in POWER_TAILED for part in self._inside.parts
        )

        whole, present = _whole_variable(model, rv)
        if present is not None:
            present = present.any(axis=tuple(range(present.ndim - self._y.ndim + 1, present.ndim)))
        censored = declared_censored(options, self._terms_shape, present)
        if censored is not None and not has_own_logp:
            raise InputError(
                f"censored= is for a CustomDist with a logp of its own, which {rv.name!r} is not. "
                "Leave it out: pm.Censored shows by itself which rows are censored."
            )
        measure = None
        if self.recursion is None and (customs or not hasattr(self._op, "ndim_supp")):
            logp = CustomLogp(model, rv, self._y, freezer)
            self._note_other_rows(logp)
            measure = self._checked_measure(logp, censored) if has_own_logp else None
            if has_own_logp and self._terms_shape == self._y.shape and logp.is_periodic():
                self.no_mean = CIRCULAR
        elif has_own_logp:
            self._note_unchecked()
        self._is_mass = self._masses(measure)
        self._note_own_outcome(censored is not None)

        trials = self._trials(rv.name, unit)
        by_trial = trials is not None and unit == "trial"
        n_classes = 0 if by_trial else self._count_classes(trials)
        self.outputs, self.simulator = self._by_trial() if by_trial else {"log_lik": terms}, None
        # What taints the mean taints the PIT and the replicates too.
        if not by_trial and self.no_mean is None:
            self.outputs |= self._closed_forms(n_classes)
            self.simulator = self._simulator()
        if self.simulator is not None and not n_classes and self._terms_shape == self._y.shape:
            self._add_simulation()
        if self._y.ndim == 0:
            self.outputs = {name: output[None] for name, output in self.outputs.items()}

        self.observed = Observed(
            name=whole,
            values=np.atleast_1d(self._y).astype(float),
            terms_shape=self._terms_shape or (1,),
            labels=labels_of(model, whole),
            present=present,
            is_mass=self._is_mass,
            n_classes=n_classes,
            trials=np.atleast_1d(trials) if trials is not None and by_trial else None,
        )

    def _as_recursion(self, recursion: Recursion, whole: Any) -> Any:
        """Give the terms of the steps. Where PyMC has only their total, they must add up to it."""
        rows, terms = recursion.given_the_past(self._y)
        terms, recursion = self._frozen(terms), recursion.frozen(self._freezer)
        totals = Program([self._freezer.theta], [whole.sum(), terms.sum()])
        if whole.ndim == 0 and not np.isclose(*totals(self._freezer.near_start(0, 0.1))):
            return whole
        self._rv, self.recursion, self.n_initial = rows, recursion, recursion.n_initial
        return terms

    def _note_other_rows(self, logp: CustomLogp) -> None:
        """Find whether a custom likelihood reads other rows, as its simulation does not."""
        theta = self._freezer.near_start(0, 0.1)
        width = self._y.size // int(np.prod(self._terms_shape))
        offsets = offsets_read(
            lambda row, value: logp.all_terms(theta, row * width, value), logp.y[::width]
        )
        if offsets.any():
            self.no_mean, self.lag = IGNORES_OTHER_ROWS, nearest_lag(offsets)

    def _note_own_outcome(self, is_censored_by_hand: bool) -> None:
        """Find whether a row's bounds or parameters read its own response, or earlier ones."""
        offsets = self._inside.offsets_read()
        if self.recursion is None:
            self.lag = self.lag or nearest_lag(offsets)
        if is_censored_by_hand or 0 in offsets:
            self.no_mean = self.no_mean or FOLLOWS_OUTCOME

    def _checked_measure(self, logp: CustomLogp, censored: np.ndarray | None) -> Measure | None:
        """Refuse a logp of the user's that is no density, and say if it cannot be checked."""
        eligible = np.ones(int(np.prod(self._terms_shape)), dtype=bool)
        if censored is not None:
            eligible = ~censored.ravel()
            if (logp.all_terms(self._freezer.start)[~eligible] > 1e-9).any():
                raise InputError(
                    f"some rows of {self._name!r} that censored= marks have a likelihood above 1, "
                    "which is no probability. Mark only the censored rows."
                )
        if self.lag:
            # The first rows of a series are often only conditioned on.
            eligible[: len(eligible) // 2] = False
        measure = None
        if self._terms_shape == self._y.shape:
            measure = find_measure(self._name, logp, self._inside.parameters, eligible)
        if measure is None and eligible.any():
            self._note_unchecked()
        if measure is not None:
            self._inside.atoms += [np.broadcast_to(atom, self._y.size) for atom in measure.atoms]
        return measure

    def _note_unchecked(self) -> None:
        message = (
            f"Its logp for {self._name!r} could not be checked to integrate to 1. Its ELPD is "
            "not ranked against others. If that logp has every constant and no weights, say so "
            "with Bayes(..., normalised=True)."
        )
        self.findings = [Finding("unchecked_density", None, message)]

    def _masses(self, measure: Measure | None) -> np.ndarray | None:
        """Tell where the likelihood is a probability; None if a custom one may be either."""
        shape, discrete = self._y.shape or (1,), None if measure is None else measure.discrete
        if discrete or not self._rv.dtype.startswith("float"):
            return np.ones(shape, dtype=bool)
        at_atom = self._inside.at_atom()
        if self._is_custom and discrete is None and (self._y % 1 == 0).all() and not at_atom.any():
            return None
        return at_atom.reshape(shape)

    def _count_classes(self, trials: np.ndarray | None) -> int:
        if isinstance(self._op, CategoricalRV):
            return self._freezer.shape(self._frozen(self._parameters()[0]))[-1]
        is_binary = isinstance(self._op, BernoulliRV) or (
            trials is not None and (trials == 1).all()
        )
        return 2 if is_binary else 0

    def _frozen(self, variable: Any) -> Any:
        return self._freezer.freeze([variable])[0]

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

    def _closed_forms(self, n_classes: int) -> dict[str, Any]:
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
            graphs["mean"] = existing_mean(self._rv, self._y.shape)
        except UndefinedMomentException:
            self.no_mean = MEAN_UNDEFINED
        except (NotImplementedError, AttributeError):
            pass
        if isinstance(self._op, NormalRV):
            graphs["sigma"] = self._parameters()[1]
        if self._is_mass is not None and not n_classes and self._terms_shape == self._y.shape:
            with suppress(NotImplementedError, TypeError):
                graphs["log_cdf"] = log_cdf(self._rv, self._y)
        frozen = {name: self._like_y(graph) for name, graph in graphs.items()}
        return {name: graph for name, graph in frozen.items() if not _is_random(graph)}

    def _add_simulation(self) -> None:
        if (simulation := Simulation.of(self._rv)) is not None:
            parameters = simulation.parameters(self._freezer, self._y.shape)
            if not self._is_custom or simulation.works(self._freezer, parameters):
                self.simulation, self.outputs = simulation, self.outputs | parameters

    def _simulator(self) -> Any:
        """Give a graph that draws replicates, unless the distribution is a density alone."""
        simulator = self._frozen(self._rv)
        if self._is_custom:
            try:
                with suppress(ValueError):
                    self._freezer.value(simulator)
            except NotImplementedError:
                if "mean" not in self.outputs:
                    self.no_mean = self.no_mean or CANNOT_SIMULATE
                return None
        return simulator


def given_theta(model: Any, rv: Any) -> Any:
    """Give a variable as a function of the others' values."""
    others = {other: v for other, v in model.rvs_to_values.items() if other is not rv}
    replaced = replace_rvs_by_values(
        [rv], rvs_to_values=others, rvs_to_transforms=model.rvs_to_transforms
    )
    (given,) = as_tensors(replaced)
    while isinstance(given.owner.op, SpecifyShape):
        given = given.owner.inputs[0]
    return _untransposed(given)


def _untransposed(given: Any) -> Any:
    """Move a transposition, as ``pymc.dims`` makes, from a distribution to its parameters."""
    turn = given.owner.op
    node = given.owner.inputs[0].owner if isinstance(turn, DimShuffle) else None
    if node is None or not isinstance(node.op, RandomVariable) or turn.augment or turn.drop:
        return given
    rng, size, *parameters = node.inputs
    if not isinstance(size.type, NoneTypeT) or any(node.op.ndims_params):
        return given
    return node.op.make_node(rng, size, *map(turn, parameters)).default_output()


def _is_random(graph: Any) -> bool:
    return any(isinstance(v.type, RandomType) for v in explicit_graph_inputs([graph]))


def _whole_variable(model: Any, rv: Any) -> tuple[str, np.ndarray | None]:
    """Give the name the user wrote and, if some of its values are missing, which are present."""
    name = rv.name.removesuffix("_observed")
    imputed = model.named_vars.get(f"{name}_unobserved")
    if name == rv.name or imputed is None:
        return rv.name, None
    # Evaluating a shape as it stands would draw the variable, which a CustomDist may not allow.
    shapes = constant_fold([rv.shape, imputed.shape], raise_not_constant=False)
    shapes = current_values(list(map(pt.as_tensor, shapes)))
    marks = {rv: np.ones(shapes[0], rv.dtype), imputed: np.zeros(shapes[1], rv.dtype)}
    marked = substitute([model[name]], {v: pt.constant(m) for v, m in marks.items()})
    return name, current_values(marked)[0] == 1
