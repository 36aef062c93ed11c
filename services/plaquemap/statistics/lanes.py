"""A numba value of 64 floats that stays in the processor's vector registers.

The permutation kernel is written as if for one relabelling, and with these does 64 at once.
Plain loops over such short rows spend most of their time on storing and on checks for overlap.
LLVM splits the vectors to fit whatever processor it compiles for.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, njit, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

LANES = 64
compiled_bare: Any = njit(cache=True, _nrt=False)  # type: ignore[call-overload]
"""For code that allocates nothing, where numba's counting of references would treble the time."""
_intrinsic: Callable[..., Any] = extending.intrinsic
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_LANES = _Lanes()
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def allocate(rows: int) -> np.ndarray:
    """An array to load from and store to. It starts on a cache line, so no vector spans two."""
    room = np.empty((rows + 1) * LANES, np.float32)
    start = -room.ctypes.data % 64 // room.itemsize
    return room[start : start + rows * LANES].reshape(rows, LANES)


def unpack(rows: np.ndarray) -> np.ndarray:
    """The transpose, copied in pieces that fit the cache."""
    lanes = np.empty(rows.shape[::-1], rows.dtype)
    for start in range(0, len(rows), 1024):
        lanes[:, start : start + 1024] = rows[start : start + 1024].T
    return lanes


def _row(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [index])


def _spread(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind == _LANES:
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_VECTOR(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


@_intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """A row of a C-contiguous float32 array of shape (rows, LANES)."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_row(context, builder, array, *values), align=4)

    return _LANES(array, types.intp), emit


@_intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _row(context, builder, array, *values[:2]), align=4)

    return types.void(array, types.intp, _LANES), emit


@_intrinsic
def above(_: Any, lanes: Any, limit: Any) -> Any:
    """A bit for each lane that exceeds a number."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        higher = builder.fcmp_ordered(">", values[0], _spread(context, builder, limit, values[1]))
        return builder.bitcast(higher, ir.IntType(LANES))

    return types.int64(_LANES, limit), emit


def _lanewise(operation: Callable[..., Any]) -> Any:
    """A function of two values, of which either may be a number."""

    @_intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pairs = zip(signature.args, values, strict=True)
            return operation(builder, *(_spread(context, builder, *pair) for pair in pairs))

        return _LANES(left, right), emit

    return apply


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    apply = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))

    @overload(symbol)
    def _(left: Any, right: Any) -> Any:
        def implementation(left: Any, right: Any) -> Any:
            return apply(left, right)

        return implementation if _LANES in (left, right) else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def _root(builder: Any, value: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{LANES}f32")
    return builder.call(function, [value])


over_root = _lanewise(lambda builder, a, b: builder.fdiv(a, _root(builder, b)))
"""`a / sqrt(b)`."""
exceeds = _lanewise(lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(">", a, b), _VECTOR))
"""1 where `a > b`, and 0 elsewhere."""
