"""Write a faster or repaired model, with proof that its outputs are the same."""

import argparse
from pathlib import Path

from ortdoctor.cli import options
from ortdoctor.cli.output import add_output_arguments, prepare_output
from ortdoctor.cli.terminal import say, terminal_progress
from ortdoctor.errors import OrtDoctorError
from ortdoctor.fixes.request import SAVED_LEVELS
from ortdoctor.schema.options import FIX_BUDGET_S
from ortdoctor.schema.words import split_names


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="it is never changed")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="OUT", help="the model to write"
    )
    add = parser.add_argument_group(
        "fixes by name, written whenever their proof passes"
    ).add_argument
    add("--freeze", action="store_true", help="fix the sizes that --shape and --dim give")
    add("--opset", type=int, metavar="N", help="convert to this opset, down or up")
    add("--simplify", action="store_true", help="run onnxsim")
    add(
        "--save-optimized", choices=SAVED_LEVELS, help="save the graph that ORT's CPU provider runs"
    )
    add("--float32", action="store_true", help="compute in float32, not in float16 or float64")
    add = parser.add_argument_group("rewrites and proof").add_argument
    add("--skip", action="append", metavar="FIX", help="leave out this default rewrite")
    add("--no-rewrites", action="store_true", help="leave out all of them")
    add("--allow-unproven", action="store_true", help="accept a fix whose proof is inconclusive")
    add("--threads", type=int, metavar="N", help="race with this many threads (default: ORT's)")
    options.add_runtime_arguments(parser)
    options.add_workload_arguments(parser, FIX_BUDGET_S)
    add_output_arguments(parser, takes_o=False)
    parser.set_defaults(fail_on="never")  # The status says whether the fix was made.


def run(arguments: argparse.Namespace) -> int:
    from ortdoctor.fixes.saving import data_path
    from ortdoctor.workflows.fix import fix

    if not arguments.output.name.strip("-"):
        raise OrtDoctorError("-o takes the name of the model to write, such as fixed.onnx.")
    kept = [arguments.output, data_path(arguments.output), *(arguments.inputs or [])]
    output = prepare_output(arguments, [arguments.model], also_read=kept)
    keywords = options.keywords(arguments, arguments.model)
    with terminal_progress() as progress:
        report = fix(
            arguments.model,
            arguments.output,
            freeze=arguments.freeze,
            opset=arguments.opset,
            simplify=arguments.simplify,
            save_optimized=arguments.save_optimized,
            float32=arguments.float32,
            allow_unproven=arguments.allow_unproven,
            rewrites=not arguments.no_rewrites,
            skip=split_names(arguments.skip),
            threads=arguments.threads,
            _progress=progress,
            **keywords,
        )
    status = output.deliver(report)
    if report.fix and report.fix.status == "written":
        say(f"Wrote {arguments.output}")
    return status
