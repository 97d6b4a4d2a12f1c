"""The Python and the C# are run on the real ONNX Runtime."""

import ast
import json
import os
import re
import subprocess

import msgspec
import numpy as np
import onnxruntime as ort
import pytest
from onnx import TensorProto, helper

from ortdoctor.providers.registry import PROVIDERS
from ortdoctor.report.render.code import session_code, set_ups
from ortdoctor.schema.environment import Adapter, Environment
from ortdoctor.schema.measurement import Measurements, Scenario, SessionConfig
from ortdoctor.schema.model import TensorInfo
from tests.support.commands import json_report
from tests.support.reports import facts, machine, report
from tools.oracles.dotnet import run_csharp
from tools.oracles.webgpu import software_webgpu

NAMES = ["x", "a\"b'c\\", '"""\nraise SystemExit #', "é模😀\u2028", "{{ 1 / 0 }}"]


def counter(folder, name):
    """A model that adds its input to its state, and fails unless it gets the right rate."""
    inputs = [(name, "float32", [f"{name}n"]), ("state", "float32", [1]), ("rate", "int64", [])]
    outputs = [("y", "float32", [f"{name}n"]), (f"{name}next", "float32", [1])]
    nodes = [
        helper.make_node("Constant", [], ["wanted"], value_int=16000),
        helper.make_node("Constant", [], ["table"], value_floats=[1.0]),
        helper.make_node("Sub", ["rate", "wanted"], ["index"]),
        helper.make_node("Gather", ["table", "index"], ["one"]),
        helper.make_node("Add", [name, "state"], ["y"]),
        helper.make_node("Add", ["state", "one"], [f"{name}next"]),
    ]
    types = {"float32": TensorProto.FLOAT, "int64": TensorProto.INT64}
    infos = [
        [helper.make_tensor_value_info(n, types[t], shape) for n, t, shape in side]
        for side in (inputs, outputs)
    ]
    graph = helper.make_graph(nodes, "g", *infos)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    (folder / "it's é.onnx").write_bytes(model.SerializeToString())
    scenarios = [
        Scenario({name: [n], "state": [1], "rate": []}, "flags", constants={"rate": 16000})
        for n in (2, 5)
    ]
    described = [[TensorInfo(*tensor) for tensor in side] for side in (inputs, outputs)]
    return report(
        model=facts(name="it's é.onnx", inputs=described[0], outputs=described[1]),
        measurements=Measurements(scenarios),
    )


@pytest.fixture
def execute(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def execute(config, name="x"):
        scope = {}
        exec(session_code(counter(tmp_path, name), config).python, scope)
        return scope

    return execute


def feeds(name, value=0):
    return {name: np.full(2, value, "f"), "state": np.zeros(1, "f"), "rate": np.array(16000)}


def test_the_default_set_up_warms_up_every_scenario(execute):
    program = execute(SessionConfig())
    assert [sample["x"].shape for sample in program["warm_ups"]] == [(2,), (5,)]
    assert program["run"](feeds("x", 3))[0].tolist() == [3, 3]


@pytest.mark.parametrize("name", NAMES)
def test_every_option_reaches_the_session(execute, name):
    entries = {"session.set_denormal_as_zero": "0"}
    config = SessionConfig("cpu", {}, 1, False, "basic", False, {f"{name}n": 2}, entries=entries)
    session = execute(config, name)["session"]
    options = session.get_session_options()
    assert (options.intra_op_num_threads, options.enable_cpu_mem_arena) == (1, False)
    assert options.graph_optimization_level == ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    assert options.get_session_config_entry("session.intra_op.allow_spinning") == "0"
    assert options.get_session_config_entry("session.set_denormal_as_zero") == "0"
    assert session.get_inputs()[0].shape == [2]


@pytest.mark.parametrize("name", NAMES)
def test_bound_state_is_carried_from_call_to_call(execute, name):
    run = execute(SessionConfig(io_binding=True, state={f"{name}next": "state"}), name)["run"]
    assert [run(feeds(name))[0][0] for _ in range(3)] == [0, 1, 2]


def test_the_fixed_buffers_of_a_cuda_graph_take_new_values(execute):
    run = execute(SessionConfig(provider_options={"enable_cuda_graph": "1"}))["run"]
    assert [run(feeds("x", value))[0][0] for value in (4, 7)] == [4, 7]


@pytest.mark.external
def test_state_stays_on_the_real_webgpu_plugin(tmp_path):
    python, variables = software_webgpu()
    found = counter(tmp_path, "x")
    found.environment = msgspec.convert(
        json_report("env", "--python", python, cwd=tmp_path, env=variables)["environment"],
        Environment,
    )
    config = SessionConfig("webgpu", io_binding=True, state={"xnext": "state"})
    program = session_code(found, config).python
    program += (
        "\nprint([int(run(warm_ups[0])[0][0]) for _ in range(3)], state['state'].device_name())"
    )
    environment = os.environ | variables
    done = subprocess.run(
        [python, "-c", program], cwd=tmp_path, env=environment, capture_output=True
    )
    assert done.stdout.startswith(b"[2, 3, 4]"), done.stderr
    assert b"cpu" not in done.stdout


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_provider_that_does_not_start_is_an_error(execute):
    with pytest.raises(RuntimeError, match="did not start"):
        execute(SessionConfig("cann"))


def test_a_provider_that_only_javascript_has_gets_no_code():
    found = set_ups(report(providers=["wasm", "cuda"]))
    assert [config.provider for config, _ in found] == ["cpu", "cuda"]


@pytest.mark.parametrize("provider", sorted(PROVIDERS.keys() - {"wasm"}))
def test_code_is_made_for_every_provider_even_without_a_model(provider):
    code = session_code(report(), SessionConfig(provider, {"device_id": "1"}, io_binding=True))
    assert PROVIDERS[provider].ort_name in ast.unparse(ast.parse(code.python))
    assert ("AppendExecutionProvider" in code.csharp) == (provider not in ("cpu", "cann"))
    assert ("preload_dlls" in code.set_up) == PROVIDERS[provider].uses_cuda_libraries


@pytest.mark.parametrize("name", NAMES)
def test_csharp_keeps_names_in_literals_and_covers_the_usual_traps(tmp_path, name):
    config = SessionConfig("directml", io_binding=True, state={f"{name}next": "state"})
    csharp = session_code(counter(tmp_path, name), config).csharp
    literal = r'"(?:[^"\\\n]|\\.)*"'
    assert name in map(json.loads, re.findall(literal, csharp))
    bare = re.sub(f"{literal}|//.*", "", csharp)
    assert bare.isascii()
    assert [bare.count(c) for c in '([{"'] == [*(bare.count(c) for c in ")]}"), 0]
    for advice in ("GetTensorDataAsSpan<float>", "Release build", "package only", "ML.NET"):
        assert advice in csharp


def test_csharp_names_the_adapter_that_python_takes():
    laptop = machine()
    laptop.system = "Windows 11"
    laptop.adapters = [Adapter(0, "Iris", True), Adapter(1, "RTX", False)]
    code = session_code(report(environment=laptop), SessionConfig("directml"))
    assert "AppendExecutionProvider_DML(1)" in code.csharp
    assert "device_id" not in code.python


@pytest.mark.external
@pytest.mark.parametrize("name", [NAMES[0], "".join(NAMES[1:])])
def test_the_csharp_runs_with_every_option(tmp_path, name):
    entries = {"session.set_denormal_as_zero": "0"}
    tuned = SessionConfig("cpu", {}, 1, False, "basic", False, {f"{name}n": 2}, entries=entries)
    for config, shape_count in ((SessionConfig(), 2), (tuned, 1)):
        done = run_csharp(session_code(counter(tmp_path, name), config).csharp, tmp_path)
        assert done.stdout.count("ms a run") == shape_count, done.stderr


@pytest.mark.external
def test_the_csharp_for_bound_state_runs(tmp_path):
    """With CUDA's lines turned into the CPU's."""
    config = SessionConfig("cuda", io_binding=True, state={"xnext": "state"})
    program = session_code(counter(tmp_path, "x"), config).csharp
    program = re.sub(r".*\bcuda\b.*", "", program).replace('"Cuda"', '"Cpu"')
    program += "\nRun(new() { %s }); Run(new()); Console.Write(outputs![1].%s);" % (  # noqa: UP031
        '["x"] = Filled(1f, 2), ["state"] = Filled(0f, 1), ["rate"] = Filled(16000L)',
        "GetTensorDataAsSpan<float>()[0]",
    )
    done = run_csharp(program, tmp_path)
    assert done.stdout.endswith("ms a run\n2"), done.stderr


@pytest.mark.external
@pytest.mark.parametrize(
    "provider", [one for one in PROVIDERS.values() if one.in_csharp], ids=lambda one: one.id
)
def test_the_csharp_of_each_provider_compiles_and_ort_knows_its_name(tmp_path, provider):
    config = SessionConfig(provider.id, io_binding=True, state={"xnext": "state"})
    done = run_csharp(session_code(counter(tmp_path, "x"), config).csharp, tmp_path)
    absent = r"in this build|EntryPointNotFound|Failed to load|only supported on|no longer built"
    assert done.returncode == 0 or re.search(absent, done.stderr), done.stderr
