"""SIMD types and intrinsics for kernels, with one series in each of 16 float32 lanes.

A value is one vector, or a register tile of eight vectors: one for each filter of a layer.
Arithmetic broadcasts from scalars to vectors to tiles, and LLVM lowers it to the host's vector
instructions. Offsets count float32 elements from the start of a C-contiguous array, and are not
bounds-checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
REGISTER_TILE_ROWS = 8
HALF_TILE_ROWS = REGISTER_TILE_ROWS // 2
# Only with AVX-512 does a tile leave registers free. Elsewhere, long sums accumulate half tiles.
TILE_FITS_REGISTERS = "+avx512f" in (config.CPU_FEATURES or get_host_cpu_features())

_INT32 = ir.IntType(32)
_FLOAT_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INT_VECTOR = ir.VectorType(_INT32, LANES)


class Vectors(types.Type):  # type: ignore[misc]
    """The Numba type of ``row_count`` vectors held in registers."""

    def __init__(self, row_count: int) -> None:
        self.row_count = row_count
        super().__init__(name=f"Vectors{row_count}")


@register_model(Vectors)
class _VectorsModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, type_: Vectors) -> None:
        super().__init__(manager, type_, ir.ArrayType(_FLOAT_VECTOR, type_.row_count))


def _emit_splat(builder: Any, scalar: Any) -> Any:
    vector = builder.insert_element(_FLOAT_VECTOR(ir.Undefined), scalar, _INT32(0))
    return builder.shuffle_vector(vector, vector, _INT_VECTOR(None))


def _emit_rows(context: Any, builder: Any, value: Any, type_: Any, row_count: int) -> list[Any]:
    """Broadcast a scalar, a vector or a tile to ``row_count`` LLVM vectors."""
    if isinstance(type_, Vectors):
        return [builder.extract_value(value, row % type_.row_count) for row in range(row_count)]
    return [_emit_splat(builder, context.cast(builder, value, type_, types.float32))] * row_count


def _emit_pointer(context: Any, builder: Any, signature: Any, args: Any, displacement: int) -> Any:
    """Compute the address of ``array[offset + displacement]``, for ``args`` (array, offset)."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    offset = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.gep(data, [builder.add(offset, offset.type(displacement))])


def _emit_vector_pointer(context: Any, builder: Any, signature: Any, args: Any, row: int) -> Any:
    pointer = _emit_pointer(context, builder, signature, args, row * LANES)
    return builder.bitcast(pointer, _FLOAT_VECTOR.as_pointer())


def _register_elementwise(
    function: Callable[..., Any], arity: int, emit_row: Callable[..., Any]
) -> None:
    """Overload ``function`` for any mix of scalars and vectors with at least one vector."""

    def infer_type(*argument_types: Any) -> Vectors | None:
        row_counts = [type_.row_count for type_ in argument_types if isinstance(type_, Vectors)]
        return Vectors(max(row_counts)) if row_counts else None

    typers = {
        2: lambda a, b: infer_type(a, b),
        3: lambda a, b, c: infer_type(a, b, c),
        4: lambda a, b, c, d: infer_type(a, b, c, d),
    }
    type_callable(function)(lambda context: typers[arity])

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = [
            _emit_rows(context, builder, value, type_, signature.return_type.row_count)
            for value, type_ in zip(args, signature.args, strict=True)
        ]
        rows = [emit_row(builder, *row) for row in zip(*operands, strict=True)]
        return cgutils.pack_array(builder, rows)

    lower_builtin(function, Vectors, *[types.Any] * (arity - 1))(emit_ir)
    lower_builtin(function, types.Number, Vectors, *[types.Any] * (arity - 2))(emit_ir)


def select_if_less(left: Any, right: Any, if_true: Any, if_false: Any) -> Any:
    """In each lane, ``if_true`` where ``left < right``, else ``if_false``."""
    return if_true if left < right else if_false


def simd_max(left: Any, right: Any) -> Any:
    """The maximum in each lane."""
    return max(left, right)


def simd_min(left: Any, right: Any) -> Any:
    """The minimum in each lane."""
    return min(left, right)


def replace_low_bits(value: Any, mask: Any, bits: Any) -> Any:
    """In each lane, ``value & ~mask | bits``, on the bit patterns of float32 operands."""
    raise NotImplementedError("replace_low_bits is only available inside a kernel.")


def _emit_select(builder: Any, left: Any, right: Any, if_true: Any, if_false: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), if_true, if_false)


def _emit_replace_low_bits(builder: Any, *operands: Any) -> Any:
    value, mask, bits = (builder.bitcast(operand, _INT_VECTOR) for operand in operands)
    result = builder.or_(builder.and_(value, builder.not_(mask)), bits)
    return builder.bitcast(result, _FLOAT_VECTOR)


def _make_arithmetic_emitter(instruction: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",))


_register_elementwise(select_if_less, 4, _emit_select)
_register_elementwise(replace_low_bits, 3, _emit_replace_low_bits)
_register_elementwise(simd_max, 2, lambda builder, a, b: _emit_select(builder, b, a, a, b))
_register_elementwise(simd_min, 2, lambda builder, a, b: _emit_select(builder, a, b, a, b))
_register_elementwise(operator.truediv, 2, _make_arithmetic_emitter("fdiv"))
for _name in ("add", "sub", "mul"):
    _register_elementwise(getattr(operator, _name), 2, _make_arithmetic_emitter(f"f{_name}"))
    _register_elementwise(getattr(operator, f"i{_name}"), 2, _make_arithmetic_emitter(f"f{_name}"))


def _is_contiguous_float32(array: Any) -> bool:
    return bool(array.dtype == types.float32 and array.layout == "C")


def _make_load(row_count: int) -> Any:
    """Make ``load(array, offset)``, which reads ``row_count`` consecutive vectors."""

    def load_vectors(typing_context: Any, array: Any, offset: Any) -> Any:
        def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            pointers = [
                _emit_vector_pointer(context, builder, signature, args, row)
                for row in range(row_count)
            ]
            rows = [builder.load(pointer, align=4, typ=_FLOAT_VECTOR) for pointer in pointers]
            return cgutils.pack_array(builder, rows)

        signature = Vectors(row_count)(array, offset)
        return (signature, emit_ir) if _is_contiguous_float32(array) else None

    return intrinsic(load_vectors)


def _make_broadcast(row_count: int) -> Any:
    """Make ``broadcast(value)``, which repeats a scalar or a vector in ``row_count`` rows."""

    def broadcast_value(typing_context: Any, value: Any) -> Any:
        def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            rows = _emit_rows(context, builder, args[0], value, row_count)
            return cgutils.pack_array(builder, rows)

        return Vectors(row_count)(value), emit_ir

    return intrinsic(broadcast_value)


def _make_row_broadcast(row_count: int) -> Any:
    """Make ``broadcast(array, offset)``, whose row i has ``array[offset + i]`` in every lane."""

    def broadcast_scalars(typing_context: Any, array: Any, offset: Any) -> Any:
        def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            pointers = [
                _emit_pointer(context, builder, signature, args, row) for row in range(row_count)
            ]
            rows = [_emit_splat(builder, builder.load(pointer)) for pointer in pointers]
            return cgutils.pack_array(builder, rows)

        signature = Vectors(row_count)(array, offset)
        return (signature, emit_ir) if _is_contiguous_float32(array) else None

    return intrinsic(broadcast_scalars)


def _store_vectors(typing_context: Any, array: Any, offset: Any, value: Any) -> Any:
    """Write a vector or a tile to ``array`` at ``offset``."""

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for row, vector in enumerate(_emit_rows(context, builder, args[2], value, value.row_count)):
            pointer = _emit_vector_pointer(context, builder, signature, args, row)
            builder.store(vector, pointer, align=4)

    return (types.none(array, offset, value), emit_ir) if _is_contiguous_float32(array) else None


def _split_tile(typing_context: Any, tile: Any) -> Any:
    """Return the first and the last ``HALF_TILE_ROWS`` rows of a tile."""

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = _emit_rows(context, builder, args[0], tile, REGISTER_TILE_ROWS)
        low = cgutils.pack_array(builder, rows[:HALF_TILE_ROWS])
        high = cgutils.pack_array(builder, rows[HALF_TILE_ROWS:])
        return context.make_tuple(builder, signature.return_type, [low, high])

    return types.UniTuple(Vectors(HALF_TILE_ROWS), 2)(tile), emit_ir


def _join_half_tiles(typing_context: Any, low: Any, high: Any) -> Any:
    """The inverse of ``split_tile``."""

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = [
            row for half in args for row in _emit_rows(context, builder, half, low, HALF_TILE_ROWS)
        ]
        return cgutils.pack_array(builder, rows)

    return Vectors(REGISTER_TILE_ROWS)(low, high), emit_ir


def _compute_less_mask(typing_context: Any, left: Any, right: Any) -> Any:
    """Return an integer whose bit i is set if ``left < right`` in lane i."""

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (a,), (b,) = (_emit_rows(context, builder, args[i], signature.args[i], 1) for i in (0, 1))
        mask = builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(LANES))
        return builder.zext(mask, ir.IntType(64))

    return types.int64(left, right), emit_ir


def _compute_sqrt(typing_context: Any, vector: Any) -> Any:
    """The square root in each lane of one vector."""

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        type_ = ir.FunctionType(_FLOAT_VECTOR, [_FLOAT_VECTOR])
        sqrt = cgutils.get_or_insert_function(builder.module, type_, f"llvm.sqrt.v{LANES}f32")
        value = builder.extract_value(args[0], 0)
        return cgutils.pack_array(builder, [builder.call(sqrt, [value])])

    return Vectors(1)(vector), emit_ir


def _count_trailing_zeros(typing_context: Any, mask: Any) -> Any:
    """The index of the lowest set bit of ``mask``, which must not be 0."""

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.int64(types.int64), emit_ir


def _sum_lanes(typing_context: Any, vector: Any) -> Any:
    """The horizontal sum of one vector, by a butterfly reduction."""

    def emit_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = builder.extract_value(args[0], 0)
        for distance in (8, 4, 2, 1):
            permutation = _INT_VECTOR([lane ^ distance for lane in range(LANES)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, permutation))
        return builder.extract_element(sums, _INT32(0))

    return types.float32(vector), emit_ir


load = _make_load(1)
load_tile = _make_load(REGISTER_TILE_ROWS)
store = intrinsic(_store_vectors)
broadcast_vector = _make_broadcast(1)
broadcast_tile = _make_broadcast(REGISTER_TILE_ROWS)
broadcast_half_tile = _make_broadcast(HALF_TILE_ROWS)
broadcast_rows = _make_row_broadcast(REGISTER_TILE_ROWS)
broadcast_half_rows = _make_row_broadcast(HALF_TILE_ROWS)
split_tile = intrinsic(_split_tile)
join_half_tiles = intrinsic(_join_half_tiles)
compute_less_mask = intrinsic(_compute_less_mask)
simd_sqrt = intrinsic(_compute_sqrt)
count_trailing_zeros = intrinsic(_count_trailing_zeros)
sum_lanes = intrinsic(_sum_lanes)
