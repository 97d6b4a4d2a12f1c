"""Print or write a stored report, JSON or HTML, in another format."""

import argparse
from pathlib import Path

from ortdoctor.cli.output import add_output_arguments, prepare_output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("report", type=Path, metavar="REPORT", help="a JSON or HTML report")
    add_output_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    from ortdoctor.report.stored import load_report

    # Converting a report is no review, so its findings fail only a gate that is asked for here.
    gated = arguments.fail_on or arguments.baseline
    status = prepare_output(arguments, [arguments.report]).deliver(load_report(arguments.report))
    return status if gated else 0
