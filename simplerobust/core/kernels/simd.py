"""Four float32 values in one register, for use inside kernels.

The compiler vectorises loops over samples by itself, but not the scattered reads and writes of
interpolation. These few operations let a kernel treat neighbouring floats as one value.
Offsets count floats from the start of a C-contiguous array, and are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

_VECTOR = ir.VectorType(ir.FloatType(), 4)
_INT = ir.IntType(32)
_FLAGS = ("contract",)


class _Quad(types.Type):
    def __init__(self) -> None:
        super().__init__(name="float32x4")


_QUAD = _Quad()


@register_model(_Quad)
class _QuadModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), _VECTOR.as_pointer())


def _is_flat(array: Any) -> bool:
    return bool(array.dtype == types.float32 and array.layout == "C")


@intrinsic
def load(_typing: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return (_QUAD(array, types.intp), emit) if _is_flat(array) else None


@intrinsic
def add_at(_typing: Any, array: Any, offset: Any, quad: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args)
        builder.store(builder.fadd(builder.load(address, align=4), args[2], flags=_FLAGS), address, align=4)

    return (types.void(array, types.intp, _QUAD), emit) if _is_flat(array) else None


@intrinsic
def splat(_typing: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(_VECTOR(ir.Undefined), args[0], _INT(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INT, 4)([0] * 4))

    return _QUAD(types.float32), emit


@intrinsic
def lane(_typing: Any, quad: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(*args)

    return types.float32(_QUAD, types.intp), emit


def _define(python_operator: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(_typing: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args, flags=_FLAGS)

        return _QUAD(_QUAD, _QUAD), emit

    @overload(python_operator, strict=False)
    def _select(left: Any, right: Any) -> Any:
        return (lambda left, right: apply(left, right)) if left == right == _QUAD else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
