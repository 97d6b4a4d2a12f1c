"""Examine this machine: its ONNX Runtime packages, providers, libraries, GPUs, CPU and memory."""

import argparse

from ortdoctor.cli import options
from ortdoctor.cli.output import add_output_arguments, prepare_output
from ortdoctor.cli.terminal import terminal_progress
from ortdoctor.options import RuntimeOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_runtime_arguments(parser, providers=False)
    add_output_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from ortdoctor.workflows.env import examine_environment

    output = prepare_output(arguments, [])
    runtime = RuntimeOptions(**options.runtime_keywords(arguments))
    with terminal_progress() as progress:
        report = examine_environment(runtime, progress)
    return output.deliver(report)
