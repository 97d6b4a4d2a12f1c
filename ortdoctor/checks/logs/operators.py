"""Operators that a logged session did not know, or had no kernel for."""

from ortdoctor.checks.evidence import Evidence
from ortdoctor.checks.logs.worded import node_phrase
from ortdoctor.checks.messages import explains
from ortdoctor.checks.registry import Observation
from ortdoctor.model.custom_domains import OWN_DOMAINS, package_of
from ortdoctor.schema.finding import Remedy
from ortdoctor.schema.log import LogMessage

_RUN_STATIC = "Run `ortdoctor MODEL --static`, which names the type or opset, and the cure."
_REGISTER = "Give the session its library with `register_custom_ops_library`"


@explains("no-kernel", "missing-kernel")
def no_kernel(message: LogMessage, _: Evidence) -> Observation:
    op_type, since = message.values.get("op"), message.values.get("since_opset")
    if op_type and not since:
        return _unregistered(op_type, message.values.get("domain", ""))
    cause = (
        "The cause is usually its input type, such as float64, float16 or bool, which the message "
        "does not name. It can also be an opset or a provider that this ORT lacks it for."
    )
    cure = f"Cast that input to float32 in the source model, or try the newest ORT. {_RUN_STATIC}"
    if op_type == "ConvInteger":
        cause = "Dynamic quantization gave it int8 weights, and this ORT runs it only with uint8."
        cure = "Quantize again with `weight_type=QuantType.QUInt8`, or leave Conv in float."
    return Observation(
        f"No provider has a kernel for {node_phrase(message)}, so there is no session. {cause}",
        nodes=message.names,
        remedy=Remedy(cure),
    )


def _unregistered(op_type: str, domain: str) -> Observation:
    cure = f"{_REGISTER}, or export with standard operators."
    if source := package_of(domain, op_type):
        cure = (
            f"It comes from {source}. If there is a library, {_REGISTER[0].lower()}{_REGISTER[1:]}."
        )
    elif domain and domain in OWN_DOMAINS:
        cure = "Upgrade ORT, as the model was made for a later release or a fuller build."
    where = f" of the domain {domain}" if domain else ""
    return Observation(
        f"This ORT does not know the operator {op_type}{where}.", remedy=Remedy(cure)
    )


@explains("no-operator", "invalid-graph", live=False)
def no_operator(message: LogMessage, _: Evidence) -> Observation:
    from onnx import defs  # Slow to import, and a log seldom needs it.

    op_type, opset = message.values["op"], int(message.values["found"])
    schemas = defs.get_all_schemas_with_history()
    first = min(
        (s.since_version for s in schemas if (s.name, s.domain) == (op_type, "")), default=0
    )
    if first > opset:
        cause = f"The model has opset {opset}, and uses {op_type}, which came with opset {first}."
        cure = f"Export the model again at opset {first} or later."
    elif first:
        cause = f"This ORT does not have {op_type} at the model's opset {opset}."
        cure = "Upgrade ORT, or export at an older opset. Check too that the node has no domain."
    else:
        cause = f"The model uses {op_type}, which is no standard ONNX operator."
        cure = (
            "Export with standard operators, or run the model in the runtime that it was made for."
        )
    return Observation(cause, remedy=Remedy(cure), cost=2)
