"""Walks a model to another opset, one opset at a time."""

from dataclasses import dataclass, field
from functools import cached_property

import onnx
import onnx_ir as ir
from onnx.defs import OpSchema
from onnx_ir.passes.common import RemoveUnusedNodesPass

from ortdoctor.edit.editor import Editor
from ortdoctor.edit.inference import infer_shapes
from ortdoctor.edit.opset.bodies import BEFORE_BODY, inline_bodies
from ortdoctor.edit.opset.down import DOWN, non_negative_axes
from ortdoctor.edit.opset.node_edit import Blocked, NodeEdit, OpsetAdapter
from ortdoctor.edit.opset.operands import move_to_attributes, move_to_inputs
from ortdoctor.edit.opset.schemas import check_node, drop_new_defaults, schema_at
from ortdoctor.edit.opset.spelt_out import SPELT_OUT
from ortdoctor.edit.opset.up import UP
from ortdoctor.edit.refusal import blocked_by

OLDEST_OPSET = 7
NEWEST_OPSET = onnx.defs.onnx_opset_version()
ML_DOMAIN = "ai.onnx.ml"

_SPELT_OUT_TYPES = {op_type for op_type, _ in SPELT_OUT}
_STRICTER_BELOW = {("Attention", 25)}
"""ORT runs the body here, and below it a kernel that refuses empty sequences."""


def convert_opset(model: ir.Model, target: int) -> list[str]:
    """Convert in place, and return the caveats. A Refusal names every node that blocks the way."""
    conversion, caveats = _Conversion(model), []
    if (source := conversion.opset) > NEWEST_OPSET:
        model.opset_imports[""] = NEWEST_OPSET
        caveats.append(
            f"The installed onnx knows opsets up to {NEWEST_OPSET}, so the operators of opset "
            f"{source} are taken to mean what they do there."
        )
    while conversion.opset > target:
        conversion.step_down(target)
    while conversion.opset < target:
        conversion.step_up()
    for node in conversion.nodes():
        if schema_at(node.op_type, source) or source > NEWEST_OPSET:  # ORT adds its own here.
            conversion.adapt(node, target, lambda edit: check_node(edit.node, target))
    conversion.refuse_if_blocked()
    RemoveUnusedNodesPass()(model)
    return caveats


def lower_ml_opset(model: ir.Model, target: int) -> None:
    """Relabel ai.onnx.ml, whose operators only ever gained attributes and types."""
    conversion = _Conversion(model)
    for node in conversion.nodes(ML_DOMAIN):
        conversion.adapt(node, target, lambda edit: check_node(edit.node, target))
    conversion.refuse_if_blocked()
    model.opset_imports[ML_DOMAIN] = target


@dataclass
class _Conversion:
    model: ir.Model
    blockers: dict[ir.Node, str] = field(default_factory=dict)
    added_nodes: bool = False

    @cached_property
    def editor(self) -> Editor:
        return Editor(self.model)

    @property
    def opset(self) -> int:
        return self.model.opset_imports.get("", NEWEST_OPSET)

    def nodes(self, domain: str = "") -> list[ir.Node]:
        nodes = self.model.graph.all_nodes()
        return [node for node in nodes if node.domain == domain and node not in self.blockers]

    def changed_by(self, opset: int) -> dict[ir.Node, OpSchema]:
        schemas = ((node, schema_at(node.op_type, opset)) for node in self.nodes())
        return {node: found for node, found in schemas if found and found.since_version == opset}

    def step_down(self, target: int) -> None:
        opset = self.opset
        for node in self._to_inline(target):
            self.adapt(node, opset, BEFORE_BODY.get(node.op_type))
        while inline_bodies(self.model, self._to_inline(target)):
            infer_shapes(self.model)
        for node, schema in self.changed_by(opset).items():
            key = (node.op_type, opset)
            self.adapt(node, opset - 1, SPELT_OUT.get(key) or DOWN.get(key), move_to_attributes)
            if opset == 11:
                self.adapt(node, opset - 1, non_negative_axes)
            if older := schema_at(node.op_type, opset - 1):
                drop_new_defaults(node, schema, older)
        self._arrive(opset - 1)

    def step_up(self) -> None:
        opset = self.opset + 1
        for node in self.changed_by(opset):
            self.adapt(node, opset, UP.get((node.op_type, opset)), move_to_inputs)
        self._arrive(opset)

    def adapt(self, node: ir.Node, opset: int, *adapters: OpsetAdapter | None) -> None:
        for adapter in filter(None, adapters):
            if node.graph is None or node in self.blockers:
                return
            edit = NodeEdit(self.editor, node, opset)
            try:
                adapter(edit)
            except Blocked as reason:
                self.blockers[node] = f"{node.op_type} {reason}"
            self.added_nodes |= bool(edit.built)

    def refuse_if_blocked(self) -> None:
        if self.blockers:
            raise blocked_by((node.name or "", why) for node, why in self.blockers.items())

    def _to_inline(self, target: int) -> dict[ir.Node, OpSchema]:
        """A body is taken from the node's own opset, where it has all of the node's features."""
        return {
            node: schema
            for node, schema in self.changed_by(self.opset).items()
            if (node.op_type, self.opset) in _STRICTER_BELOW
            or not (schema_at(node.op_type, target) or node.op_type in _SPELT_OUT_TYPES)
        }

    def _arrive(self, opset: int) -> None:
        self.model.opset_imports[""] = opset
        if self.added_nodes:  # The next step's adapters need their types and ranks.
            infer_shapes(self.model)
            self.added_nodes = False
