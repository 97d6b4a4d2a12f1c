"""Read ONNX Runtime logs and profiles, from any language, and explain what they record."""

import argparse
from pathlib import Path

from ortdoctor.cli import options
from ortdoctor.cli.output import add_output_arguments, prepare_output
from ortdoctor.cli.terminal import terminal_progress
from ortdoctor.options import Options, RuntimeOptions
from ortdoctor.providers.registry import parse_provider


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="LOG_OR_PROFILE")
    parser.add_argument("--model", type=Path, help="join them to this model's graph")
    options.add_runtime_arguments(parser)
    add_output_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from ortdoctor.workflows.triage import triage

    files = options.with_wildcards_expanded(arguments.files)
    also_read = [*files[1:], *filter(None, [arguments.model])]
    output = prepare_output(arguments, files[:1], also_read=also_read)
    runtime = RuntimeOptions(**options.runtime_keywords(arguments))
    providers = tuple(map(parse_provider, options.provider_names(arguments)))
    with terminal_progress() as progress:
        report = triage(files, arguments.model, Options(runtime, providers=providers), progress)
    return output.deliver(report)
