"""Explain the errors, logs and profiles of ONNX Runtime, from any language."""

import argparse
import sys
from pathlib import Path

from ortdoctor.cli import options
from ortdoctor.cli.output import add_output_arguments, prepare_output
from ortdoctor.cli.terminal import terminal_progress
from ortdoctor.options import Options, RuntimeOptions
from ortdoctor.providers.registry import parse_provider
from ortdoctor.text import STANDARD_INPUT


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="*",
        type=Path,
        metavar="FILE",
        help="an error, a log or a profile; by default, or with -, standard input",
    )
    parser.add_argument("--model", type=Path, help="join them to this model's graph")
    options.add_runtime_arguments(parser)
    options.add_provider_option(parser.add_argument)
    add_output_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from ortdoctor.workflows.arguments import provider_options_of
    from ortdoctor.workflows.triage import triage

    files = options.with_wildcards_expanded(arguments.files) or [STANDARD_INPUT]
    also_read = [*files[1:], *filter(None, [arguments.model])]
    subject = Path("pasted") if files[0] == STANDARD_INPUT else files[0]
    output = prepare_output(arguments, [subject], also_read=also_read)
    runtime = RuntimeOptions(**options.runtime_keywords(arguments))
    providers = tuple(map(parse_provider, options.provider_names(arguments)))
    given = provider_options_of(arguments.provider_option, providers)
    asked = Options(runtime, providers=providers, provider_options=given)
    if STANDARD_INPUT in files and sys.stdin.isatty():
        keys = "Ctrl+Z and Enter" if sys.platform == "win32" else "Ctrl+D"
        print(f"Paste the text. Then press {keys} on a new line.", file=sys.stderr)
    with terminal_progress() as progress:
        report = triage(files, arguments.model, asked, progress)
    return output.deliver(report)
