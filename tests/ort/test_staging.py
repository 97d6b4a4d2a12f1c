import pytest

from ortdoctor.model.file import open_model
from ortdoctor.ort.client import Worker
from ortdoctor.ort.locate import Runtime
from ortdoctor.ort.saved_graphs import optimized_graph
from tests.support import field
from tests.support.models import save
from tools.cache import python_with


@pytest.mark.external
def test_an_old_release_can_fold_the_weights_of_a_skeleton(tmp_path):
    file = open_model(save(field.initializers_as_inputs(fixed=True), tmp_path))
    with Worker(Runtime(python_with("onnxruntime==1.17.3", "numpy<2"), "python")) as worker:
        graph = optimized_graph(worker, file.skeleton).graph
    assert {node.op_type for node in graph.node} == {"Conv", "Relu"}
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]
