"""Apple's devices, through CoreML."""

from collections.abc import Collection, Mapping

from ortdoctor.errors import OrtDoctorError
from ortdoctor.model.graph import Graph
from ortdoctor.providers.provider import Provider, SubgraphRules
from ortdoctor.releases import Release

_FORMAT, _STATIC = "ModelFormat", "RequireStaticInputShapes"
_FORMATS = ("NeuralNetwork", "MLProgram")


class CoreMl(Provider):
    def subgraph_rules(
        self, graph: Graph, release: Release, options: Mapping[str, str]
    ) -> SubgraphRules:
        from ortdoctor.providers.coreml_builders import Rules  # It imports onnx.

        program = _format(options) == "MLProgram"
        return Rules(graph, release, program=program, static=options.get(_STATIC) == "1")

    def other_options(self, options: Mapping[str, str]) -> list[dict[str, str]]:
        return [{_FORMAT: other} for other in _FORMATS if other != _format(options)]

    def caveat(self, options: Mapping[str, str], op_types: Collection[str]) -> str:
        default = "" if _FORMAT in options else ", the default"
        bodies = " The bodies of If, Loop and Scan are not predicted."
        return (
            f"This is for the {_format(options)} format{default}. Whether Apple's compiler accepts "
            "each partition, and runs it on the Neural Engine, stays unknown."
            f"{bodies if options.get('EnableOnSubgraphs') == '1' else ''}"
        )


def _format(options: Mapping[str, str]) -> str:
    """ORT refuses any other spelling, so a prediction for one would be of no real session."""
    for key in options:
        if key != _FORMAT and key.replace("_", "").lower() == _FORMAT.lower():
            raise OrtDoctorError(f"--provider-option: CoreML spells {key} as {_FORMAT}.")
    if (name := options.get(_FORMAT, _FORMATS[0])) not in _FORMATS:
        raise OrtDoctorError(
            f"--provider-option: CoreML's {_FORMAT} is {' or '.join(_FORMATS)}, not {name!r}."
        )
    return name


PROVIDER = CoreMl(
    "coreml",
    "CoreML",
    "CoreMLExecutionProvider",
    rule_releases=((1, 23), (1, 24), (1, 26), (1, 27), (1, 28)),
    compiles_subgraphs=True,
)
