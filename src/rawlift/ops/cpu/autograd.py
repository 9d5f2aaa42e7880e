"""The kernels as `torch.library` operations with backward passes, for training."""

from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from rawlift.ops.backend import use_backend
from rawlift.ops.cpu import attention, calls, conv, depthwise, enlarge, pointwise, sample
from rawlift.ops.cpu.compiler import Kernel
from rawlift.ops.cpu.jobs import Map, describe, record, run_images, scratch_words, workspace
from rawlift.ops.cpu.simd import LANES
from rawlift.ops.graph import Call, NoKernelError

_library = torch.library.Library("rawlift", "DEF")


def apply(definition: Callable[..., Tensor], *args: Any, **options: Any) -> Tensor:
    name = definition.__name__
    if name == "conv":
        if options.get("repeat") and any(isinstance(a, Tensor) and a.requires_grad for a in args[:3]):
            return definition(*args, **options)  # The backward kernels know only edges of zero.
        options["exact"] = calls.is_exact(options.get("exact", False))
    try:
        return _OPERATIONS.get(name, definition)(*args, **options)
    except NoKernelError:
        return definition(*args, **options)


def _map(like: Tensor, channels: int | None = None, factor: int = 1) -> Tensor:
    """An empty map with its channels interleaved row by row, since whole planes would collide in the cache."""
    batch, _, height, width = like.shape
    channels, height, width = channels or like.shape[1], height * factor, width * factor
    return like.new_empty_strided(
        (batch, channels, height, width), (height * channels * width, width, channels * width, 1)
    )


def _threads(x: Tensor) -> int:
    allowed = torch.get_num_threads()
    threads = min(allowed, numba.config.NUMBA_NUM_THREADS, len(x))
    numba.set_num_threads(threads)
    if torch.get_num_threads() != allowed:  # The two share OpenMP, whose thread count Numba sets when it starts.
        torch.set_num_threads(allowed)
    return threads


def _launch(
    kernel: Kernel, arguments: Sequence[Any], over: Tensor, shift: int | None = None, sums: Sequence[Sequence[int]] = ()
) -> list[Tensor]:
    """Run a kernel on all the pixels of `over`. It gets zeroed arrays of the shapes in `sums` where `...` stands."""
    threads = _threads(over)
    totals = [np.zeros((threads, *shape), np.float32) for shape in sums]
    held = [a.contiguous() if isinstance(a, Tensor) and a.stride(3) != 1 else a for a in arguments]
    waiting = (Map(total.ctypes.data, per_thread=total[0].size) for total in totals)
    step = record(kernel, [next(waiting) if a is ... else describe(a) for a in held])
    words = scratch_words(sum(a.shape[1] for a in held if isinstance(a, Tensor)))
    box = (0, over.shape[2], -(shift or 0), over.shape[3])
    run_images(step, len(over), threads, box, workspace("scratch", words * threads), words)
    return [torch.from_numpy(total[0] if threads == 1 else total.sum(0)) for total in totals]


def _run(call: Call) -> Tensor:
    out = _map(call.arguments[0], call.channels, call.factor)
    _launch(call.kernel, [out, *call.arguments], out, call.shift)
    return out


def _define(name: str, schema: str, maps: int, shape: Callable[..., Tensor]) -> Callable[[Any], Any]:
    """Register an operation and, as `name_backward`, the decorated function.

    That function takes the output's gradient and the same arguments. It returns the gradients of the tensors
    among them, up to a `base`, whose gradient is the output's. The first `maps` tensors are maps.
    """
    names = [part.split("=")[0].split()[1] for part in schema.split(", ")]
    count = sum(part.startswith("Tensor") and "base" not in part for part in schema.split(", "))
    describe_call = getattr(calls, name)

    def register(gradients: Callable[..., list[Tensor]]) -> Any:
        _library.define(f"{name}({schema}) -> Tensor")
        _library.define(f"{name}_backward(Tensor gradient, {schema}) -> Tensor[]")
        _library.impl(name, lambda *args: _run(describe_call(*args)), "CPU")
        _library.impl(f"{name}_backward", gradients, "CPU")
        operation, reverse = (getattr(torch.ops.rawlift, key).default for key in (name, f"{name}_backward"))

        def fake_gradients(_: Tensor, *args: Any) -> list[Tensor]:
            return [_map(t) if i < maps else t.new_empty(t.shape) for i, t in enumerate(args[:count])]

        def remember(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
            ctx.save_for_backward(*inputs[:count])
            ctx.settings = [None if isinstance(value, Tensor) else value for value in inputs[count:]]

        def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
            wanted = any(ctx.needs_input_grad[:count])
            found = reverse(gradient, *ctx.saved_tensors, *ctx.settings) if wanted else [None] * count
            rest = zip(names[count:], ctx.needs_input_grad[count:], strict=False)
            return *found, *(gradient if key == "base" and needed else None for key, needed in rest)

        torch.library.register_fake(operation, shape, lib=_library)
        torch.library.register_fake(reverse, fake_gradients, lib=_library)
        torch.library.register_autograd(operation, backward, setup_context=remember, lib=_library)
        _OPERATIONS[name] = operation
        return gradients

    return register


_OPERATIONS: dict[str, Callable[..., Tensor]] = {}


def _like(x: Tensor, *_: Any) -> Tensor:
    return _map(x)


def _finer(x: Tensor, *args: Any) -> Tensor:
    return _map(x, factor=args[-1])


@_define(
    "conv",
    "Tensor x, Tensor weight, Tensor bias, Tensor? base=None, bool gelu=False, bool exact=False, bool repeat=False",
    1,
    lambda x, weight, *_: _map(x, len(weight)),
)
def _conv(
    gradient: Tensor,
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    base: None = None,
    gelu: bool = False,
    exact: bool = False,
    repeat: bool = False,
) -> list[Tensor]:
    outputs, inputs, size, _ = weight.shape
    side, mirrored = conv.SIDE, weight.transpose(0, 1).flip(2, 3)
    with use_backend("float32" if exact else "bfloat16"):
        d_x = _run(calls.conv(gradient, mirrored, bias.new_zeros(inputs), before=x if gelu else None))
    sums = [(-(-outputs // side), -(-inputs // side), size, size, LANES), (outputs, LANES)]
    kernel = conv.weight_gradient(int(not calls.is_exact(exact)))
    blocks, d_bias = _launch(kernel, [gradient, x, ..., ..., size, gelu], x, sums=sums)
    d_weight = (
        blocks[..., : side * side].unflatten(-1, (side, side)).permute(0, 4, 1, 5, 2, 3).flatten(2, 3).flatten(0, 1)
    )
    return [d_x, d_weight[:outputs, :inputs].contiguous(), d_bias.sum(1)]


@_define("depthwise", "Tensor x, Tensor weight, Tensor bias", 1, _like)
def _depthwise(gradient: Tensor, x: Tensor, weight: Tensor, bias: Tensor) -> list[Tensor]:
    channels, size = len(weight), weight.shape[-1]
    sums = [(channels, 1, size, LANES), (channels, LANES)]
    taps, d_bias = _launch(depthwise.weight_gradient(size), [gradient, x, ..., ...], x, sums=sums)
    d_x = _run(calls.depthwise(gradient, weight.flip(2, 3), torch.zeros_like(bias)))
    return [d_x, taps[..., :size].transpose(2, 3).contiguous(), d_bias.sum(1)]


@_define("layer_norm", "Tensor x, Tensor weight, Tensor bias", 1, _like)
def _layer_norm(gradient: Tensor, x: Tensor, weight: Tensor, bias: Tensor) -> list[Tensor]:
    d_x, sums = _map(x), [(len(weight), LANES)] * 2
    totals = _launch(pointwise.layer_norm_backward, [d_x, gradient, x, calls.values(weight), ..., ...], x, sums=sums)
    return [d_x, *(total.sum(1) for total in totals)]


@_define("sample", "Tensor x, Tensor offsets, int reach", 2, _like)
def _sample(gradient: Tensor, x: Tensor, offsets: Tensor, reach: int) -> list[Tensor]:
    found = [_map(x).zero_(), _map(offsets).zero_()]
    _launch(sample.backward(reach), [*found, gradient, x, offsets], x)
    return found


@_define("attention", "Tensor queries, Tensor pairs, Tensor bias, int shift", 2, _like)
def _attention(gradient: Tensor, queries: Tensor, pairs: Tensor, bias: Tensor, shift: int) -> list[Tensor]:
    found, call = [_map(queries), _map(pairs)], calls.attention(queries, pairs, bias, shift)
    arguments = [*found, gradient, *call.arguments[:3], ..., *call.arguments[3:]]
    (d_bias,) = _launch(attention.backward, arguments, queries, call.shift, [(*bias.shape, LANES)])
    return [*found, d_bias.sum(-1)]


def _coarser(gradient: Tensor, x: Tensor, logits: Tensor | None, factor: int) -> list[Tensor]:
    d_x, d_logits = _map(x).zero_(), None if logits is None else _map(logits)
    _launch(enlarge.backward(factor), [d_x, d_logits, gradient, x, logits, enlarge.bilinear_weights(factor)], gradient)
    return [d_x] if d_logits is None else [d_x, d_logits]


@_define("enlarge", "Tensor x, int factor", 1, _finer)
def _enlarge(gradient: Tensor, x: Tensor, factor: int) -> list[Tensor]:
    return _coarser(gradient, x, None, factor)


@_define("reassemble", "Tensor x, Tensor logits, Tensor? base, int factor", 2, _finer)
def _reassemble(gradient: Tensor, x: Tensor, logits: Tensor, base: None, factor: int) -> list[Tensor]:
    return _coarser(gradient, x, logits, factor)
