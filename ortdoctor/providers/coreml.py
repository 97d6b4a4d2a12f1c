"""Apple's devices, through CoreML."""

from collections.abc import Iterator

from ortdoctor.model.graph import Node
from ortdoctor.providers.provider import Provider


class CoreMl(Provider):
    def refusals(self, node: Node) -> Iterator[str]:
        if node.op_type == "Pad" and (mode := node.attributes.get("mode")) in ("reflect", "edge"):
            yield f"the mode `{mode}`"

    def workaround(self, op_type: str) -> str:
        return "Write each such Pad as Slice and Concat." if op_type == "Pad" else ""


PROVIDER = CoreMl("coreml", "CoreML", "CoreMLExecutionProvider")
