"""Checks ortdoctor's GPU paths on each real GPU here, and prints a table for docs/method.md.

    python -m tools.check_gpu [--python PYTHON] [--provider NAME]... [MODEL]...

It examines small generated models, and any that you name. The status is 1 if a check fails, and 2
if no provider starts on a real device.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import ModelProto, numpy_helper, parser

from ortdoctor import OrtDoctorError, Report, diagnose
from ortdoctor.model.demo import demo_model
from ortdoctor.options import RuntimeOptions
from ortdoctor.progress import Progress
from ortdoctor.providers.registry import parse_provider, provider_label
from ortdoctor.report.render.code import session_code
from ortdoctor.schema.measurement import Run, SessionConfig
from ortdoctor.workflows.env import examine_environment

# The first can be a CUDA graph. The second has state, and an operator that GPUs leave to the CPU.
_GRAPHS = {
    "dense": """(float[64,256] x) => (float[64,256] y)
        {a = MatMul(x, w) b = Relu(a) y = MatMul(b, w)}""",
    "recurrent": """(float[N,256] x, float[N,256] state) => (float[N,256] y, float[N,256] state_out)
        {a = MatMul(x, w) [pick] b = Hardmax(x) y = Add(a, b) state_out = Add(state, y)}""",
}


class Subject(NamedTuple):
    model: Path
    provider: str
    python: Path
    report: Report
    run: Run


class Result(NamedTuple):
    passed: bool | None
    """None if it could not be checked."""
    detail: str


def _speed(subject: Subject) -> Result:
    run = subject.run
    if run.status != "ok" or run.fell_back:
        return Result(False, run.failure.stage if run.failure else "it did not run there")
    race = f", {run.versus_cpu.ratio:.2f}x the CPU's speed" if run.versus_cpu else ""
    return Result(True, f"{run.median_ms:.3g} ms{race}")


def _outputs(subject: Subject) -> Result:
    run = subject.run
    if run.output_difference is None:
        return Result(None, "not compared")
    return Result(not run.outputs_differ, f"within {run.output_difference:.0e}. {run.note}".strip())


def _placement(subject: Subject) -> Result:
    static = diagnose(subject.model, static=True, providers=subject.provider, python=subject.python)
    predicted, measured = (r.placement.get(subject.provider) for r in (static, subject.report))
    if not predicted or not measured or measured.basis != "measured":
        return Result(None, "not both predicted and measured")
    guess, real = ((len(p.cpu_nodes), p.memcpy_count) for p in (predicted, measured))
    return Result(guess == real, f"CPU nodes and copies: {real}, predicted {guess}")


def _options(subject: Subject) -> Result:
    trials = [
        t for t in subject.report.measurements.trials if t.config.provider == subject.provider
    ]
    if failed := [trial.title for trial in trials if trial.failure]:
        return Result(False, "; ".join(failed))
    return Result(True, f"{len(trials)} raced") if trials else Result(None, "none raced")


def _pasted_code(subject: Subject) -> Result:
    trials = subject.report.measurements.trials
    raced = [t.config for t in trials if t.speedup and t.config.provider == subject.provider]
    configs = [SessionConfig(subject.provider), *raced]
    with tempfile.TemporaryDirectory() as folder:
        for config in configs:
            code = session_code(subject.report, config).python
            # It names the model without a folder, and may write beside itself.
            code = code.replace(f'"{subject.model.name}"', ascii(str(subject.model)))
            done = subprocess.run([subject.python, "-c", code], cwd=folder, capture_output=True)
            if done.returncode:
                return Result(False, f"status {done.returncode} with {config}")
    return Result(True, f"{len(configs)} ran")


_CHECKS: dict[str, Callable[[Subject], Result]] = {
    "Runs": _speed,
    "Outputs": _outputs,
    "Placement": _placement,
    "Options": _options,
    "Python to paste": _pasted_code,
}
_VERDICTS = {True: "pass", False: "**FAIL**", None: "not checked"}


def _generated(folder: Path) -> list[Path]:
    weight = np.random.default_rng(0).normal(0, 1 / 16, (256, 256)).astype(np.float32)
    models: dict[str, ModelProto] = {"demo": demo_model()}
    for name, graph in _GRAPHS.items():
        models[name] = parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {graph}')
        models[name].graph.initializer.append(numpy_helper.from_array(weight, "w"))
    for name, model in models.items():
        onnx.save(model, folder / f"{name}.onnx")
    return [folder / f"{name}.onnx" for name in models]


def _check(model: Path, provider: str, python: Path, budget: float) -> list[Result]:
    report = diagnose(model, providers=provider, python=python, budget=budget)
    run = next((run for run in report.runs if run.provider == provider), Run(provider, "skipped"))
    return [check(Subject(model, provider, python, report, run)) for check in _CHECKS.values()]


def check_gpus(given: argparse.Namespace) -> int:
    python, wanted = given.python.absolute(), set(map(parse_provider, given.provider))
    machine = examine_environment(RuntimeOptions(python), Progress()).environment
    statuses = [
        status
        for status in (machine.providers if machine else [])
        if status.starts and (given.allow_software or not status.software_device)
        if not wanted or status.provider in wanted
    ]
    if not (machine and machine.runtime and statuses):
        raise OrtDoctorError("No provider starts on a real device here. `ortdoctor env` says why.")
    print(f"ORT {machine.runtime.ort_version} on {machine.system}, {machine.cpu}\n")
    print(f"| Provider | Device | Model | {' | '.join(_CHECKS)} |")
    print("|---" * (3 + len(_CHECKS)) + "|")
    failed = False
    with tempfile.TemporaryDirectory() as folder:
        models = [*_generated(Path(folder)), *(model.absolute() for model in given.models)]
        for status in statuses:
            device = (
                "**software, no GPU**" if status.software_device else status.device or "unnamed"
            )
            for model in models:
                results = _check(model, status.provider, python, given.budget)
                failed |= any(result.passed is False for result in results)
                cells = [f"{_VERDICTS[result.passed]}: {result.detail}" for result in results]
                row = [provider_label(status.provider), device, model.stem, *cells]
                print(f"| {' | '.join(row)} |", flush=True)
    return int(failed)


def main() -> int:
    flags = argparse.ArgumentParser(description="Check ortdoctor on this machine's GPUs.")
    flags.add_argument("models", nargs="*", type=Path, metavar="MODEL")
    flags.add_argument("--python", type=Path, default=Path(sys.executable), help="the one with ORT")
    flags.add_argument("--provider", action="append", default=[], help="by default, all that start")
    flags.add_argument("--budget", type=float, default=120, help="seconds for each model")
    flags.add_argument("--allow-software", action="store_true", help="also take emulated devices")
    try:
        return check_gpus(flags.parse_args())
    except OrtDoctorError as error:
        print(error, file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
