"""Maps in pairs, for inference: each plane holds two channels in bfloat16, as the products take them.

That halves the traffic between calls, and spares a call the packing of its input. A call that can read pairs asks for
its input's twin. The float32 original is then dropped, unless another call needs it.
"""

from dataclasses import replace

from rawlift.ops.cpu import attention, calls, conv, depthwise, sample, winograd
from rawlift.ops.cpu.rows import IN_PAIRS, WITH_GELU
from rawlift.ops.graph import Call, Node, Weights

_BASE, _INLET = 1, 7
"""Places among a convolution's arguments."""


def _is_product(call: Call) -> bool:
    return call.kernel in (conv.forward(1), winograd.forward)


def _writing_pairs(x: Node, call: Call, gelu: bool) -> Call | None:
    if x.operation == "conv" and _is_product(call) and not call.arguments[_BASE]:
        outlet = IN_PAIRS | WITH_GELU * gelu
        return replace(call, arguments=[*call.arguments, None, outlet])
    if gelu:
        return None
    if x.operation == "layer_norm":
        return call
    if x.operation == "sample" and call.reach and (source := _twin(x.sources[0])):
        return replace(call, kernel=sample.forward(call.reach, paired=True), arguments=[source, x.sources[1]])
    if x.operation == "attention":
        twins, (bias, heads, lead) = list(map(_twin, x.sources)), call.arguments[2:]
        if x.channels // heads % 2 == 0 and all(twins):
            return replace(call, kernel=attention.forward(1), arguments=[*twins, bias, heads, lead])
    return None


def _twin(x: Node, gelu: bool = False) -> Node | None:
    """x, or its GELU, in pairs."""
    if gelu not in x.twins:
        call = _writing_pairs(x, x.call, gelu) if x.call and x.channels % 2 == 0 else None
        halved = call and replace(call, channels=x.channels // 2)
        x.twins[gelu] = Node(halved.channels, x.scale, halved, order=x.order) if halved else None
    return x.twins[gelu]


def reading_pairs(call: Call, operation: str) -> Call:
    """The same call, on the twin of its input if that can be had."""
    x, *rest = call.arguments
    gelu = _is_product(call) and call.arguments[_INLET]
    if not calls.paired() or (x.operation == "conv" and not gelu):  # Such a map is often a residual too.
        return call
    if operation == "conv" and _is_product(call) and (source := _twin(x, gelu)):
        return replace(call, arguments=[source, *call.arguments[1:_INLET], IN_PAIRS])
    if operation == "depthwise" and call.reach and (source := _twin(x)):
        weight = Weights(rest[0].tensor, depthwise.arrange_pairs)
        return replace(
            call, kernel=depthwise.forward(2 * call.reach + 1, paired=True), arguments=[source, weight, rest[1]]
        )
    return call
