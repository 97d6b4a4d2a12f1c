"""Write an STFT as a strided Conv with a windowed Fourier basis."""

import numpy as np
import onnx_ir as ir

from ortdoctor.edit.editor import Editor
from ortdoctor.edit.queries import is_float32, is_op, operand, optional_operand, rank, scalar, size
from ortdoctor.fixes.rewrites.applying import for_each, rewrite
from ortdoctor.model.spellings import Array

# The basis grows with the square of the frame: this one takes 17 MB.
_LONGEST_FRAME = 2048
_STEPS_TO_PHASE = 6


@rewrite(
    "stft-to-conv",
    "Write STFT as Conv",
    operators={"STFT"},
    more_exact="ORT's STFT is less exact than what replaces it.",
)
@for_each("STFT")
def to_conv(stft: ir.Node, editor: Editor) -> None:
    signal, window = operand(stft, 0), optional_operand(stft, 2)
    step = scalar(operand(stft, 1))
    length = size(window, 0) if window else scalar(optional_operand(stft, 3))
    is_real = rank(signal) == 2 or (rank(signal) == 3 and size(signal, 2) == 1)
    if not (step and length and length <= _LONGEST_FRAME and is_real and is_float32(signal)):
        return
    if _feeds_phase(stft):
        return
    basis = _basis(int(length), onesided=bool(stft.attributes.get_int("onesided", 1)))
    new = editor.replacing(stft.outputs[0])
    kernel = new.op("Mul", basis, window) if window else basis
    line = new.on_axes("Squeeze", signal, [2]) if rank(signal) == 3 else signal
    spectrum = new.op("Conv", new.on_axes("Unsqueeze", line, [1]), kernel, strides=[int(step)])
    new.commit(new.op("Reshape", new.transpose(spectrum, [0, 2, 1]), [0, 0, len(basis) // 2, 2]))


def _feeds_phase(stft: ir.Node) -> bool:
    """A phase jumps by 2 pi when rounding flips the sign of an imaginary part near zero."""
    front = {stft}
    for _ in range(_STEPS_TO_PHASE):
        front = {reader for node in front for reader in node.successors()}
        if any(is_op(node, "Atan") for node in front):
            return True
    return False


def _basis(length: int, onesided: bool) -> Array:
    """One row for the real part of each bin, and one for its imaginary part."""
    bins = np.arange(length // 2 + 1 if onesided else length)
    angle = 2 * np.pi / length * (np.outer(bins, np.arange(length)) % length)
    return np.stack([np.cos(angle), -np.sin(angle)], 1).reshape(-1, 1, length).astype(np.float32)
