"""Where the real providers place a model's nodes."""

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ortdoctor.model.walk import all_graphs
from ortdoctor.ort.saved_graphs import read_saved_graph
from ortdoctor.providers.registry import get_provider
from tools.oracles.coreml.provider import coreml_placements
from tools.oracles.cuda import stubbed_cuda
from tools.oracles.placed import Placed
from tools.oracles.webgpu import software_webgpu
from tools.oracles.wine import run_windows_python, windows_path

_SCRIPTS = Path(__file__).with_name("scripts")


def run_script(provider: str, version: str, script: str, path: Path) -> None:
    """Run one of scripts/ in a Python that holds the provider."""
    if provider == "cuda":
        stubbed_cuda(version).run(_SCRIPTS / script, get_provider(provider).ort_name, path)
        return
    if provider == "webgpu":
        python, variables = software_webgpu(version)
        command = [python, _SCRIPTS / script, get_provider(provider).ort_name, path]
        subprocess.run(list(map(str, command)), env=os.environ | variables, check=True)
        return
    arguments = [
        windows_path(_SCRIPTS / script),
        get_provider(provider).ort_name,
        windows_path(path),
    ]
    done = run_windows_python(arguments, ort=version)
    if done.returncode:
        raise RuntimeError(f"{script} failed under Wine:\n{done.stderr}")


def real_placements(
    provider: str, version: str, models: Sequence[Path], options: dict[str, str] | None = None
) -> list[Placed | None]:
    """None for a model that does not load. Only CoreML takes `options`."""
    if provider == "coreml":
        return coreml_placements(version, options or {}, models)
    paths = [windows_path(path) if provider == "directml" else str(path) for path in models]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "models.json").write_text(json.dumps(paths), encoding="utf-8")
        run_script(provider, version, "place_nodes.py", Path(folder))
        return [_read(Path(folder, f"{number}.onnx")) for number in range(len(models))]


def _read(saved: Path) -> Placed | None:
    # On Windows the log has two bytes a character.
    log = saved.with_suffix(".log").read_bytes().replace(b"\0", b"").decode(errors="replace")
    listed = _listed_nodes(log)
    # Under Wine, a node with fixed shapes fails to compile, but only after the log is complete.
    nodes = [node for group in listed.values() for node in group]
    if saved.exists():
        graphs = all_graphs(read_saved_graph(saved).graph)
        nodes = [(node.op_type, node.name) for graph in graphs for node in graph.node]
    elif get_provider("directml").ort_name not in listed:
        return None
    cpu = get_provider("cpu").ort_name
    on_cpu = nodes if list(listed) == [cpu] else listed.get(cpu, [])
    return Placed(on_cpu, sum(op_type.startswith("Memcpy") for op_type, _ in nodes))


def _listed_nodes(log: str) -> dict[str, list[tuple[str, str]]]:
    """By provider. If one provider has them all, the log lists none."""
    found: dict[str, list[tuple[str, str]]] = {}
    group: list[tuple[str, str]] = []
    for line in re.findall(r"VerifyEachNodeIsAssignedToAnEp\] +(.*)", log):
        if header := re.search(r"placed on \[(\w+)\]", line):
            group = found.setdefault(header[1], [])
        elif node := re.match(r"(\w+) \((.*)\)", line):
            group.append((node[1], node[2]))
    return found
