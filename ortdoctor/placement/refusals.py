"""Nodes that a provider declines although it has a kernel for them."""

from collections.abc import Iterator

from ortdoctor.schema.graph import Node

_CUDA_ACTIVATIONS = {
    "LSTM": ["sigmoid", "tanh", "tanh"],
    "GRU": ["sigmoid", "tanh"],
    "RNN": ["tanh"],
}
_STRING = 8
_PEEPHOLES = 7


def refusal(provider: str, node: Node) -> str | None:
    """What the provider objects to, worded to follow "it declines Resize with"."""
    try:
        return next(_cuda(node) if provider == "cuda" else _directml(node), None)
    except (TypeError, AttributeError):  # An attribute of the wrong type: ORT will not load it.
        return None


def _cuda(node: Node) -> Iterator[str]:
    given = node.attributes.get
    match node.op_type:
        case "LSTM" | "GRU" | "RNN":
            yield from _cuda_recurrent(node)
        case "ConvTranspose":
            pads = given("pads", [])
            if pads[: len(pads) // 2] != pads[len(pads) // 2 :]:
                yield "uneven `pads`"
            if given("auto_pad") in ("SAME_UPPER", "SAME_LOWER"):
                yield f"`auto_pad={given('auto_pad')}`"
        case "ArgMax" | "ArgMin":
            yield from _set(node, "select_last_index")
        case "Cast" if given("to") == _STRING:
            yield "a string result"


def _cuda_recurrent(node: Node) -> Iterator[str]:
    for name in ("clip", "activation_alpha", "activation_beta"):
        if name in node.attributes:
            yield f"`{name}`"
    usual = _CUDA_ACTIVATIONS[node.op_type]
    if [name.lower() for name in node.attributes.get("activations", usual)] not in (
        usual,
        usual * 2,
    ):
        yield "`activations` other than the default"
    yield from _set(node, "input_forget")
    if node.op_type == "LSTM" and len(node.inputs) > _PEEPHOLES:
        yield "peephole weights"
    if node.op_type == "GRU" and node.attributes.get("linear_before_reset") != 1:
        yield "`linear_before_reset=0`"


def _directml(node: Node) -> Iterator[str]:
    given = node.attributes.get
    match node.op_type:
        case "Resize":
            if given("mode") == "cubic":
                yield "`mode=cubic`"
            yield from _set(node, "extrapolation_value", "exclude_outside")
        case "MaxPool":
            yield from _set(node, "storage_order")
        case "BatchNormalization":
            yield from _set(node, "training_mode")
        case "Pad" if any(pad < 0 for pad in given("pads", [])):
            yield "negative `pads`"
        case "ScatterND" | "ScatterElements" if given("reduction", "none") != "none":
            yield "a `reduction`"
        case "Einsum" if len(node.inputs) > 2 or "..." in given("equation", ""):
            yield "an ellipsis or more than two inputs"
        case "LayerNormalization" | "SkipLayerNormalization" | "SkipSimplifiedLayerNormalization":
            if any(node.outputs[1:3]):
                yield "its mean or deviation as an output"
        case "MatMulNBits" if given("bits", 4) not in (4, 8):
            yield "`bits` other than 4 or 8"
        case "Attention" | "QAttention" if node.domain:
            yield from _directml_attention(node)


def _directml_attention(node: Node) -> Iterator[str]:
    yield from _set(node, "do_rotary", "past_present_share_buffer")
    if node.op_type == "Attention" or node.input(5):
        yield from _set(node, "unidirectional")
    if node.op_type == "Attention" and (node.input(4) or node.input(6) or any(node.outputs[1:])):
        yield "past or present state"


def _set(node: Node, *attributes: str) -> Iterator[str]:
    return (f"`{name}` set" for name in attributes if node.attributes.get(name))
