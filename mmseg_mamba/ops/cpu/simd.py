"""A vector of 16 floats for Numba kernels.

LLVM maps it onto whatever the processor has (one AVX-512 register, two of AVX2, four of NEON), so
a kernel's speed does not hang on the auto-vectoriser. Numba's cache notices edits to a kernel's own
file only: after changing one that it calls into, delete the `*.nbi` files under `ops/`.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numba.np.arrayobj import populate_array

LANES = 16
LOG2_E = 1.4426950408889634

_FLOAT = ir.FloatType()
_INT = ir.IntType(32)
_FLOATS = ir.VectorType(_FLOAT, LANES)
_INTS = ir.VectorType(_INT, LANES)
_HALVES = ir.VectorType(ir.IntType(16), LANES)  # an int16 array holds the bits of bfloat16s

# What kernels see as a vector; only Numba's compiler knows the real type.
Vector = Any


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"float32x{LANES}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


_VECTOR = _VectorType()


def _broadcast(builder: Any, scalar: Any) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, LANES), ir.Undefined)
    first = builder.insert_element(empty, scalar, _INT(0))
    return builder.shuffle_vector(first, empty, ir.Constant(_INTS, [0] * LANES))


def _call(builder: Any, name: str, result: Any, *arguments: Any, **flags: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, arguments, **flags)


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Turn `emit(builder, *vectors)` into a code generator that also takes plain numbers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = [
            value
            if kind == _VECTOR
            else _broadcast(builder, context.cast(builder, value, kind, types.float32))
            for value, kind in zip(arguments, signature.args, strict=True)
        ]
        return emit(builder, *vectors)

    return generate


def _define_arithmetic(symbol: Any, instruction: str) -> None:
    @type_callable(symbol)
    def infer(context: Any) -> Any:
        return lambda left, right: _VECTOR if _VECTOR in (left, right) else None

    generate = _lanewise(lambda builder, left, right: getattr(builder, instruction)(left, right))
    for kinds in (_VECTOR, _VECTOR), (_VECTOR, types.Number), (types.Number, _VECTOR):
        lower_builtin(symbol, *kinds)(generate)


_define_arithmetic(operator.add, "fadd")
_define_arithmetic(operator.sub, "fsub")
_define_arithmetic(operator.mul, "fmul")
_define_arithmetic(operator.truediv, "fdiv")


@intrinsic
def splat(typing: Any, number: Any) -> Any:
    """`number` in every lane."""
    return _VECTOR(number), _lanewise(lambda builder, vector: vector)


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, in one instruction where there is one."""
    name = f"llvm.fmuladd.v{LANES}f32"
    return _VECTOR(a, b, c), _lanewise(lambda builder, *abc: _call(builder, name, _FLOATS, *abc))


@intrinsic
def if_less(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then if a < b else otherwise`, lane by lane."""

    def emit(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)

    return _VECTOR(a, b, then, otherwise), _lanewise(emit)


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def emit(builder: Any, vector: Any) -> Any:
        name = f"llvm.vector.reduce.fadd.v{LANES}f32"
        return _call(builder, name, _FLOAT, _FLOAT(-0.0), vector, fastmath=("reassoc",))

    return types.float32(vector), _lanewise(emit)


@intrinsic
def interleave(typing: Any, a: Any, b: Any, by_fours: Any) -> Any:
    """Two vectors that take from `a` and `b` in turn: fours of lanes, or lanes within each four.

    Either is one instruction a register, with AVX2 as with AVX-512. Lanes across the fours are not.
    """

    def shuffled(builder: Any, a: Any, b: Any, half: int, run: int, span: int) -> Any:
        lanes = [
            source + first + half * span // 2 + offset + lane
            for first in range(0, LANES, span)
            for offset in range(0, span // 2, run)
            for source in (0, LANES)
            for lane in range(run)
        ]
        return builder.shuffle_vector(a, b, ir.Constant(_INTS, lanes))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b, by_fours = arguments
        halves = [
            builder.select(
                by_fours, shuffled(builder, a, b, n, 4, LANES), shuffled(builder, a, b, n, 1, 4)
            )
            for n in range(2)
        ]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(_VECTOR, 2)(a, b, types.boolean), generate


@intrinsic
def _add_to_exponent(typing: Any, vector: Any, low_bits: Any) -> Any:
    def emit(builder: Any, vector: Any, low_bits: Any) -> Any:
        shifted = builder.shl(builder.bitcast(low_bits, _INTS), _ints(23))
        return builder.bitcast(builder.add(builder.bitcast(vector, _INTS), shifted), _FLOATS)

    return _VECTOR(vector, low_bits), _lanewise(emit)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array_kind, index_kind = signature.args[:2]
    array = context.make_array(array_kind)(context, builder, arguments[0])
    index = [
        context.cast(builder, value, kind, types.intp)
        for value, kind in zip(cgutils.unpack_tuple(builder, arguments[1]), index_kind, strict=True)
    ]
    return cgutils.get_item_pointer(context, builder, array_kind, array, index)


def _locate(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any, Any]:
    """The address of `array[index]`, `count`, and a mask of that many lanes."""
    array_kind, _, count_kind = signature.args[:3]
    address = _address(context, builder, signature, arguments)
    count = context.cast(builder, arguments[2], count_kind, types.int32)
    lanes = ir.Constant(_INTS, list(range(LANES)))
    mask = builder.icmp_signed("<", lanes, _broadcast(builder, count))
    stored = _FLOATS if array_kind.dtype == types.float32 else _HALVES
    return builder.bitcast(address, stored.as_pointer()), count, mask


def _is_addressable(array: Any, index: Any) -> bool:
    is_float = array.dtype in (types.float32, types.int16)
    return is_float and array.layout == "C" and len(index) == array.ndim


def _ints(number: int) -> Any:
    return ir.Constant(_INTS, [number] * LANES)


@intrinsic
def load(typing: Any, array: Any, index: Any, count: Any) -> Any:
    """`count` floats from `array[index]` onwards; the other lanes are zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, _, mask = _locate(context, builder, signature, arguments)
        kind, name = (_FLOATS, "f32") if array.dtype == types.float32 else (_HALVES, "i16")
        name = f"llvm.masked.load.v{LANES}{name}.p0"
        loaded = _call(builder, name, kind, address, _INT(2), mask, ir.Constant(kind, None))
        if kind is _FLOATS:
            return loaded
        return builder.bitcast(builder.shl(builder.zext(loaded, _INTS), _ints(16)), _FLOATS)

    return (_VECTOR(array, index, count), generate) if _is_addressable(array, index) else None


@intrinsic
def store(typing: Any, array: Any, index: Any, count: Any, vector: Any) -> Any:
    """Write the first `count` lanes to `array[index]` onwards."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, count, mask = _locate(context, builder, signature, arguments)
        values, name = arguments[3], "f32"
        if array.dtype == types.int16:  # to the nearest, with ties away from zero
            rounded = builder.add(builder.bitcast(values, _INTS), _ints(0x8000))
            values, name = builder.trunc(builder.lshr(rounded, _ints(16)), _HALVES), "i16"
        name = f"llvm.masked.store.v{LANES}{name}.p0"
        # Without AVX-512 a masked store is slow on AMD's cores, so a whole vector goes unmasked.
        unmasked = builder.icmp_signed(">=", count, _INT(LANES))
        if "+avx512f" in context.codegen().magic_tuple()[2]:
            unmasked = cgutils.false_bit
        with builder.if_else(unmasked) as (whole, part):
            with whole:
                builder.store(values, address, align=2)
            with part:
                _call(builder, name, ir.VoidType(), values, address, _INT(2), mask)
        return context.get_dummy_value()

    signature = types.none(array, index, count, vector)
    return (signature, generate) if _is_addressable(array, index) else None


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start fetching `array[index]` into the second-level cache. Any index is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT(0), _INT(2), _INT(1))
        return context.get_dummy_value()

    return (types.none(array, index), generate) if _is_addressable(array, index) else None


@intrinsic(prefer_literal=True)
def stack_tile(typing: Any, rows: Any) -> Any:
    """A tile that starts undefined, and lasts as long as the calling function. `rows` is constant.

    If it is small and only unrolled loops touch it, it lives in registers.
    """
    if not isinstance(rows, types.IntegerLiteral):
        return None
    kind = types.Array(types.float32, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        with builder.goto_entry_block():
            space = builder.alloca(ir.ArrayType(_FLOATS, rows.literal_value))
        tile = context.make_array(kind)(context, builder)
        length, size = (
            context.get_constant(types.intp, n) for n in (rows.literal_value * LANES, 4)
        )
        data = builder.bitcast(space, _FLOAT.as_pointer())
        populate_array(tile, data, [length], [size], size, meminfo=None)
        return tile._getvalue()

    return kind(rows), generate


@intrinsic
def keep_apart(typing: Any) -> Any:
    """Stop the calling function being inlined. In a large one, LLVM reloads a loop's constants."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.function.attributes.add("noinline")
        return context.get_dummy_value()

    return types.none(), generate


@njit
def new_tile(rows: int) -> np.ndarray:
    """Zeroed scratch space for `rows` vectors, none of which straddles a cache line.

    It is flat, so that the compiler knows the stride from one vector to the next.
    """
    space = np.zeros((rows + 1) * LANES, np.float32)
    start = -(np.int64(space.ctypes.data) // 4) % LANES
    return space[start : start + rows * LANES]


@njit(forceinline=True)
def get(tile: np.ndarray, row: int) -> Vector:
    return load(tile, (row * LANES,), LANES)


@njit(forceinline=True)
def put(tile: np.ndarray, row: int, vector: Vector) -> None:
    store(tile, (row * LANES,), LANES, vector)


@njit(forceinline=True)
def add_product(tile: np.ndarray, row: int, a: Vector, b: Vector) -> None:
    put(tile, row, fma(a, b, get(tile, row)))


@njit(forceinline=True)
def exp2(x: Vector) -> Vector:
    """2^x within 2e-7, exact at 0. It stops at 2^-60: subnormal products are slow on x86."""
    x = if_less(x, -60.0, -60.0, x)
    x = if_less(128.0, x, 128.0, x)
    # Adding 1.5 * 2^23 rounds x to an integer in the low bits.
    shifted = x + 12582912.0
    fraction = x - (shifted - 12582912.0)
    series = fma(fraction, 1.32647246e-3, 9.67151361e-3)
    series = fma(fraction, series, 5.55073376e-2)
    series = fma(fraction, series, 2.40222421e-1)
    series = fma(fraction, series, 6.93146978e-1)
    return _add_to_exponent(fma(fraction, series, 1.0), shifted)


@njit(forceinline=True)
def log1p(x: Vector) -> Vector:
    """log(1 + x) for x from 0 to 1, with full relative precision when x is tiny."""
    # It is 2 atanh(x / (2 + x)), whose series converges fast.
    ratio = x / (x + 2.0)
    square = ratio * ratio
    series = fma(square, 2 / 13, 2 / 11)
    for coefficient in (2 / 9, 2 / 7, 2 / 5, 2 / 3, 2.0):
        series = fma(square, series, coefficient)
    return ratio * series
