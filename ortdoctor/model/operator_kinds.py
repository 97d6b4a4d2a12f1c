"""Kinds of operator that several packages single out."""

# Each quantized operator, and the operator that a float model has in its place.
FLOAT_COUNTERPARTS = {
    **dict.fromkeys(("DynamicQuantizeLinear", "QuantizeLinear", "DequantizeLinear"), "Identity"),
    **dict.fromkeys(("MatMulInteger", "MatMulInteger16", "MatMulIntegerToFloat"), "MatMul"),
    **dict.fromkeys(("QLinearMatMul", "DynamicQuantizeMatMul", "MatMulNBits"), "MatMul"),
    **dict.fromkeys(("ConvInteger", "QLinearConv"), "Conv"),
    "DynamicQuantizeLSTM": "LSTM",
    "GatherBlockQuantized": "Gather",
    "QAttention": "MatMul",
    "QEmbedLayerNormalization": "Gather",
    "QGemm": "Gemm",
    **{
        f"QLinear{op_type}": op_type
        for op_type in (
            *("Add", "AveragePool", "Concat", "GlobalAveragePool", "LeakyRelu", "Mul"),
            *("Sigmoid", "Softmax", "Where"),
        )
    },
}

# The size of their output depends on the values of their input.
DATA_DEPENDENT = frozenset({"NonZero", "Compress", "Unique", "NonMaxSuppression"})


CONTROL_FLOW = frozenset({"If", "Loop", "Scan"})


SHAPE_READERS = ("Shape", "Size", "SequenceLength")


# They choose one scale for a whole tensor on each run.
DYNAMIC_QUANTIZERS = ("DynamicQuantizeLinear", "DynamicQuantizeMatMul", "DynamicQuantizeLSTM")


# ORT does not fold an operator whose name starts like this, even if its inputs are constant.
NEVER_FOLDED = ("Random", "Bernoulli", "Multinomial", "DequantizeLinear")
