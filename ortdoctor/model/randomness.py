"""Makes random operators repeat."""

import zlib

from onnx import helper

from ortdoctor.model.skeleton import Skeleton
from ortdoctor.model.walk import all_nodes, copy_of

_SEEDABLE = {
    *("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"),
    *("Bernoulli", "Multinomial"),
}
RANDOM = _SEEDABLE | {"Sampling"}


def is_random(source: Skeleton) -> bool:
    return any(node.op_type in RANDOM for node in all_nodes(source.proto.graph.node))


def seeded(source: Skeleton, *, by_order: bool = False) -> Skeleton:
    """Two fresh sessions on seeded models draw the same numbers if they run the same cases.

    ORT's global seed would not do: it is mixed with the node's index, which rewrites change.
    A node's seed comes from its output's name, or `by_order` from its place among them.
    """
    if not is_random(source):
        return source
    proto = copy_of(source.proto)
    seedable = (node for node in all_nodes(proto.graph.node) if node.op_type in _SEEDABLE)
    for place, node in enumerate(seedable):
        if all(given.name != "seed" for given in node.attribute):
            key = str(place) if by_order else node.output[0]
            seed = zlib.crc32(key.encode()) % 2**20  # It must fit a float32.
            node.attribute.append(helper.make_attribute("seed", float(seed)))
    return Skeleton(proto, source.data_folder)
