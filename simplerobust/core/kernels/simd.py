"""Four or eight float32 values in one register, for use inside kernels.

The compiler vectorises loops over samples by itself, but not the scattered reads and writes of
interpolation. These few operations let a kernel treat neighbouring floats as one value, which
supports ``+``, ``-``, and ``*`` by a scalar on its right.
Offsets count floats from the start of a C-contiguous array, and are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

intrinsic: Any = extending.intrinsic  # its type hints forget that callers pass no typing context
_INT = ir.IntType(32)
_FLAGS = ("contract",)


class _Vector(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(name=f"float32x{width}")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(ir.FloatType(), kind.width))


def _address(context: Any, builder: Any, signature: Any, args: Any, pointee: Any) -> Any:
    assert signature.args[0].dtype == types.float32 and signature.args[0].layout == "C"
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), pointee.as_pointer())


def _loader(width: int) -> Any:
    @intrinsic
    def load(_typing: Any, array: Any, offset: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            vector = context.get_value_type(signature.return_type)
            return builder.load(_address(context, builder, signature, args, vector), align=4)

        return _Vector(width)(array, types.intp), emit

    return load


load4, load8 = _loader(4), _loader(8)


@intrinsic
def vector4(_typing: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)(ir.Undefined)
        for index, value in enumerate(args):
            vector = builder.insert_element(vector, value, _INT(index))
        return vector

    return _Vector(4)(*[types.float32] * 4), emit


@intrinsic
def joined(_typing: Any, low: Any, high: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.shuffle_vector(*args, ir.VectorType(_INT, 8)(list(range(8))))

    return _Vector(8)(_Vector(4), _Vector(4)), emit


@intrinsic
def add_at(_typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, args[2].type)
        builder.store(builder.fadd(builder.load(address, align=4), args[2], flags=_FLAGS), address, align=4)

    return types.void(array, types.intp, vector), emit


@intrinsic
def prefetch(_typing: Any, array: Any, offset: Any) -> Any:
    """Ask for memory that will be needed soon."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, ir.IntType(8))
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT(0), _INT(3), _INT(1)])

    return types.void(array, types.intp), emit


@intrinsic
def lane(_typing: Any, vector: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(*args)

    return types.float32(vector, types.intp), emit


def _define(python_operator: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(_typing: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            first, second = args
            if second.type != first.type:
                second = builder.insert_element(first.type(ir.Undefined), second, _INT(0))
                second = builder.shuffle_vector(second, second, ir.VectorType(_INT, left.width)([0] * left.width))
            return getattr(builder, instruction)(first, second, flags=_FLAGS)

        return left(left, left if right == left else types.float32), emit

    @overload(python_operator, strict=False)
    def _select(left: Any, right: Any) -> Any:
        return (lambda left, right: apply(left, right)) if isinstance(left, _Vector) else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
