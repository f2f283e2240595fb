"""Sixteen floats at a time, for use inside kernels.

LLVM vectorises only a kernel's innermost loop, and only while it can prove that arrays do not overlap. Our hot loops
are short sums over bands or clusters, so the kernels instead step through points `LANES` at a time and say so. The
values made here take `+ - * /` and comparisons, with each other or with scalars, and compile to whatever vector
instructions the processor has. Nothing checks bounds: pad the last axis with `padded`.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model
from numpy.typing import DTypeLike, NDArray

LANES = 16
"""As many float32 values as fill a cache line, and the widest vector register."""
_CACHE_LINE = 64
"""In bytes."""

intrinsic: Any = extending.intrinsic  # its own annotations keep the typing context as an argument of each call


def padded(count: int) -> int:
    """`count` rounded up to whole vectors."""
    return -(-count // LANES) * LANES


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """An array that starts on a cache line, where loads and stores are up to twice as fast."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _CACHE_LINE)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Zeros that start on a cache line."""
    array = aligned_empty(shape, dtype)
    array.fill(0)
    return array


class Lanes(types.Type):
    """The numba type of `LANES` floats, or of the booleans that comparing them gives."""

    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, _vector(manager.lookup(lanes.dtype).get_value_type()))


def _vector(element: ir.Type) -> ir.VectorType:
    return ir.VectorType(element, LANES)


def _lanes_for(array: types.Array) -> Lanes:
    return Lanes(types.float64 if array.dtype == types.float64 else types.float32)


def _first_lanes(*operands: types.Type) -> Lanes | None:
    return next((operand for operand in operands if isinstance(operand, Lanes)), None)


def _broadcast(context: Any, builder: Any, value: Any, source: types.Type, lanes: Lanes) -> Any:
    if isinstance(source, Lanes):
        return value
    empty = ir.Constant(context.get_value_type(lanes), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, source, lanes.dtype), ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.Constant(_vector(ir.IntType(32)), None))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, ir.VectorType]:
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, arguments[0])
    parts = zip(cgutils.unpack_tuple(builder, arguments[1]), index_type, strict=True)
    index = [context.cast(builder, value, kind, types.intp) for value, kind in parts]
    stored = _vector(context.get_data_type(array_type.dtype))
    first = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(first, stored.as_pointer()), stored


def _llvm_call(builder: Any, name: str, value: Any) -> Any:
    suffix = f"v{LANES}{value.type.element.intrinsic_name}"
    kind = ir.FunctionType(value.type, [value.type])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.{suffix}"), [value])


@intrinsic
def load(typing_context: Any, array: Any, index: Any) -> Any:
    """`LANES` values along the last axis from the tuple `index`. Integers and booleans arrive as float32."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = builder.load(_address(context, builder, signature, arguments)[0], align=1)
        if isinstance(array.dtype, types.Float):
            return values
        convert = builder.sitofp if getattr(array.dtype, "signed", False) else builder.uitofp
        return convert(values, context.get_value_type(signature.return_type))

    return (_lanes_for(array)(array, index), generate) if array.layout == "C" and len(index) == array.ndim else None


@intrinsic
def store(typing_context: Any, array: Any, index: Any, values: Any) -> Any:
    """The reverse of `load`. Into integers, it rounds towards zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, stored = _address(context, builder, signature, arguments)
        result = _broadcast(context, builder, arguments[2], values, _lanes_for(array))
        if not isinstance(array.dtype, types.Float):
            result = builder.fptosi(result, _vector(ir.IntType(32)))
            result = builder.trunc(result, stored) if stored.element.width < 32 else result
        builder.store(result, address, align=1)

    return (types.void(array, index, values), generate) if array.layout == "C" and len(index) == array.ndim else None


@intrinsic
def full(typing_context: Any, like: Any, value: Any) -> Any:
    """`value` in every lane, in the precision that `load` gives for the array `like`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _broadcast(context, builder, arguments[1], value, signature.return_type)

    return _lanes_for(like)(like, value), generate


@intrinsic
def where(typing_context: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Choose lane by lane, as `numpy.where` does."""
    lanes = _first_lanes(if_true, if_false) or Lanes(types.float32)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = _broadcast(context, builder, arguments[1], if_true, lanes)
        return builder.select(arguments[0], first, _broadcast(context, builder, arguments[2], if_false, lanes))

    return lanes(condition, if_true, if_false), generate


@intrinsic
def total(typing_context: Any, values: Any) -> Any:
    """The sum of the lanes, in a fixed order."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums = arguments[0]
        half = LANES // 2
        while half:
            partners = ir.Constant(_vector(ir.IntType(32)), [lane ^ half for lane in range(LANES)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, partners))
            half //= 2
        return builder.extract_element(sums, ir.IntType(32)(0))

    return values.dtype(values), generate


@intrinsic
def bits(typing_context: Any, condition: Any) -> Any:
    """A comparison's lanes as the low bits of an integer."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(arguments[0], ir.IntType(LANES)), ir.IntType(64))

    return types.int64(condition), generate


@intrinsic
def count_bits(typing_context: Any, word: Any) -> Any:
    """How many bits of a word are set."""
    return types.int64(types.int64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@intrinsic
def lowest_bit(typing_context: Any, word: Any) -> Any:
    """The place of the lowest set bit of a word that has one."""
    return types.int64(types.int64), lambda context, builder, signature, arguments: builder.cttz(
        arguments[0], cgutils.true_bit
    )


@intrinsic
def transpose(typing_context: Any, source: Any, index: Any, stride: Any, square: Any) -> Any:
    """Turn LANES vectors of `source`, from `index` on and `stride` values apart, into the columns of `square`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        first, stored = _address(context, builder, signature, arguments)
        first = builder.bitcast(first, stored.element.as_pointer())
        places = [builder.gep(first, [builder.mul(arguments[2], arguments[2].type(row))]) for row in range(LANES)]
        rows = [builder.load(builder.bitcast(place, stored.as_pointer()), align=1) for place in places]
        half = LANES // 2
        zips = [
            ir.Constant(_vector(ir.IntType(32)), [start + n // 2 + n % 2 * LANES for n in range(LANES)])
            for start in (0, half)
        ]
        for _ in range(LANES.bit_length() - 1):
            rows = [builder.shuffle_vector(rows[row], rows[row + half], lanes) for row in range(half) for lanes in zips]
        target = builder.bitcast(context.make_array(square)(context, builder, arguments[3]).data, stored.as_pointer())
        for number, row in enumerate(rows):
            builder.store(row, builder.gep(target, [ir.IntType(32)(number)]), align=1)

    return (types.void(source, index, types.intp, square), generate) if source.dtype == square.dtype else None


def _unary(emit: Callable[[Any, Any, np.finfo], Any]) -> Any:
    def typer(typing_context: Any, values: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return emit(builder, arguments[0], np.finfo(str(values.dtype)))

        return values(values), generate

    return intrinsic(typer)


def _each(like: ir.VectorType, value: float) -> ir.Constant:
    return ir.Constant(like, [like.element(value)] * LANES)


def _polynomial(builder: Any, x: Any, coefficients: list[float]) -> Any:
    result = _each(x.type, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        result = builder.fadd(builder.fmul(result, x), _each(x.type, coefficient))
    return result


def _exp(builder: Any, x: Any, info: np.finfo) -> Any:
    """e^x = 2^n e^r with |r| <= ln(2) / 2. Results are held well above the denormal numbers, which are slow."""
    bits = _vector(ir.IntType(info.bits))
    lowest = _each(x.type, info.minexp * math.log(2) / 2)
    highest = _each(x.type, (info.maxexp - 2) * math.log(2))
    x = builder.select(builder.fcmp_ordered(">", x, lowest), x, lowest)
    x = builder.select(builder.fcmp_ordered("<", x, highest), x, highest)
    whole = _llvm_call(builder, "rint", builder.fmul(x, _each(x.type, 1 / math.log(2))))
    rest = builder.fsub(x, builder.fmul(whole, _each(x.type, math.log(2))))
    series = _polynomial(builder, rest, [1 / math.factorial(n) for n in range(7 if info.bits == 32 else 13)])
    exponent = builder.fptosi(whole, _vector(ir.IntType(32)))
    exponent = builder.shl(builder.sext(exponent, bits) if info.bits > 32 else exponent, _each(bits, info.nmant))
    return builder.bitcast(builder.add(builder.bitcast(series, bits), exponent), x.type)


def _log(builder: Any, x: Any, info: np.finfo) -> Any:
    """ln x = n ln(2) + 2 artanh((r - 1) / (r + 1)) for x = 2^n r, with r near 1. Zero gives a large negative number."""
    bits = _vector(ir.IntType(info.bits))
    pattern = builder.bitcast(x, bits)
    root_half = int(np.array(math.sqrt(0.5), info.dtype).view(f"int{info.bits}"))
    exponent = builder.ashr(builder.sub(pattern, _each(bits, root_half)), _each(bits, info.nmant))
    rest = builder.bitcast(builder.sub(pattern, builder.shl(exponent, _each(bits, info.nmant))), x.type)
    ratio = builder.fdiv(builder.fsub(rest, _each(x.type, 1)), builder.fadd(rest, _each(x.type, 1)))
    terms = [2 / (2 * n + 1) for n in range(4 if info.bits == 32 else 9)]
    series = builder.fmul(ratio, _polynomial(builder, builder.fmul(ratio, ratio), terms))
    exponent = builder.trunc(exponent, _vector(ir.IntType(32))) if info.bits > 32 else exponent
    return builder.fadd(builder.fmul(builder.sitofp(exponent, x.type), _each(x.type, math.log(2))), series)


sqrt = _unary(lambda builder, x, info: _llvm_call(builder, "sqrt", x))
rounded = _unary(lambda builder, x, info: _llvm_call(builder, "rint", x))
exp = _unary(_exp)
log = _unary(_log)


def _binary(function: Callable[..., Any], emit: Callable[[Any, Any, Any], Any], compares: bool = False) -> None:
    @infer_global(function)
    class Template(AbstractTemplate):
        def generic(self, operands: Any, keywords: Any) -> Any:
            lanes = _first_lanes(*operands)
            if lanes and len(operands) == 2 and all(o == lanes or isinstance(o, types.Number) for o in operands):
                return (Lanes(types.boolean) if compares else lanes)(*operands)
            return None

    @lower_builtin(function, Lanes, Lanes)
    @lower_builtin(function, Lanes, types.Number)
    @lower_builtin(function, types.Number, Lanes)
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = _first_lanes(*signature.args)
        assert lanes is not None
        pairs = zip(arguments, signature.args, strict=True)
        return emit(builder, *(_broadcast(context, builder, value, kind, lanes) for value, kind in pairs))


def _comparison(sign: str) -> Callable[[Any, Any, Any], Any]:
    return lambda builder, a, b: builder.fcmp_ordered(sign, a, b)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _prefix in ("", "i"):
        _binary(getattr(operator, _prefix + _name), getattr(ir.IRBuilder, _instruction))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "eq": "=="}.items():
    _binary(getattr(operator, _name), _comparison(_sign), compares=True)
_binary(min, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
_binary(max, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
