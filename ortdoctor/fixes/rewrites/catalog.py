"""The default rewrites, in the order in which they are applied.

Patterns are matched before their constants are folded away, and the rewrites that obscure a
layer, such as Winograd's, come last.
"""

from ortdoctor.fixes.rewrites import (
    attention,
    conv_transpose,
    denormals,
    dequantize,
    dynamic_reshape,
    einsum,
    fold_affine,
    gated_residual,
    gelu,
    hard_swish,
    initializers,
    layer_norm,
    lift_conv1d,
    one_hot,
    pad_channels,
    reduce_sum,
    skip_norm,
    softmax,
    square,
    stft,
    unsigned,
    winograd,
)
from ortdoctor.fixes.transform import Transform

_ARITHMETIC = frozenset({"Add", "Sub", "Mul", "Div"})
_CONVS = frozenset({"Conv", "FusedConv"})
_FOR_THE_CPU = "suits ORT's CPU kernels; time the result on a GPU before you deploy it there"

REWRITES = (
    Transform(
        "constant-initializers",
        "Drop the weights from the inputs",
        initializers.make_constant,
        cures="initializers-as-inputs",
    ),
    Transform(
        "unused-initializers",
        "Remove unused initializers",
        initializers.drop_unused,
        cures="unused-initializers",
    ),
    Transform(
        "dynamic-reshape",
        "Free the batch that is baked into Reshape",
        dynamic_reshape.free_batch,
        cures="baked-in-dimension",
    ),
    Transform(
        "flush-denormals",
        "Set subnormal weights to zero",
        denormals.flush,
        cures="denormal-weights",
    ),
    Transform(
        "fold-dequantize",
        "Store dequantized weights as float",
        dequantize.fold,
        caution="makes those weights four times as large on disk",
    ),
    Transform(
        "unsigned-quantization",
        "Store ConvInteger's weights as uint8",
        unsigned.shift_weights,
    ),
    Transform(
        "unsigned-activations",
        "Store quantized activations as uint8",
        unsigned.shift_activations,
        caution="lets ORT use a kernel that can saturate on an x64 processor without VNNI; "
        "check the outputs on the oldest one that you support",
    ),
    Transform(
        "unsigned-weights",
        "Store the weights of those layers as uint8 too",
        unsigned.shift_layer_weights,
        lifts_caution_of="unsigned-activations",
    ),
    Transform(
        "einsum-to-matmul",
        "Write Einsum as MatMul",
        einsum.to_matmul,
        operators=frozenset({"Einsum"}),
    ),
    Transform("stft-to-conv", "Write STFT as Conv", stft.to_conv, operators=frozenset({"STFT"})),
    Transform(
        "one-hot-to-gather",
        "Write a one-hot MatMul as Gather",
        one_hot.to_gather,
        operators=frozenset({"Equal", "MatMul"}),
    ),
    Transform(
        "attention",
        "Fuse attention",
        attention.fuse,
        operators=frozenset({"Softmax", "Where"}),
    ),
    Transform(
        "layer-norm",
        "Fuse normalization",
        layer_norm.respell,
        operators=_ARITHMETIC | {"ReduceMean"},
    ),
    Transform("gelu", "Fuse GELU", gelu.respell, operators=_ARITHMETIC | {"Erf", "Tanh"}),
    Transform(
        "hard-swish",
        "Write hard-swish with HardSigmoid",
        hard_swish.respell,
        operators=_ARITHMETIC | {"Clip", "Min"},
    ),
    Transform(
        "fold-affine",
        "Fold constant scales and shifts into weights",
        fold_affine.fold,
        operators=_ARITHMETIC | {"BatchNormalization"},
    ),
    Transform(
        "gated-residual",
        "Factor gated residuals",
        gated_residual.factor,
        operators=frozenset({"Add"}),
    ),
    Transform(
        "pad-channels",
        "Pad odd channel counts",
        pad_channels.pad,
        operators=frozenset({"ReorderInput", "ReorderOutput"}),
    ),
    Transform(
        "split-skip-norm",
        "Keep residual sums out of layer normalization",
        skip_norm.keep_apart,
        operators=frozenset({"SkipLayerNormalization"}),
        caution=_FOR_THE_CPU,
    ),
    Transform("square", "Square with Mul", square.to_mul, operators=frozenset({"Pow"})),
    Transform(
        "inner-softmax",
        "Spell out Softmax over an inner axis",
        softmax.spell_out,
        operators=frozenset({"Softmax"}),
        caution=_FOR_THE_CPU,
    ),
    Transform(
        "reduce-to-matmul",
        "Sum over rows with MatMul",
        reduce_sum.to_matmul,
        operators=frozenset({"ReduceSum", "ReduceMean"}),
    ),
    Transform(
        "winograd",
        "Use Winograd's method for wide convolutions",
        winograd.rewrite,
        operators=_CONVS,
        caution=f"makes the weights larger, and {_FOR_THE_CPU}",
    ),
    Transform(
        "conv-transpose",
        "Write 1-D ConvTranspose as Conv",
        conv_transpose.to_conv,
        operators=frozenset({"ConvTranspose"}),
        caution=_FOR_THE_CPU,
    ),
    Transform("lift-conv1d", "Lift 1-D convolutions to 2-D", lift_conv1d.lift, operators=_CONVS),
)
