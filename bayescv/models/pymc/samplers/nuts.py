"""Compile a log density once, and sample it with nutpie on any data of the same types.

`nutpie.compile_pymc_model` also compiles two initial-point functions and a trace function, and
fixes the number of parameters. Handing nutpie the density alone is four to five times quicker.
"""

import ctypes
import gc
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numba
import numpy as np
import nutpie
import pyarrow
import pytensor
import pytensor.tensor as pt
from nutpie.compile_pymc import CompiledPyMCModel, address_as_void_pointer
from pytensor.link.numba.cache import CACHED_SRC_FUNCTIONS, compile_numba_function_src

from bayescv.models.bayesian.chains import Weighting
from bayescv.models.bayesian.exploring.landscape import reined_in
from bayescv.models.bayesian.sampling import jittered
from bayescv.models.pymc.graphs.batching import stabilised
from bayescv.models.pymc.graphs.digests import graph_digest
from bayescv.models.pymc.graphs.interpreter import PYTENSOR_LOCK
from bayescv.models.pymc.samplers.data_pointers import (
    COUNT,
    SIGNATURE,
    TERMS,
    TRACE_SIGNATURE,
    Table,
    c_function,
    reading_code,
    table_of,
)
from bayescv.models.pymc.samplers.linking import SelfContained
from bayescv.models.pymc.samplers.mixture import FitData, mixture_callback, mixture_table
from bayescv.running.caching.fingerprint import fingerprint
from bayescv.running.cores import allowed_cores, map_blocks
from bayescv.running.stopping import raise_if_stopped
from bayescv.stats.mcmc.transport import Surface

MAX_KEPT = 64
STARTS_TO_TRY = 500
SECONDS_BETWEEN_LOOKS = 0.1
# Points are evaluated in batches of about so many rows times points.
BATCH_ELEMENTS = 2**18
_compiled: OrderedDict[str, Any] = OrderedDict()

_FLAGS = ("floatX", "numba__fastmath")

# A positive code makes nutpie reject the point and carry on. Numba cannot gather over 30 arguments
# inside a try.
_CALLBACK = """
def callback(size, position, gradient_out, logp_out, table):
    points, code = carray(position, (table[{count}], np.int64(size))), 0
    for n in range(len(points)):
        arguments = (points[n], {arrays})
        try:
            logp, gradient, terms = density(*arguments)
        except Exception:
            return 1
        logp_out[n] = logp.item()
        if table[{terms}]:
            terms_out = carray(pointer(table[{terms}]), terms.shape, np.float64)
            for i in range(len(terms)):
                terms_out[i] = terms[i]
        for i in range(points.shape[1]):
            gradient_out[n * points.shape[1] + i] = gradient[i]
            if not np.isfinite(gradient[i]):
                logp_out[n] = -np.inf
        if not np.isfinite(logp_out[n]):
            logp_out[n], code = -np.inf, 4
    return code
"""


class Density:
    """A log density of ``theta`` and of arrays that may change, in length too, between fits.

    `weights` are those of the arrays that multiply the log-likelihood terms.
    """

    def __init__(
        self, theta: Any, arrays: Sequence[Any], logp: Any, weights: Sequence[Any]
    ) -> None:
        self.theta, self.arrays, self.logp, self.weights = theta, list(arrays), logp, list(weights)
        self.is_weights = [any(array is one for one in weights) for array in arrays]
        # They change the compiled code, and a worker has its own.
        self.flags = {name: getattr(pytensor.config, name) for name in _FLAGS}
        self.digest = fingerprint([graph_digest([theta, *arrays], [logp]), self.flags])

    @property
    def is_compiled(self) -> bool:
        """Whether this process has the compiled density."""
        return self.digest in _compiled

    def compile(self) -> None:
        """Compile now, which also leaves the result in PyTensor's cache for other processes."""
        self.callback()

    def callback(self) -> Any:
        """Give the compiled density, compiling it only if this process has not yet."""
        with PYTENSOR_LOCK:
            if self.digest not in _compiled:
                raise_if_stopped()
                with pytensor.config.change_flags(**self.flags):
                    _compiled[self.digest] = compile_density(self)
                if len(_compiled) > MAX_KEPT:
                    _compiled.popitem(last=False)
            _compiled.move_to_end(self.digest)
            return _compiled[self.digest]

    def _table(self, data: Sequence[np.ndarray]) -> Table:
        pairs = zip(data, self.arrays, strict=True)
        typed = [np.asarray(values, dtype=array.dtype, order="C") for values, array in pairs]
        return table_of(typed, self.is_weights)

    def surface(self, data_of: Callable[[np.ndarray], FitData], weights: np.ndarray) -> Surface:
        """Give the log density under some weights."""
        return _Surface(self.callback(), self._table(data_of(weights).arrays))

    def sample(
        self,
        data_of: Callable[[np.ndarray], FitData],
        weighting: Weighting,
        start: np.ndarray,
        settings: Mapping[str, Any],
        seed: int,
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Give draws of shape (chains, draws, parameters), and statistics of each draw.

        `start` is a point to scatter the chains around, or several points to start them at.
        """
        size = start.shape[-1]
        with PYTENSOR_LOCK:
            density, copy_position = self.callback(), c_function(_copy_position, TRACE_SIGNATURE)
            callback = density if weighting.mixture is None else mixture_callback()
        plain = _Surface(density, table := self._table(data_of(weighting.weights).arrays))
        if weighting.mixture is not None:
            table = mixture_table(self._table, data_of, weighting, density.address)
        model = CompiledPyMCModel(
            compiled_logp_func=callback,
            compiled_expand_func=copy_position,
            initial_point_func=_Starts(_Surface(callback, table), plain, start, seed),
            user_data=table.entries,
            shared_data={},
            shared_var_keys={},
            n_expanded=size,
            shape_info=(["theta"], [slice(0, size)], [(size,)]),
            logp_func=None,
            expand_func=None,
            dims={},
            _n_dim=size,
            _shapes={"theta": (size,)},
            _coords={},
        )
        raise_if_stopped()
        # A blocking call would swallow Ctrl-C and return the draws made so far.
        running = nutpie.sample(
            model,
            draws=settings["draws"],
            tune=settings["tune"],
            chains=settings["chains"],
            target_accept=settings["target_accept"],
            maxdepth=settings["max_treedepth"],
            adaptation=settings.get("adaptation", "diag"),
            cores=min(allowed_cores(), settings["chains"]),
            seed=seed,
            progress_bar=False,
            return_raw_trace=True,
            blocking=False,
        )
        positions, stats = _wait_for(running).get_arrow_trace()
        kept = slice(settings["tune"], None)
        flat = [pyarrow.record_batch(chain).column(0).flatten().to_numpy() for chain in positions]
        return np.stack([chain.reshape(-1, size)[kept] for chain in flat]), {
            name: np.stack([chain.column(column).to_numpy()[kept] for chain in stats])
            for name, column in (("diverging", "diverging"), ("lp", "logp"), ("energy", "energy"))
        }


def _wait_for(running: Any) -> Any:
    """Give a sampler's trace. However this ends, no chain is left to read freed data."""
    try:
        while True:
            with suppress(TimeoutError):
                return running.wait(timeout=SECONDS_BETWEEN_LOOKS)
            raise_if_stopped()
    except BaseException:
        running.cancel()
        raise


class _Surface:
    """A compiled density on some data, as a Python function."""

    def __init__(self, callback: Any, table: Table) -> None:
        self.call, self.table = callback.ctypes, table
        self.entries = np.ctypeslib.as_ctypes(table.entries)

    def __call__(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points = np.require(points, float, ("C", "W"))
        if points.ndim == 1:
            logp, gradient = self._evaluate(points[None], self.entries)
            return logp[0], gradient[0]
        size = max(1, BATCH_ELEMENTS // max(len(self.table.weights), points.shape[1]))
        batches = [points[start : start + size] for start in range(0, len(points), size)]
        logp, gradients = zip(*map_blocks(self._batch, batches), strict=True)
        return np.concatenate(logp), np.concatenate(gradients)

    def _batch(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        entries = self.table.entries.copy()
        entries[COUNT] = len(points)
        return self._evaluate(points, np.ctypeslib.as_ctypes(entries))

    def _evaluate(self, points: np.ndarray, entries: Any) -> tuple[np.ndarray, np.ndarray]:
        gradients, logp = np.zeros(points.shape), np.full(len(points), np.nan)
        pointers = map(ctypes.c_double.from_buffer, (points, gradients, logp))
        if self.call(points.shape[1], *pointers, entries):
            # An exception ends the batch at the first point that is still NaN.
            for later in np.flatnonzero(np.isnan(logp))[1:]:
                logp[later], gradients[later] = self(points[later])
            is_invalid = ~np.isfinite(logp)
            logp[is_invalid], gradients[is_invalid] = -np.inf, 0.0
        return logp, gradients


class _Starts:
    """Gives each chain a point that nutpie accepts.

    If one chain finds none, nutpie raises without waiting for the others, which then crash Python.
    `plain` is the density without any mixture, which alone takes several points at once.
    """

    def __init__(self, surface: Surface, plain: Surface, start: np.ndarray, seed: int) -> None:
        self.surface, self.plain, self.start = surface, plain, start
        self.spare = self._search(seed)
        if self.spare is None:
            raise RuntimeError(self._obstacle(seed))

    def __call__(self, seed: int) -> np.ndarray | None:
        point = self._search(seed)
        return self.spare if point is None else point

    def _candidates(self, seed: int) -> Iterator[np.ndarray]:
        if self.start.ndim > 1:
            return iter(np.random.default_rng(seed).permutation(self.start))
        offsets = (jittered(0 * self.start, seed + attempt) for attempt in range(STARTS_TO_TRY))
        return (reined_in(self.plain, self.start, offset) for offset in offsets)

    def _gradient(self, point: np.ndarray) -> np.ndarray | None:
        """Give the gradient, or None where it or the density is not finite."""
        logp, gradient = self.surface(point)
        return gradient if logp > -np.inf else None

    def _search(self, seed: int) -> np.ndarray | None:
        for point in self._candidates(seed):
            gradient = self._gradient(point)
            # The first mass matrix divides by the gradient.
            if gradient is not None and gradient.all():
                return point
        return None

    def _obstacle(self, seed: int) -> str:
        if all(self._gradient(point) is None for point in self._candidates(seed)):
            return (
                "No chain can start: the log density or its gradient is NaN or infinite at all "
                f"{STARTS_TO_TRY} points tried. Set initval= on the parameters, and look for a "
                "square root, power or logarithm of 0, also in the unused branch of a switch."
            )
        return (
            "No chain can start: the log density does not change with some parameter. It has a "
            "flat prior and no training row informs it, as when all rows of a level are held "
            "out, so it has no posterior. Give it a proper prior, such as a wide pm.Normal."
        )


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Pause the garbage collector, which adds a tenth to the time of compiling."""
    with ExitStack() as stack:
        if gc.isenabled():
            gc.disable()
            stack.callback(gc.enable)
        yield


@_without_collecting()
def compile_density(density: Density) -> Any:
    """Compile a density and its gradient into a C callback."""
    (logp,) = stabilised([density.logp])
    gradient = pt.grad(logp, density.theta, disconnected_inputs="ignore")
    inputs = [density.theta, *density.arrays]
    terms = pt.concatenate(pt.grad(logp, density.weights))
    with warnings.catch_warnings(action="ignore"):
        function = pytensor.function(
            inputs, [logp, gradient, terms], mode="NUMBA", on_unused_input="ignore"
        )
        scope = {
            "__name__": __name__,
            "density": function.vm.jit_fn,
            "carray": numba.carray,
            "pointer": address_as_void_pointer,
            "np": np,
        }
        source = _CALLBACK.format(
            arrays=reading_code(density.arrays, density.is_weights), terms=TERMS, count=COUNT
        )
        # Under the key that PyTensor gave the density, the callback joins it in PyTensor's cache.
        key = CACHED_SRC_FUNCTIONS.get(function.vm.jit_fn.py_func)
        # Numba imports a cached function's module by name, and another release may have moved it.
        key = key and fingerprint([key, source, __name__, SelfContained.__name__])
        callback = compile_numba_function_src(source, "callback", scope, cache_key=key)
        is_cached = bool(key and pytensor.config.numba__cache)
        return numba.cfunc(SIGNATURE, cache=is_cached, pipeline_class=SelfContained)(callback)


def _copy_position(size: int, n_out: int, position: Any, out: Any, table: Any) -> int:
    """Store theta as it is. This is nutpie's trace function."""
    for i in range(size):
        out[i] = position[i]
    return 0
