"""How data reach a compiled density: as one table of addresses and shapes."""

import inspect
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numba
import numpy as np
import pytensor
from pytensor.link.numba.cache import compile_numba_function_src

from bayescv.running.caching.fingerprint import fingerprint

DOUBLES = numba.types.CPointer(numba.types.double)
INTEGERS = numba.types.CPointer(numba.types.int64)
# nutpie's calling convention: size, position, gradient, log density and table.
SIGNATURE = numba.types.int64(numba.types.uint64, DOUBLES, DOUBLES, DOUBLES, INTEGERS)
# The same for what it stores of a draw: both sizes, position, output and table.
TRACE_SIGNATURE = numba.types.int64(*[numba.types.uint64] * 2, DOUBLES, DOUBLES, INTEGERS)

# The table starts with where to write the log-likelihood terms (0 for nowhere), where the rows'
# weights are, and how many points to evaluate. Each array's address and shape follow; for weights,
# the address is relative.
TERMS, WEIGHTS, COUNT, FIRST_ARRAY = range(4)


@dataclass(frozen=True)
class Table:
    """A table's entries, all its weights end to end, and whatever else it points to."""

    entries: np.ndarray
    weights: np.ndarray
    kept_alive: Sequence[Any]


def table_of(arrays: Sequence[np.ndarray], is_weights: Sequence[bool]) -> Table:
    """Lay out contiguous arrays."""
    pairs = list(zip(arrays, is_weights, strict=True))
    weights = np.concatenate([np.empty(0), *(array for array, weighs in pairs if weighs)])
    entries, offset = [0, weights.ctypes.data, 1], 0
    for array, weighs in pairs:
        entries += [offset if weighs else array.ctypes.data, *array.shape]
        offset += array.nbytes if weighs else 0
    return Table(np.array(entries), weights, arrays)


def reading_code(arrays: Sequence[Any], is_weights: Sequence[bool]) -> str:
    """Write the expressions that give some tensors' values from a table."""
    expressions, entry = [], FIRST_ARRAY
    for array, weighs in zip(arrays, is_weights, strict=True):
        address = f"table[{WEIGHTS}] + table[{entry}]" if weighs else f"table[{entry}]"
        shape = "".join(f"table[{entry + 1 + axis}], " for axis in range(array.ndim))
        dtype = "bool_" if array.dtype == "bool" else array.dtype
        expressions.append(f"carray(pointer({address}), ({shape}), np.{dtype})")
        entry += 1 + array.ndim
    return ", ".join(expressions)


@cache
def c_function(function: Callable[..., int], signature: Any) -> Any:
    """Compile a function that reads tables, once for all processes."""
    # Numba's own cache is beside the source, which may be read-only, so it goes into PyTensor's.
    module, name = sys.modules[function.__module__], function.__name__
    key = fingerprint([inspect.getsource(module), module.__name__, name, TERMS, WEIGHTS])
    source = inspect.getsource(function)
    copy = compile_numba_function_src(source, name, dict(vars(module)), cache_key=key)
    return numba.cfunc(signature, cache=pytensor.config.numba__cache)(copy)
