"""Apply one rewrite to a small model, and compare the result with the original on ORT."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

from ortdoctor.edit.editor import Target
from ortdoctor.fixes.catalog import PLACEMENT_ONLY, REWRITES
from ortdoctor.fixes.fix import Draft
from tests.support.models import noise
from tests.support.runtime import in_memory, job_on

ANY_TARGET = Target(allows_ort_operator=lambda op_type: True)
FREE_SIZE = 3


def declare(name, *shape, dtype="float"):
    """An input or output in ONNX's text syntax."""
    return f"{dtype}[{', '.join(map(str, shape))}] {name}"


def result(rank, name="y"):
    """An output of which only the rank is declared."""
    return declare(name, *"?" * rank)


def integers(*values):
    return np.array(values, np.int64)


def rewrite(rewrite_id, model, target=ANY_TARGET):
    """The rewritten model, and the number of changes. "a+b" applies two, and counts for b."""
    source = in_memory(model)
    draft = Draft(job_on(source, target), source)
    for one in rewrite_id.split("+"):
        [fix] = [fix for fix in (*REWRITES, *PLACEMENT_ONLY) if fix.id == one]
        applied = fix.apply(draft)
    return draft.skeleton.proto, applied.count if applied else 0


def assert_rewritten(rewrite_id, model, *, feeds=None, tolerance=2e-5, target=ANY_TARGET):
    """The result is valid, and its outputs and each tensor that kept its name are unchanged."""
    rewritten, count = rewrite(rewrite_id, model, target)
    assert count > 0
    onnx.checker.check_model(rewritten, full_check=True)
    assert [info.name for info in rewritten.graph.output] == [i.name for i in model.graph.output]
    feeds = noise_for(model) | (feeds or {})
    kept = sorted(_computed(model) & _computed(rewritten))
    expected = run(model, feeds, also=kept)
    for actual in (run(rewritten, feeds, also=kept), run(rewritten, feeds, optimize=True)):
        for name, data in actual.items():
            largest = np.abs(expected[name].astype(float)).max(initial=1e-3)
            np.testing.assert_allclose(
                data, expected[name], rtol=0, atol=tolerance * largest, strict=True, err_msg=name
            )
    return rewritten


def assert_left_alone(rewrite_id, model, target=ANY_TARGET):
    _session(model, optimize=False)  # A near miss that does not load would prove nothing.
    rewritten, count = rewrite(rewrite_id, model, target)
    assert count == 0
    assert operators(rewritten) == operators(model)
    assert _weight_names(rewritten) == _weight_names(model)


def operators(model):
    return [node.op_type for node in model.graph.node if node.op_type != "Constant"]


def optimized_operators(model):
    """The operators that ORT runs, before it chooses a layout."""
    options = _options(ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED)
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder, "optimized.onnx"))
        ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        return operators(onnx.load(options.optimized_model_filepath))


def with_output(model, name):
    """The model with an inner tensor as one more output."""
    inferred = onnx.shape_inference.infer_shapes(model)
    [info] = [info for info in inferred.graph.value_info if info.name == name]
    model.graph.output.append(info)
    return model


def with_second_reader(model, name):
    """The model with another node that reads this tensor."""
    model.graph.node.append(onnx.helper.make_node("Identity", [name], ["second_reader"]))
    return with_output(model, "second_reader")


def with_overridable(model, name):
    """The model with an initializer listed as an input, so that a caller can replace it."""
    [tensor] = [tensor for tensor in model.graph.initializer if tensor.name == name]
    model.graph.input.append(
        onnx.helper.make_tensor_value_info(name, tensor.data_type, tensor.dims)
    )
    return model


def noise_for(model, free_size=FREE_SIZE):
    feeds = {}
    for seed, info in enumerate(model.graph.input):
        tensor = info.type.tensor_type
        if info.name not in _weight_names(model):
            shape = [dimension.dim_value or free_size for dimension in tensor.shape.dim]
            dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            feeds[info.name] = np.asarray(noise(*shape, scale=2, seed=100 + seed, dtype=dtype))
    return feeds


def run(model, feeds, *, also=(), optimize=False):
    exposed = onnx.ModelProto()
    exposed.CopyFrom(model)
    names = [info.name for info in model.graph.output]
    extra = [name for name in also if name not in names]
    exposed.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, extra))
    return dict(zip(names + extra, _session(exposed, optimize).run(None, feeds), strict=True))


def _session(model, optimize):
    levels = ort.GraphOptimizationLevel
    options = _options(levels.ORT_ENABLE_ALL if optimize else levels.ORT_DISABLE_ALL)
    return ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def _options(level):
    options = ort.SessionOptions()
    options.graph_optimization_level = level
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return options


def _computed(model):
    return {name for node in model.graph.node for name in node.output}


def _weight_names(model):
    return {tensor.name for tensor in model.graph.initializer}
