"""Sample a mixture of posteriors through a density that is already compiled.

Component c adds ``changes[c] @ terms`` to the log density. The mixture's gradient is that of a
plain fit whose weights are changed by the components' shares at that point. So each evaluation
calls the density twice: on the rows that change, for their terms, and then on all rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from nutpie.compile_pymc import address_as_void_pointer as pointer
from scipy import sparse

from bayescv.models.bayesian.chains import Weighting
from bayescv.models.pymc.samplers.data_pointers import SIGNATURE, TERMS, WEIGHTS, Table, c_function

# Keeps a row among a fit's data, and adds nothing.
NO_WEIGHT = 1e-300


@dataclass(frozen=True)
class FitData:
    """The values of a density's arrays for some weights.

    Attributes
    ----------
    arrays : list of ndarray
    rows : callable
        Gives, for some observations, a matrix that marks the entries of the weights that they have.
    """

    arrays: Sequence[np.ndarray]
    rows: Callable[[np.ndarray], sparse.csr_array]


def mixture_table(
    table_of: Callable[[Sequence[np.ndarray]], Table],
    data_of: Callable[[np.ndarray], FitData],
    weighting: Weighting,
    address: int,
) -> Table:
    """Give the data of `mixture_callback`, for the compiled density at `address`."""
    assert weighting.mixture is not None
    changed = np.unique(weighting.mixture.changes.indices)
    present = np.zeros(len(weighting.weights))
    present[changed] = NO_WEIGHT
    arrays, tables = [weighting.mixture.offsets], []
    for data in (data_of(present), data_of(weighting.weights + present)):
        changes = (weighting.mixture.changes[:, changed] @ data.rows(changed)).tocoo()
        tables.append(table_of(data.arrays))
        places = [axis.astype(np.int64) for axis in changes.coords]
        arrays += [tables[-1].entries, tables[-1].weights, *places, changes.data]
    entries = [address, *(n for array in arrays for n in (array.ctypes.data, len(array)))]
    return Table(np.array(entries), np.empty(0), [*arrays, *tables])


@intrinsic
def _call(context: Any, address: Any, *arguments: Any) -> Any:
    """Call the C function at an address."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        parts = [builder.extract_value(values[1], n) for n in range(len(SIGNATURE.args))]
        kind = ir.FunctionType(ir.IntType(64), [part.type for part in parts])
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), parts)

    return numba.types.int64(address, numba.types.StarArgTuple.from_types(arguments)), generate


@numba.njit(inline="always")
def _array(header: Any, number: int, kind: Any) -> Any:
    return numba.carray(pointer(header[1 + 2 * number]), (header[2 + 2 * number],), kind)


def _mixed(size: Any, position: Any, gradient: Any, logp: Any, header: Any) -> int:
    offsets = _array(header, 0, np.float64)
    # Chains run side by side, so each call needs a table and buffers of its own.
    table, terms = _array(header, 1, np.int64).copy(), _array(header, 2, np.float64).copy()
    table[TERMS] = terms.ctypes.data
    code = _call(header[0], size, position, gradient, logp, pointer(table.ctypes.data))
    if code:
        return code
    components, rows = _array(header, 3, np.int64), _array(header, 4, np.int64)
    amounts, ratios = _array(header, 5, np.float64), np.zeros(len(offsets))
    for entry in range(len(amounts)):
        ratios[components[entry]] += amounts[entry] * terms[rows[entry]]
    shares, highest, total = np.empty(len(offsets)), -np.inf, 0.0
    for component in range(len(offsets)):
        highest = max(highest, offsets[component] + ratios[component])
    for component in range(len(offsets)):
        shares[component] = np.exp(offsets[component] + ratios[component] - highest)
        total += shares[component]

    whole, weights = _array(header, 6, np.int64).copy(), _array(header, 7, np.float64).copy()
    components, rows = _array(header, 8, np.int64), _array(header, 9, np.int64)
    amounts = _array(header, 10, np.float64)
    for entry in range(len(amounts)):
        weights[rows[entry]] += amounts[entry] * shares[components[entry]] / total
    whole[WEIGHTS] = weights.ctypes.data
    code = _call(header[0], size, position, gradient, logp, pointer(whole.ctypes.data))
    logp[0] += highest + np.log(total)
    for component in range(len(offsets)):
        logp[0] -= ratios[component] * shares[component] / total
    _keep_alive(table, whole, weights)
    return code if code or np.isfinite(logp[0]) else 4


@intrinsic
def _keep_alive(context: Any, first: Any, second: Any, third: Any) -> Any:
    """Use some arrays. Numba frees each after its last use, whoever still has its address."""
    return numba.types.none(first, second, third), lambda context, *_: context.get_dummy_value()


def mixture_callback() -> Any:
    """Give the one compiled function that serves every model's mixtures."""
    return c_function(_mixed, SIGNATURE)
