"""Which values the columns of a table may hold. A OneHotEncoder fails on any other."""

from collections import defaultdict

from ortdoctor.model.graph import Graph, Node

Column = tuple[str, int]
Categories = dict[int, list[int | str]]

_UNCHANGED = ("Identity", "Cast", "Reshape", "Flatten")
_SELECTING = ("Gather", "ArrayFeatureExtractor")


def known_categories(graph: Graph) -> dict[str, Categories]:
    """By input name and column."""
    found: dict[str, Categories] = defaultdict(dict)
    if "ai.onnx.ml" not in graph.opsets:
        return found
    columns = {name: _own_columns(graph, name) for name in graph.inputs}
    for node in graph.nodes:
        if node.op_type == "OneHotEncoder":
            allowed = node.attributes.get("cats_strings") or node.attributes.get("cats_int64s")
            for name, index in columns.get(node.input(0), ()) if allowed else ():
                found[name][index] = list(allowed or ())
        elif node.outputs and (passed := _passed_columns(graph, node, columns)):
            columns[node.outputs[0]] = passed
    return found


def _own_columns(graph: Graph, name: str) -> list[Column]:
    shape = graph.value(name).shape or ()
    width = shape[1] if len(shape) == 2 and isinstance(shape[1], int) else 1
    return [(name, index) for index in range(min(width, 100_000))]


def _passed_columns(graph: Graph, node: Node, columns: dict[str, list[Column]]) -> list[Column]:
    source = columns.get(node.input(0), [])
    if node.op_type in _UNCHANGED:
        return source
    if node.op_type == "Concat" and all(name in columns for name in node.inputs):
        return [column for name in node.inputs for column in columns[name]]
    if node.op_type in _SELECTING:
        indices = graph.value(node.input(1)).data or ()
        return [source[int(i)] for i in indices if i in range(-len(source), len(source))]
    return []
