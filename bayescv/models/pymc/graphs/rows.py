"""Turn a graph over all rows into a function of any chosen rows' data.

Selecting rows is pushed down through the graph until it meets the data, which become inputs.
A fit then computes nothing for held-out rows, so their invalid parameters and NaN gradients
cannot reach it; rows with equal data can be merged; and scoring can go block by block. Where an
operation mixes rows, the selection stops there and indexes its full result, which is always
correct.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import explicit_graph_inputs
from pytensor.tensor.basic import Alloc, Join
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import Reshape, SpecifyShape
from pytensor.tensor.special import LogAddExp, LogSoftmax, LogSumExp, Softmax, XLog1PY, XLogY
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor, indices_from_subtensor

from bayescv.models.pymc.graphs.freezing import Freezer

Index = tuple[np.ndarray, ...]
EVERYTHING = slice(None)


@dataclass
class RowGraph:
    """Graphs whose first axis runs over chosen rows, or has length 1 where all rows agree.

    Attributes
    ----------
    outputs : dict
    leaves : dict
        The inputs other than theta, each with its data for all rows.
    lookups : list of ndarray
        For each array of parameters that the rows index, which entry each row reads.
    designs : list of ndarray
        The data matrices that multiply parameters.
    """

    outputs: dict[str, Any] = field(default_factory=dict)
    leaves: dict[Any, np.ndarray] = field(default_factory=dict)
    lookups: list[np.ndarray] = field(default_factory=list)
    designs: list[np.ndarray] = field(default_factory=list)

    def leaves_of(self, outputs: Sequence[Any]) -> list[Any]:
        """Give the leaves that some outputs read."""
        used = set(explicit_graph_inputs(outputs))
        return [leaf for leaf in self.leaves if leaf in used]


def select_rows(freezer: Freezer, outputs: dict[Any, Any], index: Index) -> RowGraph:
    """Give ``output[index]`` for each frozen output, as a function of the rows' data."""
    selector = _Selector(freezer, len(index[0]))
    selector.graph.outputs = {name: selector.take(v, index) for name, v in outputs.items()}
    return selector.graph


class _Selector:
    MAX_DEPTH = 150

    def __init__(self, freezer: Freezer, n_rows: int) -> None:
        self.shape, self.graph = freezer.shape, RowGraph()
        self.zeros = np.zeros(n_rows, dtype="int64")
        self._taken: dict[Any, Any] = {}
        self._leaves: dict[Any, Any] = {}
        self._depth = 0

    def take(self, variable: Any, index: Index) -> Any:
        shape = self.shape(variable)
        index = tuple(self.zeros if n == 1 else i for n, i in zip(shape, index, strict=False))
        key = (variable, *(hash(axis.tobytes()) for axis in index))
        if key not in self._taken:
            self._depth += 1
            self._taken[key] = self._take(variable, index, shape)
            self._depth -= 1
        return self._taken[key]

    def _take(self, variable: Any, index: Index, shape: tuple[int, ...]) -> Any:
        depth = len(index)
        if isinstance(variable, Constant):
            data = variable.data[index]
            return (
                pt.constant(data[:1], dtype=data.dtype)
                if (data == data[:1]).all()
                else self._leaf(data)
            )
        if all(size == 1 for size in shape[:depth]):
            return pt.specify_shape(variable, shape).squeeze(tuple(range(1, depth)))
        if variable.owner is not None and self._depth < self.MAX_DEPTH:
            pushed = self._push(variable, index, shape)
            if pushed is not None:
                return pushed
            if depth > 1:
                rows = self._spread(self.take(variable, index[:1]))
                return rows[pt.arange(rows.shape[0]), *map(self._leaf, index[1:])]
        return self._look_up(variable, index)

    def _leaf(self, data: np.ndarray) -> Any:
        key = (data.dtype, data.shape, hash(data.tobytes()))
        if key not in self._leaves:
            self._leaves[key] = pt.tensor(dtype=data.dtype.name, shape=(None, *data.shape[1:]))
            self.graph.leaves[self._leaves[key]] = np.ascontiguousarray(data)
        return self._leaves[key]

    def _look_up(self, variable: Any, index: Index) -> Any:
        sizes = self.shape(variable)[: len(index)]
        self.graph.lookups.append(np.ravel_multi_index(index, sizes))
        return pt.specify_shape(variable, self.shape(variable))[tuple(map(self._leaf, index))]

    def _spread(self, rows: Any) -> Any:
        """Give an entry for each row, even where all rows agree."""
        if not rows.type.broadcastable[0]:
            return rows
        return rows[self._leaf(self.zeros)]

    def _push(self, variable: Any, index: Index, shape: tuple[int, ...]) -> Any:
        """Apply the variable's operation to the rows of its inputs; None if it mixes rows."""
        op, inputs, depth = variable.owner.op, variable.owner.inputs, len(index)
        if isinstance(op, Blockwise) and isinstance(op.core_op, Dot) and variable.ndim == 2:
            op = op.core_op
        if isinstance(op, Elemwise | XLogY | XLog1PY | LogAddExp) or (
            isinstance(op, Blockwise) and op.batch_ndim(variable.owner) >= depth
        ):
            if not isinstance(op, Blockwise):
                inputs = [pt.atleast_Nd(source, n=variable.ndim) for source in inputs]
            return op(*(self.take(source, index) for source in inputs), return_list=True)[
                variable.index
            ]
        if isinstance(op, SpecifyShape | TypeCastingOp):
            return self.take(inputs[0], index)
        if isinstance(op, Alloc):
            rows = self.take(pt.atleast_Nd(inputs[0], n=variable.ndim), index)
            return rows + np.zeros((1, *shape[depth:]), dtype=rows.dtype) if shape[depth:] else rows
        if isinstance(op, DimShuffle):
            return self._through_shuffle(op, inputs[0], index)
        if isinstance(op, Dot):
            return self._through_dot(inputs[0], inputs[1], index)
        if isinstance(op, Subtensor | AdvancedSubtensor):
            return self._through_indexing(variable, index)
        return self._within_rows(op, inputs, index, shape) if depth == 1 else None

    def _within_rows(self, op: Any, inputs: list[Any], index: Index, shape: tuple[int, ...]) -> Any:
        """Pass operations that leave the first axis alone."""
        if isinstance(op, CAReduce | Softmax | LogSoftmax | LogSumExp):
            if op.axis is not None and all(axis % inputs[0].ndim for axis in op.axis):
                return op(self.take(inputs[0], index))
        elif isinstance(op, Join) and op.axis % len(shape):
            return op(*(self._spread(self.take(source, index)) for source in inputs))
        elif isinstance(op, Reshape) and self.shape(inputs[0])[:1] == shape[:1]:
            rows = self.take(inputs[0], index)
            return rows.reshape((1 if rows.type.broadcastable[0] else rows.shape[0], *shape[1:]))
        return None

    def _through_shuffle(self, op: Any, source: Any, index: Index) -> Any:
        leading, rest = op.new_order[: len(index)], op.new_order[len(index) :]
        chosen = {axis: rows for axis, rows in zip(leading, index, strict=True) if axis != "x"}
        kept = [axis for axis in rest if axis != "x"]
        depth = min(kept, default=source.ndim)
        if max(chosen) >= depth:
            return None
        rows = self.take(source, tuple(chosen.get(axis, self.zeros) for axis in range(depth)))
        dropped = [axis - depth + 1 for axis in op.drop if axis >= depth]
        rows = pt.specify_broadcastable(rows, *dropped)
        return rows.dimshuffle(0, *(axis if axis == "x" else axis - depth + 1 for axis in rest))

    def _through_dot(self, left: Any, right: Any, index: Index) -> Any:
        if len(index) == 2 and self.shape(left)[0] == 1:
            flipped = pt.constant(right.data.T) if isinstance(right, Constant) else right.T
            return self._through_dot(flipped, left.T, index[::-1])
        if len(index) == 2 and self.shape(right)[1] > 1:
            return None
        rows = self.take(left, index[:1])
        if rows in self.graph.leaves:
            self.graph.designs.append(self.graph.leaves[rows])
        product = pt.dot(rows, pt.specify_shape(right, self.shape(right)))
        return product if len(index) == 1 else product.squeeze(1)

    def _through_indexing(self, variable: Any, index: Index) -> Any:
        op, (source, *index_inputs) = variable.owner.op, variable.owner.inputs
        keys = list(indices_from_subtensor(index_inputs, op.idx_list))
        arrays = [key for key in keys if not isinstance(key, slice)]
        if isinstance(keys[0], slice):
            # NumPy moves the axes of several array indices to the front.
            stays_first = isinstance(op, Subtensor) or len(arrays) == 1
            if keys[0] == EVERYTHING and len(index) == 1 and stays_first:
                return self.take(source, index)[tuple(keys)]
            return None
        trailing = keys[len(arrays) :]
        if isinstance(op, Subtensor) or not all(
            isinstance(key, slice) and key == EVERYTHING for key in trailing
        ):
            return None
        if not all(isinstance(key, Constant) for key in arrays):
            single = len(arrays) == 1 and arrays[0].ndim >= len(index) and arrays[0].dtype != "bool"
            return source[self.take(arrays[0], index)] if single else None

        data = [key.data for key in arrays]
        axes = [a for d in data for a in (np.nonzero(d) if d.dtype == bool else [d])]
        axes = list(np.broadcast_arrays(*axes))
        if axes[0].ndim != len(index):
            return None
        sizes = self.shape(source)[: len(axes)]
        composed = tuple(a[index].astype("int64") % n for a, n in zip(axes, sizes, strict=True))
        # Computing on groups and then looking rows up is cheaper than computing on rows.
        if len(np.unique(np.ravel_multi_index(composed, sizes))) < len(self.zeros):
            return self._look_up(source, composed)
        return self.take(source, composed)
