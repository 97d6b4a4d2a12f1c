import pytest

from ortdoctor.model.modules import module_names, module_spans
from ortdoctor.model.names import recorded_modules
from tests.support.models import parse


@pytest.mark.parametrize(
    ("body_ms", "expected"),
    [(0.5, ["stem", "body", "body", ""]), (4, ["stem/a", "body/a", "body/b", ""])],
)
def test_modules_are_split_until_none_takes_most_of_the_time(body_ms, expected):
    times = {"/stem/a/Conv": 1, "/body/a/Conv": body_ms, "/body/b/Conv": body_ms, "Relu": 1}
    assert list(module_names(times, {}).values()) == expected


def test_modules_are_read_from_pytorchs_metadata():
    model = parse("g (float[1] x) => (float[1] y) { [node_relu] y = Relu(x) }")
    scopes = "['', 'encoder', 'encoder.layers.0', 'encoder.layers.0.fc1', 'relu']"
    model.graph.node[0].metadata_props.add(key="pkg.torch.onnx.name_scopes", value=scopes)
    names = module_names({"node_relu": 1}, recorded_modules(model))
    assert names == {"node_relu": "encoder/layers.0/fc1"}


def test_the_map_names_long_stretches_and_joins_short_ones():
    nodes = [f"/encoder/Add_{i}" for i in range(30)] + [f"/stem/Add_{i}" for i in range(30)]
    nodes += [f"/decoder/block{i // 4}/Add_{i}" for i in range(60)]
    spans = [(span.module, span.start, span.end) for span in module_spans(nodes, {})]
    assert spans == [("encoder", 0, 31), ("stem", 32, 59), ("decoder", 60, 119)]
