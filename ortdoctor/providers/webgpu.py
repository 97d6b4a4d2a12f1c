"""Any GPU, through the native WebGPU provider."""

from collections.abc import Collection, Iterator, Mapping

from ortdoctor.model.graph import Graph, Node
from ortdoctor.providers.provider import Device, DeviceClues, Provider, attributes_set
from ortdoctor.words import listed

_CHANNELS_LAST = frozenset(
    {"Conv", "ConvTranspose", "FusedConv", "BatchNormalization", "InstanceNormalization"}
    | {"AveragePool", "MaxPool", "GlobalAveragePool", "GlobalMaxPool"}
)
# Those that were seen to fall back in onnxruntime-web 1.31.1, and that the native provider has.
_NOT_IN_JSEP = ("And", "LSTM", "Max", "Softplus")
_ACTIVATIONS = {"sigmoid", "tanh", "relu"}


class WebGpu(Provider):
    def refusals(self, node: Node) -> Iterator[str]:
        if node.op_type == "Attention" and node.domain:
            if node.input(3):
                yield "a mask"
            if node.input(4) or node.input(6) or any(node.outputs[1:]):
                yield "past or present state"
            yield from attributes_set(node, "past_present_share_buffer")

    def failures(self, graph: Graph, node: Node) -> Iterator[str]:
        given, first = node.attributes.get, graph.value(node.input(0))
        rank = len(graph.value(node.input(1)).shape or ())
        match node.op_type:
            case "Resize":
                yield from attributes_set(node, "antialias")
            case "ConvTranspose" if rank == 5:
                yield "three spatial axes"
            case "Conv" if rank == 5 and given("group", 1) > 1:
                yield "three spatial axes and a `group` above 1"
            case "MaxPool":
                if any(node.outputs[1:]):
                    yield "indices as an output"
                yield from attributes_set(node, "storage_order")
            case "LSTM" | "GRU":
                if {name.lower() for name in given("activations", ())} - _ACTIVATIONS:
                    yield "`activations` other than Sigmoid, Tanh and Relu"
            case "ScatterND" | "ScatterElements" if first.dtype == "float16":
                if given("reduction", "none") != "none":
                    yield "a `reduction` of float16"
            case "MultiHeadAttention" if node.input(4):
                yield "a `key_padding_mask`"
            case "MatMulNBits" if node.input(4):
                yield "a `g_idx`"

    def changes_layout(self, options: Mapping[str, str]) -> frozenset[str]:
        return frozenset() if options.get("preferredLayout") == "NCHW" else _CHANNELS_LAST

    def caveat(self, options: Mapping[str, str], op_types: Collection[str]) -> str:
        lacking = [op_type for op_type in _NOT_IN_JSEP if op_type in op_types]
        differs = f"also leaves {listed(lacking)} on the CPU" if lacking else "has fewer kernels"
        unheeded = [key for key in ("enableInt64", "enableGraphCapture") if options.get(key) == "1"]
        return (
            "This is for the native provider, which browsers get from `onnxruntime-web/webgpu`. "
            f"The default import is the JSEP build, which {differs}."
        ) + (f" The int64 kernels of `{unheeded[0]}` are not predicted." if unheeded else "")

    def describe_device(self, clues: DeviceClues) -> Device:
        if clues.plugin_type:
            return Device(is_software=clues.plugin_type == "CPU")
        return Device(is_software=all(adapter.software for adapter in clues.adapters))


PROVIDER = WebGpu(
    "webgpu",
    "WebGPU",
    "WebGpuExecutionProvider",
    device="webgpu",
    kernel_table="webgpu",
    hands_back_with_omitted_inputs=True,
    keeping_on_cpu="Or list the nodes in the provider option `forceCpuNodeNames`, one a line.",
    first_run_work="It compiles a shader for each node.",
    csharp_name="WebGPU",
)
