"""Tiny models that each show one fault from ONNX Runtime's public bug reports.

`case()` is the troubled model, `case(fixed=True)` its remedied twin, and `feeds(model)` the inputs.
"""

from tests.support.field.broken import (
    batch_baked_into_reshape,
    external_data_missing,
    float64_conv,
    fp16_layernorm_optimizer_crash,
    ir_version_too_new,
    opset_too_new,
    saved_at_level_all,
    saved_with_gpu_copy_nodes,
)
from tests.support.field.builder import feeds as feeds
from tests.support.field.precision import (
    conv_integer_signed_weights,
    denormal_weights,
    dynamic_quant_conv,
    fp16_conv_on_cpu,
    fp16_matmul_on_cpu,
    matmulnbits_accuracy_level,
    qoperator_signed_activations,
    weight_only_dequantize,
)
from tests.support.field.slow import (
    arena_keeps_peak,
    attention_not_fused,
    einsum_as_matmul,
    free_dims_block_folding,
    gelu_not_fused,
    if_wrapper,
    initializers_as_inputs,
    layernorm_not_fused,
    loop_over_rows,
    nonzero_masking,
    stft_odd_length,
    thread_pool_workload,
    unused_large_output,
    zipmap_output,
)

EXPECTED_RULE = {
    initializers_as_inputs: "initializers-as-inputs",
    denormal_weights: "denormal-weights",
    dynamic_quant_conv: "slow-quantized-kernel",
    conv_integer_signed_weights: "slow-quantized-kernel",
    qoperator_signed_activations: "slow-quantized-kernel",
    weight_only_dequantize: "weight-only-dequantize",
    matmulnbits_accuracy_level: "slow-quantized-kernel",
    loop_over_rows: "control-flow",
    if_wrapper: "control-flow",
    nonzero_masking: "data-dependent-shapes",
    stft_odd_length: "slow-operator",
    einsum_as_matmul: "slow-operator",
    zipmap_output: "slow-operator",
    layernorm_not_fused: "missed-fusion",
    gelu_not_fused: "missed-fusion",
    attention_not_fused: "missed-fusion",
    free_dims_block_folding: "dynamic-axes",
    unused_large_output: "large-output",
    ir_version_too_new: "ir-version-too-new",
    opset_too_new: "opset-too-new",
    float64_conv: "missing-kernel",
    batch_baked_into_reshape: "baked-in-dimension",
    external_data_missing: "external-data-missing",
    saved_at_level_all: "hardware-specific-graph",
    arena_keeps_peak: "arena-growth",
    thread_pool_workload: "thread-settings",
}

# Faults that ORT has since mended: the rule, and the first and last release that had the fault.
OBSOLETE = {
    fp16_conv_on_cpu: ("float16-on-cpu", (1, 15), (1, 22)),
    fp16_matmul_on_cpu: ("float16-on-cpu", (1, 15), (1, 19)),
    saved_with_gpu_copy_nodes: ("saved-copy-nodes", (1, 15), (1, 22)),
    fp16_layernorm_optimizer_crash: ("float16-optimizer-failure", (1, 23), (1, 27)),
}
