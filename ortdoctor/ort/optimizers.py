"""The names by which ORT's graph optimizers can be disabled. It ignores a name that it lacks."""

import re

RULE_SETS = ("Level1_RuleBasedTransformer", "Level2_RuleBasedTransformer")
"""Each applies many of the `RULES`, which ORT's log does not name."""

RULES = """
    EliminateIdentity EliminateSlice UnsqueezeElimination EliminateDropout ExpandElimination
    CastElimination CastChainElimination PreShapeNodeElimination NoopElimination DivMulFusion
    FuseReluClip GemmSumFusion GemmTransposeFusion NotWhereFusion ConvAddFusion ConvMulFusion
    ConvBNFusion Pad_Fusion MatMul_BatchNormalization_Fusion LabelEncoderFusion ClipQuantRewrite
    ReluQuantRewrite
""".split()  # noqa: SIM905

KNOWN = [
    *RULE_SETS,
    *"""
    DoubleQDQPairsRemover ConstantSharing CommonSubexpressionElimination ConstantFolding
    MatMulAddFusion ReshapeFusion FreeDimensionOverrideTransformer GeluFusion GeluFusionL1
    GeluFusionL2 LayerNormFusion LayerNormFusionL1 LayerNormFusionL2 QDQPropagationTransformer
    WeightBiasQuantization WhereDummyDq DQMatMulNBitsFusion SliceConcatToSpaceToDepthFusion
    TransposeOptimizer TransposeOptimizer_CPUExecutionProvider QDQS8ToU8Transformer
    QDQSelectorActionTransformer GemmActivationFusion MatMulIntegerToFloatFusion
    DynamicQuantizeMatMulFusion ConvActivationFusion SimplifiedLayerNormFusion AttentionFusion
    EmbedLayerNormFusion GatherToSplitFusion GatherSliceToSplitFusion GatherToSliceFusion
    MatmulTransposeFusion BiasGeluFusion GroupQueryAttentionFusion GroupQueryAttentionPreNormFusion
    SkipLayerNormFusion BiasSkipLayerNormFusion FastGeluFusion QuickGeluFusion SwiGluFusion
    BiasSoftmaxFusion BiasDropoutFusion MatMulScaleFusion MatMulActivationFusion MatMulNBitsFusion
    QDQFinalCleanupTransformer NchwcTransformer NhwcTransformer ConvAddActivationFusion
    FuseFp16InitializerToFp32NodeTransformer
    """.split(),  # noqa: SIM905
]

_APPLIED = re.compile(r"GraphTransformer (\w+) modified: ([01]) with status: (OK)?")


def logged_optimizers(log: str) -> dict[str, bool]:
    """Those that a session's log names, and whether each changed the graph or failed.

    They come in the order of their last change. Where several are needed for a fault, the last
    one makes it, and the others only prepare the graph.
    """
    acted: dict[str, bool] = {}
    for name, modified, succeeded in _APPLIED.findall(log):
        if modified == "1" or not succeeded:
            acted.pop(name, None)
            acted[name] = True
        acted.setdefault(name, False)
    return acted
