"""How a kernel is called: its arguments as a record of integers, and the part of the picture it is to fill.

Kernels are separate pieces of machine code behind one signature, so any list of them runs without
returning to Python, and no combination needs compiling.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray
from torch import Tensor

from rawlift.ops.cpu.compiler import Kernel, address_of, entry
from rawlift.ops.cpu.simd import LANES, Address, Code, Pointer, primitive


class Map(NamedTuple):
    """Float32 planes whose columns are adjacent. Strides count words. A parameter needs only `data`."""

    data: Address
    plane: int = 0
    row: int = 0
    wrap: int = -1
    """Row y is stored at y & wrap, so a few rows can stand for a tall map."""
    channels: int = 0
    """0 marks an optional argument that is absent."""
    height: int = 0
    width: int = 0
    per_image: int = 0
    per_thread: int = 0
    follows: int = 0
    """1 for a buffer that holds only the job's region."""


Integers = NDArray[np.int64]

_FIELDS, _ARGUMENTS = len(Map._fields), 11
ADDRESSES = np.arange(_ARGUMENTS) * _FIELDS + 1
"""Where a record holds its arguments' addresses."""
_MAP = types.NamedTuple([Pointer(), *[types.int64] * (_FIELDS - 1)], Map)
_WORD = ir.IntType(64)
_RECORD, _IMAGE, _THREAD, _TOP, _BOTTOM, _LEFT, _RIGHT, _SCRATCH = range(8)

_local = threading.local()
_pool = ThreadPoolExecutor(256, "rawlift")


def describe(argument: Tensor | NDArray[np.float32] | int | None) -> Map:
    """A batch of maps, a parameter, a number or an absent map. The caller keeps it alive."""
    if isinstance(argument, Tensor):
        per_image, plane, row, _ = argument.stride()
        _, channels, height, width = argument.shape
        return Map(argument.data_ptr(), plane, row, -1, channels, height, width, per_image)
    return Map(argument.ctypes.data if isinstance(argument, np.ndarray) else int(argument or 0))


def record(kernel: Kernel, arguments: Sequence[Map]) -> Integers:
    words = [address_of(kernel)]
    for argument in arguments:
        words += argument
    return np.array(words + [0] * (1 + _FIELDS * _ARGUMENTS - len(words)), np.int64)


def workspace(name: str, words: int) -> int:
    """The address of this thread's reusable buffer, which starts on a cache line. Growing it may move it."""
    buffer = getattr(_local, name, None)
    if buffer is None or buffer.size < words + LANES:
        buffer = np.empty(words + LANES, np.float32)
        setattr(_local, name, buffer)
    return -(-buffer.ctypes.data // 64) * 64


def scratch_words(channels: int) -> int:
    """What any kernel may use of its scratch buffer when its maps have this many channels in all."""
    return 2048 * (channels + 128)


def in_parallel(work: Callable[[int], None], threads: int) -> None:
    """Call `work` with each thread's number."""
    others = [_pool.submit(work, thread) for thread in range(1, threads)]
    try:
        work(0)
    finally:  # The caller's buffers must outlive the other threads' work.
        wait(others)
    for other in others:
        other.result()


def _word(builder: Code, address: Code, index: int) -> Code:
    return builder.load(builder.gep(builder.inttoptr(address, _WORD.as_pointer()), [_WORD(index)]))


def _pointer(builder: Code, address: Code) -> Code:
    return builder.inttoptr(address, ir.FloatType().as_pointer())


@intrinsic(prefer_literal=True)
def arguments(_: Any, job: Any, letters: Any) -> Any:
    """A kernel's arguments, by one letter each: m for a map, p for a pointer and i for an integer."""
    kind = types.Tuple([{"m": _MAP, "p": Pointer(), "i": types.int64}[letter] for letter in letters.literal_value])

    def emit(context: Any, builder: Code, _: Any, values: Sequence[Code]) -> Code:
        record, image, thread, top, left = (
            _word(builder, values[0], i) for i in (_RECORD, _IMAGE, _THREAD, _TOP, _LEFT)
        )
        made = []
        for slot, letter in enumerate(letters.literal_value):
            view = Map(*(_word(builder, record, 1 + slot * _FIELDS + field) for field in range(_FIELDS)))
            data = _pointer(builder, view.data)
            corner = builder.neg(builder.add(builder.mul(top, view.row), left))
            for count, stride in (image, view.per_image), (thread, view.per_thread), (corner, view.follows):
                data = builder.gep(data, [builder.mul(count, stride)])
            made.append({"m": context.make_tuple(builder, _MAP, [data, *view[1:]]), "p": data, "i": view.data}[letter])
        return context.make_tuple(builder, kind, made)

    return kind(job, letters), emit


@primitive(lambda _: types.UniTuple(types.int64, 4))
def region(builder: Code, job: Any) -> Any:
    """Top, bottom, left and right. Rows come in pairs and columns in sixteens."""
    return [_word(builder, job, field) for field in (_TOP, _BOTTOM, _LEFT, _RIGHT)]


@primitive(lambda _: Pointer())
def scratch_of(builder: Code, job: Any) -> Address:
    return _pointer(builder, _word(builder, job, _SCRATCH))


@primitive(lambda *_: Pointer())
def at(builder: Code, fields: Any, channel: Any, y: Any, x: Any) -> Address:
    view = Map(*fields)
    row = builder.mul(builder.and_(y, view.wrap), view.row)
    return builder.gep(view.data, [builder.add(builder.add(builder.mul(channel, view.plane), row), x)])


@primitive(lambda *_: types.void)
def _launch(builder: Code, *fields: Any) -> None:
    job = cgutils.alloca_once(builder, ir.ArrayType(_WORD, len(fields)))
    builder.store(cgutils.pack_array(builder, fields), job)
    kernel = builder.inttoptr(_word(builder, fields[_RECORD], 0), ir.FunctionType(ir.VoidType(), [_WORD]).as_pointer())
    builder.call(kernel, [builder.ptrtoint(job, _WORD)])


@entry()
def run_bands(records: Integers, bands: Integers, scratch: int, image: int, thread: int) -> None:
    """For each band, run a range of records on one chunk of columns after another."""
    for band in range(len(bands)):
        top, bottom, right, chunk = bands[band, 2], bands[band, 3], bands[band, 5], bands[band, 6]
        for left in range(bands[band, 4], right, chunk):
            for step in range(bands[band, 0], bands[band, 1]):
                address = np.int64(records.ctypes.data) + step * records.strides[0]
                _launch(address, image, thread, top, bottom, left, min(left + chunk, right), scratch)
