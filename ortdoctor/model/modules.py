"""Sorts nodes into the modules of the network that they came from."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise, takewhile

from ortdoctor.schema.placement import ModuleSpan

_LARGEST_SHARE = 0.4
_DEEPEST = 12
_STRETCHES = 30
_SLIVER = 3

Levels = tuple[str, ...]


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


def module_spans(nodes: Sequence[str], recorded: Mapping[str, Levels]) -> list[ModuleSpan]:
    """The stretches of a sequence of nodes in which one module has the most."""
    names = module_names(dict.fromkeys(nodes, 1.0), recorded)
    step, spans = max(1, -(-len(nodes) // _STRETCHES)), list[ModuleSpan]()
    for start in range(0, len(nodes), step):
        stretch = nodes[start : start + step]
        [(module, _)] = Counter(names[node] for node in stretch).most_common(1)
        if spans and spans[-1].module == module:
            spans[-1].end += len(stretch)
        else:
            spans.append(ModuleSpan(module, start, start + len(stretch) - 1))
    return _without_slivers([span for span in spans if span.module], _SLIVER * step)


def _without_slivers(spans: list[ModuleSpan], least: int) -> list[ModuleSpan]:
    """Neighbours that are too short to carry a name become the module that holds them both."""
    merged = spans[:1]
    for earlier, span in pairwise(spans):
        levels = zip(merged[-1].module.split("/"), span.module.split("/"), strict=False)
        parent = "/".join(name for name, _ in takewhile(lambda pair: pair[0] == pair[1], levels))
        if parent and all(one.end - one.start < least for one in (earlier, span)):
            merged[-1] = ModuleSpan(parent, merged[-1].start, span.end)
        else:
            merged.append(span)
    return merged


def _in_name(node_name: str) -> Levels:
    """Of a name like "/encoder/layer.0/attention/MatMul"."""
    return tuple(filter(None, node_name.split("/")[:-1]))
