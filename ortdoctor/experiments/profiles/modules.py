"""Sorts nodes into the modules of the network that they came from."""

import re
from collections import defaultdict
from collections.abc import Mapping

from onnx import ModelProto

from ortdoctor.model.names import as_text
from ortdoctor.model.walk import all_nodes

_TORCH_SCOPES = "pkg.torch.onnx.name_scopes"
_LARGEST_SHARE = 0.4
_DEEPEST = 12

Levels = tuple[str, ...]


def recorded_modules(model: ModelProto) -> dict[str, Levels]:
    """By node name. PyTorch's newer exporter keeps them in the metadata, and not in the names."""
    found = {}
    for node in all_nodes(model.graph.node):
        for entry in node.metadata_props:
            if entry.key == _TORCH_SCOPES:  # Such as "['', 'encoder', 'encoder.0', 'relu']".
                scopes = re.findall(r"'([^']*)'", as_text(entry.value))
                found[node.name] = tuple(re.findall(r"[^.]+(?:\.\d+\b)*", "".join(scopes[-2:-1])))
    return found


def module_names(times: Mapping[str, float], recorded: Mapping[str, Levels]) -> dict[str, str]:
    """Each node's module, or "", at the first depth where none takes most of the time."""
    levels = {name: recorded.get(name) or _in_name(name) for name in times}
    limit = _LARGEST_SHARE * sum(times.values())
    for depth in range(1, _DEEPEST + 1):
        divisible: dict[Levels, float] = defaultdict(float)
        for node, path in levels.items():
            divisible[path[:depth]] += times[node] if len(path) > depth else 0
        if max(divisible.values(), default=0) <= limit:
            break
    return {node: "/".join(path[:depth]) for node, path in levels.items()}


def _in_name(node_name: str) -> Levels:
    """Of a name like "/encoder/layer.0/attention/MatMul"."""
    return tuple(filter(None, node_name.split("/")[:-1]))
