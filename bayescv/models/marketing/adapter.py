"""The ``MMM`` of pymc-marketing, with the scales of each training set and in the user's units."""

import warnings
from copy import copy, deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import cloudpickle
import numpy as np
import xarray as xr
from pymc_marketing.mmm.scaling import FixedScaling

from bayescv.errors import InputError
from bayescv.models.bayesian.chains import Chains
from bayescv.models.bayesian.model import BayesianModel
from bayescv.models.bayesian.sampling import DEFAULTS
from bayescv.models.bayesian.wrappers.rearranged import in_order
from bayescv.models.bayesian.wrappers.relearned import Learner, Relearned
from bayescv.models.marketing.cells import cells_of, check_same_rows, frame_of, has_cells, with_rows
from bayescv.models.marketing.units import InOwnUnits
from bayescv.models.options import Bayes, Context
from bayescv.models.pymc.adapter import PyMCModel
from bayescv.models.pymc.graphs.interpreter import PYTENSOR_LOCK
from bayescv.stats.draws import Need

# Each data variable, and the ``pm.Data`` that holds its scale.
SCALES = {"_target": "target_scale", "_channel": "channel_scale"}
FIXED_SCALES = (
    "scaling=Scaling(target=FixedScaling(dims=(), value=...), channel=FixedScaling(dims=(), "
    "value=...))"
)


def read_media_mix(options: Bayes, context: Context) -> BayesianModel:
    """Read a model that is built on its rows already, or else build it on X and y."""
    if context.is_rebuilt:
        raise InputError("an MMM needs no Rebuild. Pass it as it is, with X and y.")
    spec, frame, is_built = _private(options.model), None, hasattr(options.model, "model")
    if context.table is not None:
        X, y = context.table()
        frame = frame_of(X, spec, is_built) if has_cells(X, spec) or not is_built else None
    with PYTENSOR_LOCK, warnings.catch_warnings(action="ignore"):
        if is_built:
            spec.model = spec.model.copy()
        elif frame is None:
            raise InputError("it is not built, so it needs data: call compare(models, X, y).")
        else:
            _build(spec, frame, y)
    scales = _Scales(spec, options, context)
    numbers = scales.learn(np.ones(spec.xarray_dataset["_target"].size, dtype=bool))[0]
    whole = scales.build(numbers, options.idata)
    scales.options = replace(scales.options, sampler=scales.sampler_of(whole))
    scales.check(whole, numbers)
    model = Relearned(whole, scales, numbers)
    if frame is None:
        return model
    cells = cells_of(frame, spec)
    check_same_rows(frame, spec, cells)
    return in_order(model, cells)


def _private(spec: Any) -> Any:
    """Copy a model deeply enough that building it leaves the user's as it was."""
    spec = copy(spec)
    for name in ("mu_effects", "time_varying_intercept", "time_varying_media"):
        setattr(spec, name, deepcopy(getattr(spec, name)))
    spec.idata = None
    return spec


def _build(spec: Any, *data: Any) -> Any:
    try:
        spec.build_model(*data)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"pymc-marketing cannot build it: {error}") from error
    return spec


class _Scales(Learner):
    """The numbers are the scales of the target and then of the channels, laid flat."""

    def __init__(self, spec: Any, options: Bayes, context: Context) -> None:
        own = {k: v for k, v in (spec.sampler_config or {}).items() if k in DEFAULTS}
        sampler = own | dict(context.sampler or {})
        self.spec, self.context = spec, Context(sampler=sampler, is_rebuilt=True)
        self.options = replace(
            options, model=None, idata=None, by="cell", var_name=options.var_name or spec.output_var
        )

    def learn(self, is_trained: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Let the library work out its scales, with the other rows blank."""
        spec, data = copy(self.spec), self.spec.xarray_dataset[list(SCALES)]
        marks = data["_target"].copy(data=is_trained.reshape(data["_target"].shape))
        spec.xarray_dataset = data.where(marks)
        with warnings.catch_warnings(action="ignore"):
            spec._compute_scales()
        target, channels = (spec.scalers[name].values.ravel() for name in SCALES)
        if not ((target > 0).all() and np.isfinite(channels).all()):
            raise InputError(
                "some training set has no positive target to scale by, perhaps because it lacks "
                f"a whole level of a dimension. Hold out dates, or give it {FIXED_SCALES}."
            )
        numbers = np.r_[target, channels]
        return numbers, numbers

    def build(self, numbers: np.ndarray, idata: Any = None, spec: Any = None) -> InOwnUnits:
        """Set the scales in the model, or in another that was built on other dates."""
        spec, like = spec or self.spec, self.spec.scalers
        parts = np.split(numbers, [like["_target"].size])
        scales = {
            name: like[name].copy(data=part.reshape(like[name].shape))
            for name, part in zip(SCALES, parts, strict=True)
        }
        with PYTENSOR_LOCK:
            for name, scale in scales.items():
                held = spec.model[SCALES[name]]
                held.set_value(scale.values.astype(held.dtype))
            model = PyMCModel(replace(self.options, model=spec.model, idata=idata), self.context)
        target = spec.xarray_dataset["_target"]
        factors = scales["_target"].broadcast_like(target).transpose(*target.dims).values.ravel()
        response = replace(
            model.response, values=target.values.ravel() * 1.0, name=spec.target_column
        )
        return InOwnUnits(model, response, factors, partial(self._at, numbers))

    def sampler_of(self, whole: BayesianModel) -> dict[str, Any]:
        """Give the settings that refits inherit."""
        return {**(self.options.sampler or {}), **(whole.traits.sampler or {})}

    def _on(self, data: xr.Dataset) -> Any:
        """Build the model on other dates."""
        with PYTENSOR_LOCK, warnings.catch_warnings(action="ignore"):
            other = _build(_private(self.spec), data)
        # The same draws must serve both, and copying a model changes the order of its variables.
        places = {rv.name: place for place, rv in enumerate(self.spec.model.free_RVs)}
        other.model.free_RVs.sort(key=lambda rv: places.get(rv.name, -1))
        return other

    def _at(self, numbers: np.ndarray, X: Any) -> tuple[BayesianModel, np.ndarray]:
        """Give the model with some rows among its own, and their cells."""
        frame = frame_of(X, self.spec)
        spec = self._on(with_rows(self.spec, frame))
        return self.build(numbers, spec=spec), cells_of(frame, spec)

    def check(self, whole: InOwnUnits, numbers: np.ndarray) -> None:
        """Refuse a model that learns more than its scales from the rows."""
        spec, data = self.spec, self.spec.xarray_dataset
        ways = spec.scaling.target, spec.scaling.channel
        are_fixed = all(isinstance(way, FixedScaling) for way in ways)
        if len(spec.model.observed_RVs) + len(spec.model.potentials) > 1 and not are_fixed:
            raise InputError(
                "its lift tests or calibrations were scaled on all rows, held-out ones among "
                f"them. Build it with {FIXED_SCALES}."
            )
        half = self._on(data.isel(date=slice(data.sizes["date"] // 2 + 1)))
        early, start = self.build(numbers, spec=half), whole.model.start
        points = start + np.random.default_rng(0).uniform(-0.5, 0.5, (1, 4, len(start)))
        rows, chains = np.arange(len(early.patterns)), Chains(points, 4, 0)

        def terms(model: BayesianModel) -> np.ndarray:
            return model.evaluator(chains)(rows, Need.DENSITY).log_lik

        if early.model.start.shape != start.shape or not np.allclose(terms(early), terms(whole)):
            raise InputError(
                "its terms for the first dates change when later ones are added, as with a "
                "time-varying intercept, a trend's changepoints or an adstock that reads ahead. "
                "Leave that part out. Or, to let it see all dates, build it with "
                f"{FIXED_SCALES}, and pass Bayes(mmm.model, transform=Transform(lambda y: y / "
                "value, lambda z: z * value)) with the target's value, on rows in the model's "
                "order."
            )

    def describe(self) -> Any:
        """Give the data and the way of scaling them."""
        return [self.spec.xarray_dataset[name].values for name in SCALES], repr(self.spec.scaling)

    def __reduce__(self) -> tuple:
        # Graphs travel only through cloudpickle.
        with PYTENSOR_LOCK:
            return _restore, (cloudpickle.dumps(vars(self)),)


def _restore(pickled: bytes) -> _Scales:
    scales = object.__new__(_Scales)
    vars(scales).update(cloudpickle.loads(pickled))
    return scales
