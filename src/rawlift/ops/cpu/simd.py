"""Explicit vectors for Numba.

A `Vectors` value is a fixed number of 16-lane float32 registers. Arithmetic maps over the registers, and
broadcasts numbers and single registers. LLVM splits the 16 lanes on AVX2 and NEON, so only the narrow
products are tied to one CPU family. Every register count must be a compile-time constant.
"""

import functools
import inspect
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils, config
from numba.core.imputils import lower_builtin
from numba.core.typing.templates import AbstractTemplate, infer, infer_global
from numba.extending import models, register_model, type_callable

Vector = Any
"""A `Vectors` value inside a kernel."""
Address = Any
"""A pointer to 32-bit words inside a kernel."""
Code = Any
"""A value or the builder of llvmlite."""

LANES = 16
_FEATURES = (binding.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(
    ","
)
HAS_AVX512 = "+avx512f" in _FEATURES
HAS_BFLOAT16 = HAS_AVX512 and "+avx512bf16" in _FEATURES
HAS_BYTES = HAS_AVX512 and "+avx512vnni" in _FEATURES
BYTES = 2
"""A lane holds 1 << `paired` operands of a product: 0 for float32, 1 for bfloat16, and this for bytes."""
ROWS, OUTPUTS = (2, 8) if HAS_AVX512 else (1, 4)
"""The sums of a matrix product that stay in registers: registers of pixels by output channels."""

_INT, _FLOAT = ir.IntType(32), ir.FloatType()
_INTS, _FLOATS = ir.VectorType(_INT, LANES), ir.VectorType(_FLOAT, LANES)
_FUSE = ("contract",)


class Vectors(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"float32x{LANES}x{count}")


class Pointer(types.Type):
    def __init__(self) -> None:
        super().__init__("words")


@register_model(Vectors)
class _VectorsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vectors) -> None:
        super().__init__(manager, kind, ir.ArrayType(_FLOATS, kind.count))


@register_model(Pointer)
class _PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Pointer) -> None:
        super().__init__(manager, kind, _FLOAT.as_pointer())


class _BFloat(ir.Type):
    """llvmlite has no bfloat type of its own."""

    def _to_string(self) -> str:
        return "bfloat"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _BFloat)

    def __hash__(self) -> int:
        return hash(_BFloat)


def primitive(result: Callable[..., Any], target: Any = None) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *arguments)` callable from kernels, or make it the meaning of the operator `target`.

    `emit` gets vectors as lists of registers, and arguments annotated `int` as Python constants. `result` gets
    register counts in place of the vectors, and returns a count or a Numba type. Unlike an overload, a primitive
    costs no compilation of its own.
    """

    def register(emit: Callable[..., Any]) -> Any:
        parameters = list(inspect.signature(emit).parameters.values())[1:]
        fixed = [parameter.annotation is int for parameter in parameters] + [False] * 8  # Room for *arguments.
        key = target or emit

        def typer(*kinds: Any) -> Any:
            if target and not any(isinstance(kind, Vectors) for kind in kinds):
                return None
            if any(
                constant and not isinstance(kind, types.Literal) for kind, constant in zip(kinds, fixed, strict=False)
            ):
                return None
            made = result(
                *(
                    getattr(k, "literal_value", 1) if c else getattr(k, "count", 1)
                    for k, c in zip(kinds, fixed, strict=False)
                )
            )
            made = Vectors(made) if isinstance(made, int) else made
            return made(
                *(kind if constant else types.unliteral(kind) for kind, constant in zip(kinds, fixed, strict=False))
            )

        def lower(context: Any, builder: Code, signature: Any, values: Sequence[Code]) -> Code:
            arguments = [
                kind.literal_value if constant else _open(context, builder, kind, value)
                for kind, value, constant in zip(signature.args, values, fixed, strict=False)
            ]
            made = emit(builder, *arguments)
            if made is None:
                return context.get_dummy_value()
            return cgutils.pack_array(builder, made) if isinstance(made, list) else made

        _declare(key, typer)
        patterns = [(Vectors, types.Any), (types.Number, Vectors)] if target else [(types.VarArg(types.Any),)]
        for pattern in patterns:
            lower_builtin(key, *pattern)(lower)
        return emit

    return register


def _declare(key: Any, typer: Callable[..., Any]) -> None:
    members = {"key": key, "prefer_literal": True, "generic": lambda _, kinds, __: typer(*kinds)}
    template = type(f"Typing_{key.__name__}", (AbstractTemplate,), members)
    infer(template)
    infer_global(key, types.Function(template))


def _open(context: Any, builder: Code, kind: Any, value: Code) -> Code:
    if isinstance(kind, Vectors | types.BaseTuple):
        return cgutils.unpack_tuple(builder, value, kind.count)
    if isinstance(kind, types.Float):
        return context.cast(builder, value, kind, types.float32)
    return value


def _same(*counts: int) -> int:
    return max(counts)


def _call(builder: Code, name: str, result: Any, *arguments: Code) -> Code:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _shuffle(builder: Code, a: Code, b: Code, lanes: Sequence[int]) -> Code:
    return builder.shuffle_vector(a, b, ir.VectorType(_INT, len(lanes))(list(lanes)))


def _repeat(builder: Code, scalar: Code) -> Code:
    first = builder.insert_element(ir.VectorType(scalar.type, LANES)(None), scalar, _INT(0))
    return _shuffle(builder, first, first, [0] * LANES)


def _each(builder: Code, function: Callable[..., Code], *operands: Code) -> list[Code]:
    lists = [
        x if isinstance(x, list) else [_repeat(builder, x if x.type == _FLOAT else builder.sitofp(x, _FLOAT))]
        for x in operands
    ]
    return [function(*(x[i % len(x)] for x in lists)) for i in range(max(map(len, lists)))]


def _multiply_add(builder: Code, a: Code, b: Code, c: Code) -> Code:
    return _call(builder, "llvm.fmuladd.v16f32", _FLOATS, a, b, c)


def _offset(builder: Code, address: Code, step: Code, times: int) -> Code:
    return builder.gep(address, [builder.mul(step, step.type(times))])


def _grid(builder: Code, address: Code, count: int, step: Code, times: int, leap: Code) -> list[Code]:
    starts = [address if leap is None else _offset(builder, address, leap, j) for j in range(times)]
    spots = [start if step is None else _offset(builder, start, step, i) for start in starts for i in range(count)]
    return [builder.bitcast(spot, _FLOATS.as_pointer()) for spot in spots]


def _between(builder: Code, low: Code, high: Code) -> Code:
    lane = _INTS(list(range(LANES)))
    low, high = (_repeat(builder, builder.trunc(bound, _INT)) for bound in (low, high))
    return builder.and_(builder.icmp_signed(">=", lane, low), builder.icmp_signed("<", lane, high))


# Arithmetic


def _define_operator(instruction: str, *targets: Any) -> None:
    def emit(builder: Code, a: Vector, b: Vector) -> Vector:
        return _each(builder, functools.partial(getattr(builder, instruction), flags=_FUSE), a, b)

    for target in targets:
        primitive(_same, target)(emit)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv)


def _advance(_: Any) -> Callable[..., Any]:
    return lambda address, words: address if isinstance(address, Pointer) else None


for _target in (operator.add, operator.iadd):
    type_callable(_target)(_advance)
    lower_builtin(_target, Pointer, types.Integer)(lambda _, builder, __, values: builder.gep(values[0], values[1:]))


@primitive(lambda count, _: count)
def full(builder: Code, count: int, value: Any) -> Vector:
    """`count` registers that hold a number or a register; a block of registers has each repeated in place."""
    parts = _each(builder, lambda x: x, value)
    return [part for part in parts for _ in range(count // len(parts))]


@primitive(_same)
def where_less(builder: Code, a: Vector, b: Vector, then: Vector, otherwise: Vector) -> Vector:
    return _each(
        builder, lambda a, b, x, y: builder.select(builder.fcmp_ordered("<", a, b), x, y), a, b, then, otherwise
    )


@primitive(_same)
def sqrt(builder: Code, x: Vector) -> Vector:
    return [_call(builder, "llvm.sqrt.v16f32", _FLOATS, part) for part in x]


@primitive(_same)
def power_of_two(builder: Code, x: Vector) -> Vector:
    """2 to the power of the integer that stands in the low bits of each lane."""
    bits = (builder.shl(builder.bitcast(part, _INTS), _INTS([23] * LANES)) for part in x)
    return [builder.bitcast(builder.add(part, _INTS([127 << 23] * LANES)), _FLOATS) for part in bits]


@primitive(lambda x, _: x)
def polynomial(builder: Code, x: Vector, coefficients: Any) -> Vector:
    """Horner's rule on a tuple of float32 coefficients, the highest first."""
    first, *rest = (_repeat(builder, coefficient) for coefficient in coefficients)
    return [functools.reduce(lambda total, c: _multiply_add(builder, total, part, c), rest, first) for part in x]


# Across registers


@primitive(lambda _: 1)
def total(builder: Code, x: Vector) -> Vector:
    return [functools.reduce(functools.partial(builder.fadd, flags=_FUSE), x)]


@primitive(lambda _: 1)
def largest(builder: Code, x: Vector) -> Vector:
    return [functools.reduce(lambda a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a), x)]


@primitive(lambda sums, *_: sums)
def outer(builder: Code, sums: Vector, a: Vector, b: Vector, paired: int) -> Vector:
    """sums[j, i] + a[i] * b[j]. All the operands of a lane count. Those of BYTES, a's unsigned, sum as integers."""

    def step(x: Code, y: Code, so_far: Code) -> Code:
        if not paired:
            return _multiply_add(builder, x, y, so_far)
        if paired == BYTES:
            x, y = (builder.bitcast(part, ir.VectorType(ir.IntType(8), 4 * LANES)) for part in (x, y))
            whole = _call(builder, "llvm.x86.avx512.vpdpbusd.512", _INTS, builder.bitcast(so_far, _INTS), x, y)
            return builder.bitcast(whole, _FLOATS)
        x, y = (builder.bitcast(part, ir.VectorType(_BFloat(), 2 * LANES)) for part in (x, y))
        return _call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", _FLOATS, so_far, x, y)

    return [step(x, y, sums[j * len(a) + i]) for j, y in enumerate(b) for i, x in enumerate(a)]


@primitive(lambda sums, *_: sums)
def correlate(builder: Code, sums: Vector, x: Vector, taps: Vector) -> Vector:
    """sums[i] + the sum over j of x[i + j] * taps[j], or * taps[j, i] where each sum has its own."""
    size = len(x) - len(sums) + 1
    each = len(taps) // size
    for j in range(size):
        sums = [_multiply_add(builder, x[i + j], taps[j * each + i % each], so_far) for i, so_far in enumerate(sums)]
    return sums


@primitive(lambda sums, *_: sums)
def correlate_pairs(builder: Code, sums: Vector, x: Vector, taps: Vector, others: Vector) -> Vector:
    """`correlate` for both channels of x, which is in pairs: one half of the sums by `taps`, the other by `others`.

    The taps are in pairs too, and odd in number: the last has a zero before it.
    """
    sums, count = list(sums), len(sums) // 2
    size = len(x) - count + 1
    starts = [*range(0, size - 1, 2), size - 2]
    each = len(taps) // len(starts)
    for row in range(len(x) - 1):
        both = rejoin(builder, x[row : row + 1], x[row + 1 : row + 2])
        for (half, weights), (j, start) in itertools.product(enumerate((taps, others)), enumerate(starts)):
            if 0 <= (i := row - start) < count:
                at = half * count + i
                (sums[at],) = outer(builder, [sums[at]], [both[half]], [weights[j * each + i % each]], 1)
    return sums


# Across lanes


@primitive(lambda: 1)
def lane_numbers(builder: Code) -> Vector:
    return [_FLOATS([float(lane) for lane in range(LANES)])]


@primitive(lambda low, *_: low)
def pair(builder: Code, low: Vector, high: Vector, paired: int) -> Vector:
    """Round registers to bfloat16 and join them lane by lane. Unless `paired`, `low` stays as it is."""

    def join(*halves: Code) -> Code:
        a, b = (builder.add(builder.bitcast(x, _INTS), _INTS([0x8000] * LANES)) for x in halves)
        joined = builder.or_(builder.lshr(a, _INTS([16] * LANES)), builder.and_(b, _INTS([-0x10000] * LANES)))
        return builder.bitcast(joined, _FLOATS)

    return _each(builder, join, low, high) if paired else low


@primitive(lambda x: 2 * x)
def unpair(builder: Code, x: Vector) -> Vector:
    """The low halves, then the high ones."""
    words = [builder.bitcast(part, _INTS) for part in x]
    low = [builder.shl(word, _INTS([16] * LANES)) for word in words]
    high = [builder.and_(word, _INTS([-0x10000] * LANES)) for word in words]
    return [builder.bitcast(word, _FLOATS) for word in low + high]


@primitive(lambda *_: 2)
def rejoin(builder: Code, a: Vector, b: Vector) -> Vector:
    """Of two registers of pairs: the pair of their low halves, and that of their high ones."""
    a, b = (builder.bitcast(x[0], ir.VectorType(ir.IntType(16), 2 * LANES)) for x in (a, b))
    orders = ([n - n % 2 + half + n % 2 * 2 * LANES for n in range(2 * LANES)] for half in (0, 1))
    return [builder.bitcast(_shuffle(builder, a, b, order), _FLOATS) for order in orders]


@primitive(lambda x, index, parts: x // parts)
def run_of(builder: Code, x: Vector, index: int, parts: int) -> Vector:
    """One of several equal runs of registers."""
    return x[index * len(x) // parts :][: len(x) // parts]


@primitive(lambda _: 1)
def join_bytes(builder: Code, x: Vector) -> Vector:
    """Round four registers of values from 0 to 255, and join them lane by lane."""
    joined = _INTS(None)
    for place, part in enumerate(x):
        low = builder.and_(builder.bitcast(builder.fadd(part, _FLOATS([2.0**23] * LANES)), _INTS), _INTS([255] * LANES))
        joined = builder.or_(joined, builder.shl(low, _INTS([8 * place] * LANES)))
    return [builder.bitcast(joined, _FLOATS)]


@primitive(_same)
def from_integers(builder: Code, x: Vector) -> Vector:
    return [builder.sitofp(builder.bitcast(part, _INTS), _FLOATS) for part in x]


def _named(builder: Code, indices: Code) -> Code:
    return builder.icmp_signed(">=", builder.bitcast(indices, _INTS), _INTS(None))


@primitive(lambda *_: 1)
def pick(builder: Code, x: Vector, indices: Vector) -> Vector:
    """Each lane takes the lane of x that its 32-bit integer names, or zero if that is negative."""
    lanes = builder.and_(builder.bitcast(indices[0], _INTS), _INTS([LANES - 1] * LANES))
    if HAS_AVX512:
        picked = _call(builder, "llvm.x86.avx512.permvar.sf.512", _FLOATS, x[0], lanes)
    else:
        picked = _FLOATS(None)
        for lane in map(_INT, range(LANES)):
            value = builder.extract_element(x[0], builder.extract_element(lanes, lane))
            picked = builder.insert_element(picked, value, lane)
    return [builder.select(_named(builder, indices[0]), picked, _FLOATS(None))]


@primitive(lambda _: 1)
def lane_sums(builder: Code, x: Vector) -> Vector:
    """Lane i is the sum of the lanes of register i, for up to 16 registers."""
    x = x + [_FLOATS(None)] * (LANES - len(x))
    while len(x) > 1:
        x = [
            builder.fadd(*(_shuffle(builder, a, b, range(first, 2 * LANES, 2)) for first in (0, 1)))
            for a, b in zip(x[::2], x[1::2], strict=True)
        ]
    return x


@primitive(_same)
def transpose(builder: Code, x: Vector) -> Vector:
    """Transpose the two 8 x 8 squares that eight registers hold side by side."""
    x = list(x)
    for bit in (1, 2, 4):
        for i in (i for i in range(8) if not i & bit):
            a, b = x[i], x[i + bit]
            x[i] = _shuffle(builder, a, b, [LANES + n - bit if n & bit else n for n in range(LANES)])
            x[i + bit] = _shuffle(builder, a, b, [LANES + n if n & bit else n + bit for n in range(LANES)])
    return x


@primitive(lambda _: 2)
def unslide(builder: Code, x: Vector) -> Vector:
    """The sum, over two registers' lanes, of windows of 16 lanes that start at lanes 0, 1, ..."""
    return [
        total(
            builder,
            [_shuffle(builder, part, _FLOATS(None), [(n - start) % 32 for n in half]) for start, part in enumerate(x)],
        )[0]
        for half in (range(LANES), range(LANES, 2 * LANES))
    ]


@primitive(lambda x, factor: 3 * x)
def spread(builder: Code, x: Vector, factor: int) -> Vector:
    """Repeat each lane `factor` times. Each register gives three, which start at its lanes 0, 1 and 2."""
    return [
        _shuffle(builder, part, part, [n // factor + start for n in range(LANES)]) for part in x for start in range(3)
    ]


@primitive(lambda x, factor: x // 3)
def unspread(builder: Code, x: Vector, factor: int) -> Vector:
    """The adjoint of `spread`."""

    def gathered(part: Code, start: int, phase: int) -> Code:
        lanes = [(n - start) * factor + phase for n in range(LANES)]
        return _shuffle(builder, part, _FLOATS(None), [n if 0 <= n < LANES else LANES for n in lanes])

    return [
        total(builder, [gathered(x[i + start], start, phase) for start in range(3) for phase in range(factor)])[0]
        for i in range(0, len(x), 3)
    ]


@primitive(lambda _: 1)
def interleave(builder: Code, x: Vector) -> Vector:
    """Lane 0 of each register, then lane 1 of each, and so on until 16 lanes are full."""
    while len(x) > 1:
        half = len(x) // 2
        x = [_shuffle(builder, x[i], x[i + half], [n // 2 + n % 2 * LANES for n in range(LANES)]) for i in range(half)]
    return x


@primitive(_same)
def deinterleave(builder: Code, x: Vector) -> Vector:
    """Deal the lanes of all the registers out to them in turn."""
    for _ in range(len(x).bit_length() - 1):
        pairs = list(zip(x[::2], x[1::2], strict=True))
        x = [_shuffle(builder, a, b, range(first, 2 * LANES, 2)) for first in (0, 1) for a, b in pairs]
    return x


# Memory


@primitive(lambda _: Pointer())
def afresh(builder: Code, address: Address) -> Address:
    """The same address, with its origin hidden. Else LLVM keeps a counter on the stack for each one derived from it."""
    return builder.asm(ir.FunctionType(address.type, [address.type]), "", "=r,0", [address], False)


@primitive(lambda address, count=1, step=0, times=1, leap=0: count * times)
def load(builder: Code, address: Address, count: int = 1, step: Any = None, times: int = 1, leap: Any = None) -> Vector:
    """`count` registers that lie `step` words apart, and that `times` over, `leap` words apart."""
    return [builder.load(spot, align=4) for spot in _grid(builder, address, count, step, times, leap)]


@primitive(lambda address, rows, first, count: count)
def load_rows(builder: Code, address: Address, rows: Any, first: Any, count: int) -> Vector:
    """A register from each of `count` rows. `rows` is (top, wrap, step): row i lies at ((top + i) & wrap) * step."""
    top, wrap, step = rows
    numbers = (builder.and_(builder.add(builder.add(top, first), top.type(i)), wrap) for i in range(count))
    return [load(builder, builder.gep(address, [builder.mul(number, step)]))[0] for number in numbers]


@primitive(lambda *_: types.void)
def prefetch(builder: Code, address: Address, count: int, step: Any) -> None:
    """Start to fetch what `load` would read into the second-level cache. The memory need not exist."""
    for spot in _grid(builder, address, count, step, 1, None):
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), spot, _INT(0), _INT(2), _INT(1))


@primitive(lambda *_: types.void)
def store(builder: Code, address: Address, x: Vector, step: Any = None, times: int = 1, leap: Any = None) -> None:
    """The counterpart of `load`."""
    for part, spot in zip(x, _grid(builder, address, len(x) // times, step, times, leap), strict=True):
        builder.store(part, spot, align=4)


@primitive(lambda address, count=1, step=1: count)
def broadcast(builder: Code, address: Address, count: int = 1, step: Any = None) -> Vector:
    """`count` registers, each filled with one word."""
    return [_repeat(builder, builder.load(_offset(builder, address, step or _INT(1), i))) for i in range(count)]


@primitive(lambda *_: 1)
def load_lanes(builder: Code, address: Address, low: Any, high: Any, others: Vector) -> Vector:
    """Lanes from `low` up to `high`; the memory of the others is not touched."""
    address = builder.bitcast(address, _FLOATS.as_pointer())
    return [
        _call(builder, "llvm.masked.load.v16f32.p0", _FLOATS, address, _INT(4), _between(builder, low, high), others[0])
    ]


@primitive(lambda *_: types.void)
def store_lanes(builder: Code, address: Address, low: Any, high: Any, x: Vector, indices: Vector = None) -> None:
    """With the `indices` of a `pick`, only the lanes that it filled."""
    address, mask = builder.bitcast(address, _FLOATS.as_pointer()), _between(builder, low, high)
    mask = builder.and_(mask, _named(builder, indices[0])) if indices else mask
    _call(builder, "llvm.masked.store.v16f32.p0", ir.VoidType(), x[0], address, _INT(4), mask)


@primitive(lambda _: types.int64)
def integer(builder: Code, address: Address) -> Any:
    """A word that holds a 32-bit integer."""
    return builder.sext(builder.bitcast(builder.load(address), _INT), ir.IntType(64))


@primitive(lambda *_: types.void)
def add_word(builder: Code, target: Address, source: Address) -> None:
    builder.store(builder.fadd(builder.load(target), builder.load(source)), target)
