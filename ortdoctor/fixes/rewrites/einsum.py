"""Write an Einsum of two tensors as a MatMul, whose constant side ORT packs once, at load."""

import math
from dataclasses import dataclass

import onnx_ir as ir

from ortdoctor.edit.editor import Editor, Replacement
from ortdoctor.edit.queries import is_float32, operand, rank, same_size, size, stored_tensor
from ortdoctor.fixes.rewrites.applying import for_each, rewrite


@dataclass(frozen=True)
class _Term:
    """A tensor, with one label for each axis."""

    value: ir.Value
    labels: str

    def size(self, label: str) -> int | None:
        return size(self.value, self.labels.index(label))

    def ordered(self, labels: str, new: Replacement) -> ir.Value:
        return new.transpose(self.value, [self.labels.index(label) for label in labels])


@rewrite("einsum-to-matmul", "Write Einsum as MatMul", operators={"Einsum"})
@for_each("Einsum")
def to_matmul(einsum: ir.Node, editor: Editor) -> None:
    if (parsed := _parse(einsum)) is None:
        return
    left, right, output = parsed
    if stored_tensor(left.value) is not None:
        left, right = right, left
    batch = "".join(c for c in output if c in left.labels and c in right.labels)
    rows = "".join(c for c in output if c not in right.labels)
    columns = "".join(c for c in output if c not in left.labels)
    inner = "".join(c for c in left.labels if c not in output)
    if not inner or set(inner) != set(right.labels) - set(output):
        return
    # Einsum can broadcast a summed axis, and MatMul cannot.
    if not all(
        same_size(left.value, left.labels.index(c), right.value, right.labels.index(c))
        for c in inner
    ):
        return
    new = editor.replacing(einsum.outputs[0])
    if len(inner) == len(columns) == 1 and (len(rows) == 1 or not batch):
        first = left.ordered(batch + rows + inner, new)
        product = new.op("MatMul", first, right.ordered(batch + inner + columns, new))
    elif not batch and all(map(right.size, right.labels)):
        product = _as_matrix_product(left, right, rows, inner, columns, new)
    else:
        return
    new.commit(_Term(product, batch + rows + columns).ordered(output, new))


def _as_matrix_product(
    left: _Term, weights: _Term, rows: str, inner: str, columns: str, new: Replacement
) -> ir.Value:
    """The product with weights that have several summed axes, or several axes of their own."""
    depth = math.prod(weights.size(label) or 0 for label in inner)
    first, kept = left.ordered(rows + inner, new), [0] * len(rows)
    matrix = new.op("Reshape", weights.ordered(inner + columns, new), [depth, -1])
    product = new.op("MatMul", new.op("Reshape", first, [*kept, depth]), matrix)
    return new.op("Reshape", product, [*kept, *(weights.size(label) or 0 for label in columns)])


def _parse(einsum: ir.Node) -> tuple[_Term, _Term, str] | None:
    """Both terms and the output's labels, with an ellipsis written out as digits."""
    inputs, arrow, output = einsum.attributes.get_string("equation", "").partition("->")
    if len(einsum.inputs) != 2 or not is_float32(einsum.outputs[0]):
        return None
    terms, dots = [], set()
    for index, labels in enumerate(inputs.replace(" ", "").split(",")):
        value = operand(einsum, index)
        if "..." in labels:
            if (count := rank(value)) is None:
                return None
            digits = "0123456789"[: count - len(labels) + 3]
            labels = labels.replace("...", digits)
            dots.add(digits)
        terms.append(_Term(value, labels))
    if len(dots) > 1 or any(len(set(term.labels)) < len(term.labels) for term in terms):
        return None
    if not arrow:
        once = set(terms[0].labels) ^ set(terms[1].labels)
        output = "..." + "".join(sorted(filter(str.isalpha, once)))
    return terms[0], terms[1], output.replace(" ", "").replace("...", "".join(dots))
