"""Works out how a model with a key-value cache is called."""

import re
from collections.abc import Iterator, Mapping
from typing import Literal

from ortdoctor.model.caches import POSITIONS, Growth
from ortdoctor.model.dimensions import is_of_encoder
from ortdoctor.model.graph import Graph, Node
from ortdoctor.schema.model import Cache, Decoder, ModelFacts, TensorInfo

_MOST_STEPS_TO_LAYER = 8


def successor(name: str) -> str:
    """What exporters call the output that feeds this input."""
    return re.sub("past_key_values|past", "present", name)


def find_decoder(
    facts: ModelFacts, graph: Graph, tokens: str, growing: Mapping[str, Growth]
) -> Decoder | None:
    caches = list(_caches(facts, growing)) or list(_made_for_another(facts))
    if not any(cache.kind == "growing" for cache in caches):
        return None
    taken, given = {tokens, *(c.input for c in caches)}, {c.output for c in caches}
    inputs = [info for info in facts.inputs if info.name not in taken]
    own = [info for info in inputs if not is_of_encoder(info.name)]
    integers = [info for info in own if "int" in info.dtype]
    appenders = [growing[c.input].node.op_type if c.input in growing else "" for c in caches]
    states = (one for one in inputs if "float" in one.dtype and len(one.shape or ()) == 3)
    return Decoder(
        tokens,
        _logits([info for info in facts.outputs if info.name not in given], graph, tokens),
        caches,
        mask=next((info.name for info in own if "mask" in info.name.lower()), ""),
        positions=[info.name for info in integers if re.search(POSITIONS, info.name, re.I)],
        switch=next((i.name for i in own if i.dtype == "bool" and "cache" in i.name.lower()), ""),
        counters={i.name: counted for i in integers if (counted := _counted(i.name.lower()))},
        encoder_states=next((info.name for info in states if "mask" not in info.name), ""),
        can_share_buffers=set(appenders) == {"GroupQueryAttention"},
    )


def _caches(facts: ModelFacts, growing: Mapping[str, Growth]) -> Iterator[Cache]:
    outputs = {info.name for info in facts.outputs}
    past = {
        axis.input: axis.index
        for dimension in facts.free_dimensions
        for axis in dimension.axes
        if dimension.role == "past" and axis.index
    }
    for info in facts.inputs:
        name, rank = info.name, len(info.shape or ())
        output = successor(name) if successor(name) in outputs else ""
        if name in growing:
            yield Cache(name, growing[name].output, "growing", growing[name].axis)
        elif rank >= 3 and "past" in name and is_of_encoder(name):
            yield Cache(name, output, "encoder", rank - 2)
        elif output and name in past and rank >= 3:
            yield Cache(name, output, "growing", past[name])
        elif output:
            yield Cache(name, output, "state")


def _made_for_another(facts: ModelFacts) -> Iterator[Cache]:
    for info in facts.outputs:
        if info.name.startswith("present") and (rank := len(info.shape or ())) >= 4:
            yield Cache(
                "", info.name, "encoder" if is_of_encoder(info.name) else "growing", rank - 2
            )


def _counted(name: str) -> Literal["past", "total", "last"] | None:
    if "len" not in name:
        return "past" if name.endswith("offset") else None
    return "past" if "past" in name else "last" if "seqlens_k" in name else "total"


def _logits(outputs: list[TensorInfo], graph: Graph, tokens: str) -> str:
    """Some models with a cache give embeddings, and generate nothing."""
    tables = (
        graph.value(node.input(0)).shape or (None,)
        for _, node in graph.walk()
        if node.op_type == "Gather" and node.input(1) == tokens
    )
    vocabularies = {shape[0] for shape in tables}
    named = (info for info in outputs if re.search("logit|prob|score", info.name, re.I))
    sized = (info for info in outputs if info.shape and info.shape[-1] in vocabularies - {None})
    return next((info.name for info in (*named, *sized) if "float" in info.dtype), "")


def logits_nodes(graph: Graph, name: str) -> list[Node]:
    """The last layer, and what follows it."""
    found: list[Node] = []
    while len(found) < _MOST_STEPS_TO_LAYER and (node := graph.producers.get(name)):
        if node.op_type == "If":
            at = node.outputs.index(name)
            bodies = node.subgraphs.values()
            return found + [n for body in bodies for n in logits_nodes(body, body.outputs[at])]
        found.append(node)
        if "MatMul" in node.op_type or "Gemm" in node.op_type:
            return found
        name = next((taken for taken in node.inputs if taken in graph.producers), "")
    return []
