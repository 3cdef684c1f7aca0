"""Bambi's automatic priors, as functions of the training rows' means and standard deviations.

The formulas are those of ``bambi.priors.scaler``. Each is checked against the prior that Bambi
gave the model on all its rows.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pytensor.tensor as pt
from bambi.families.univariate import Bernoulli, Binomial, Gaussian, StudentT
from bambi.priors import Prior

from bayescv.errors import InputError
from bayescv.models.pymc.datatrees import Variables
from bayescv.models.pymc.scaled_priors import NU, ScaledPrior, ScaledPriors
from bayescv.stats.moments import moments

# Takes the columns' means and deviations, of shape (sets, columns); gives (sets, values).
Formula = Callable[[np.ndarray, np.ndarray], np.ndarray]

WIDTH = 2.5
LOGIT_INTERCEPT_WIDTH = 1.5


def name_of(term: Any) -> str:
    """Give the name that a term or component has in the PyMC model."""
    return term.alias or term.name


def scale_name(term: Any) -> str:
    """Give the name of a group effect's standard deviation."""
    return f"{name_of(term)}_{term.hyperprior_alias.get('sigma', 'sigma')}"


def automatic_priors(spec: Any, variables: Variables, rows: np.ndarray | None) -> ScaledPriors:
    """Find the priors that Bambi set from the data. `rows` is as for `ScaledPriors`."""
    reader = _Reader(spec, variables)
    if spec.auto_scale:
        reader.read()
    columns = np.hstack([np.empty((len(spec.response_term.data), 0)), *reader.columns])
    return ScaledPriors(variables.theta, reader.priors, columns, rows)


def _constant(value: float, size: int = 1) -> Formula:
    return lambda mean, std: np.full((len(mean), size), float(value))


def _pooled(y: slice) -> tuple[Formula, Formula]:
    """Give the response's mean and deviation. Bambi pools any weights or statuses with it."""

    def deviation(mean: np.ndarray, std: np.ndarray) -> np.ndarray:
        variance = np.mean(std[:, y] ** 2, axis=1) + np.var(mean[:, y], axis=1)
        return np.sqrt(np.where(variance > 0, variance, 1.0))[:, None]

    return lambda mean, std: mean[:, y].mean(axis=1, keepdims=True), deviation


class _Reader:
    """Goes through a model's terms. Its formulas hold no part of it, so that they can travel."""

    def __init__(self, spec: Any, variables: Variables) -> None:
        self.spec, self.variables = spec, variables
        self.priors: dict[str, Any] = {}
        self.columns: list[np.ndarray] = []
        self.places: dict[tuple[str, str], slice] = {}
        self.mean, self.std = np.empty((2, 1, 0))
        family = spec.family
        self.follows_y = isinstance(family, Gaussian | StudentT)
        is_binary = isinstance(family, Bernoulli | Binomial)
        self.is_logit = is_binary and family.link["p"].name in ("logit", "probit")
        self.y_mean, self.y_std = _constant(0), _constant(1)
        # set_priors marks every prior as the user's, so that only its values then show otherwise.
        self.marks_lost = bool(spec._added_priors)

    def read(self) -> None:
        if self.follows_y:
            self.y_mean, self.y_std = _pooled(self._place("y", "", self.spec.response_term.data))
            self._read_noise()
        for component in self.spec.conditional_parameters.values():
            if component.is_parent:
                self._read_parent(component)
            else:
                self._read_intercept(component, _constant(0), [_constant(1)])

    def _place(self, role: str, name: str, data: np.ndarray) -> slice:
        """Give the place of some data among the columns, adding them if they are new."""
        if (role, name) not in self.places:
            columns = np.asarray(data, dtype=float).reshape(len(data), -1)
            start = self.mean.shape[1]
            self.places[role, name] = slice(start, start + columns.shape[1])
            self.columns.append(columns)
            mean, std = moments(columns, np.ones(len(columns)))
            self.mean, self.std = np.append(self.mean, mean)[None], np.append(self.std, std)[None]
        return self.places[role, name]

    def _automatic_scale(
        self, name: str, prior: Any, marked: bool, scales: list[Formula], **others: Formula
    ) -> Formula | None:
        """Give the formula that a prior's sigma follows, or None if the user chose the prior."""
        if not isinstance(prior, Prior) or not (marked or self.marks_lost):
            return None

        def agrees(argument: str, formula: Formula) -> bool:
            given, own = prior.args.get(argument), formula(self.mean, self.std)[0]
            if not isinstance(given, np.ndarray | np.floating) or np.shape(given)[:1] not in (
                (),
                own.shape,
            ):
                return False
            # Bambi takes the moments of single-precision data in single precision.
            slack = 1e-3 * self.y_std(self.mean, self.std).item() if argument == "mu" else 0
            return np.allclose(given.T, own, rtol=1e-3, atol=slack)

        if all(agrees(argument, formula) for argument, formula in others.items()):
            for scale in scales:
                if agrees("sigma", scale):
                    return scale
        if marked:
            raise InputError(
                f"the automatic prior of {name!r} does not follow Bambi's usual rule, so it cannot "
                "be scaled on the training rows alone. Give that term a prior, with priors=."
            )
        return None

    def _read_noise(self) -> None:
        noise = self.spec.marginal_parameters.get("sigma")
        if noise is None or getattr(noise.prior, "name", None) != "HalfStudentT":
            return
        name, prior = name_of(noise), noise.prior
        if scale := self._automatic_scale(
            name, prior, prior.auto_scale, [self.y_std], nu=_constant(NU)
        ):
            self._add_centred(name, "student of squares", scale, np.zeros(1, int), positive=True)

    def _read_parent(self, component: Any) -> None:
        slopes = {name: self._slope_scale(term) for name, term in component.common_terms.items()}
        automatic = [
            name for name, term in component.common_terms.items() if self._read_slope(term, slopes)
        ]
        counted = [automatic]
        if self.marks_lost:
            # The intercept keeps the width that it got from slopes that were replaced later.
            named = self.spec._added_priors["priors"] or {}
            named = named.get(component.name, {}) | named
            counted += [[name for name in slopes if name in automatic or name in named], [*slopes]]
        widths = [self._intercept_scale(component, {n: slopes[n] for n in c}) for c in counted]
        own_widths = [_constant(LOGIT_INTERCEPT_WIDTH)] if self.is_logit else widths
        self._read_intercept(component, self.y_mean, own_widths)
        for term in component.group_specific_terms.values():
            self._read_group(term, widths)

    def _over_spread(self, place: slice, width: float, size: int | None = None) -> Formula:
        """Give width times the deviation of y, over that of each column."""
        y_std, on_all_rows = self.y_std, self.std[:, place]

        def scale(mean: np.ndarray, std: np.ndarray) -> np.ndarray:
            # Bambi would drop a column that is constant in training; here it keeps its spread.
            spread = np.where(std[:, place] > 0, std[:, place], on_all_rows)
            return np.repeat(width * y_std(mean, std) / spread, size or 1, axis=1)

        return scale

    def _slope_scale(self, term: Any) -> Formula:
        size = term.data.size // len(term.data)
        if not self.is_logit:
            return self._over_spread(self._place("common", term.name, term.data), WIDTH)
        parts = term.term.components if term.kind == "interaction" else [term]
        if all(part.kind == "categoric" for part in parts):
            return _constant(1, size)
        if size == 1:
            return self._over_spread(self._place("common", term.name, term.data), 1)
        return self._over_spread(self._place("sum", term.name, term.data.sum(axis=1)), 1, size)

    def _read_slope(self, term: Any, scales: Mapping[str, Formula]) -> bool:
        prior, name = term.prior, name_of(term)
        size = term.data.size // len(term.data)
        scale = prior.name == "Normal" and self._automatic_scale(
            name, prior, prior.auto_scale, [scales[term.name]], mu=_constant(0, size)
        )
        if scale:
            # A response with several outputs has a slope for each, on the last axis.
            n_outputs = int(np.prod(self.variables.shapes[name])) // size
            self._add_centred(name, "normal of squares", scale, np.arange(size).repeat(n_outputs))
        return bool(scale)

    def _intercept_scale(self, component: Any, slopes: Mapping[str, Formula]) -> Formula:
        y_std = self.y_std
        places = {name: self._place("common", name, component.terms[name].data) for name in slopes}

        def scale(mean: np.ndarray, std: np.ndarray) -> np.ndarray:
            parts = [slope(mean, std) * mean[:, places[name]] for name, slope in slopes.items()]
            parts.append(WIDTH * y_std(mean, std))
            return np.linalg.norm(np.hstack(parts), axis=1, keepdims=True)

        return scale

    def _read_intercept(self, component: Any, location: Formula, scales: list[Formula]) -> None:
        """Put the prior on the intercept at the training rows' means, where Bambi would centre."""
        term = component.intercept_term
        if term is None or term.prior.name != "Normal":
            return
        name, prior = name_of(term), term.prior
        scale = self._automatic_scale(name, prior, prior.auto_scale, scales, mu=location)
        centred = list(component.common_terms.values()) if self.spec.center_predictors else []
        if scale is None or not (
            component.common_terms or (self.follows_y and component.is_parent)
        ):
            return
        places = [self._place("common", slope.name, slope.data) for slope in centred]
        centres = [self.mean[:, place] for place in places]

        def weigh(mean: np.ndarray, std: np.ndarray) -> np.ndarray:
            moves = [mean[:, at] - centre for at, centre in zip(places, centres, strict=True)]
            weights = np.hstack([np.ones((len(mean), 1)), *moves, -location(mean, std)])
            return weights / scale(mean, std)

        n_outputs = int(np.prod(self.variables.shapes[name]))
        values = [self._flat(name_of(one)) for one in (term, *centred)]
        by_output = [values]
        if n_outputs > 1:
            by_output = [[value[k::n_outputs] for value in values] for k in range(n_outputs)]
        self.priors[name] = [ScaledPrior("normal", [*own, pt.ones(())], weigh) for own in by_output]

    def _flat(self, name: str) -> Any:
        """Give a variable as a scalar, or as a vector of a static length."""
        graph, shape = self.variables.graphs[name], self.variables.shapes[name]
        return pt.specify_shape(graph.ravel(), int(np.prod(shape))) if shape else graph

    def _read_group(self, term: Any, intercept_scales: list[Formula]) -> None:
        prior, name = term.prior.args.get("sigma"), scale_name(term)
        if getattr(prior, "name", None) != "HalfNormal":
            return
        scales = intercept_scales
        if term.kind != "intercept":
            scales = [self._over_spread(self._place("group", term.name, term.predictor), WIDTH)]
        if scale := self._automatic_scale(name, prior, term.prior.auto_scale, scales):
            which = np.arange(prior.args["sigma"].size)
            which = np.broadcast_to(which, self.variables.shapes[name] or 1).ravel()
            self._add_centred(name, "normal of squares", scale, which, positive=True)

    def _add_centred(
        self, name: str, kernel: str, scale: Formula, which: np.ndarray, positive: bool = False
    ) -> None:
        """Add a prior that is centred on 0. `which` gives the scale of each of its values."""
        values = self._flat(name)
        # PyMC samples a positive variable by its logarithm.
        log_jacobian = pt.log(values).sum() if positive else 0.0

        def weigh(mean: np.ndarray, std: np.ndarray) -> np.ndarray:
            return scale(mean, std)[:, which] ** -2

        self.priors[name] = [ScaledPrior(kernel, [values**2], weigh, log_jacobian)]
