"""Write a small model that has real faults to the current folder, and examine it."""

import argparse
from pathlib import Path

from ortdoctor.cli.check import add_check_flags, check_models
from ortdoctor.cli.terminal import say
from ortdoctor.errors import OrtDoctorError
from ortdoctor.files import replacing

_FILE = Path("ortdoctor-demo.onnx")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_check_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    from ortdoctor.model.demo import demo_model, is_demo_model

    # It is kept, so that the commands which the report suggests can be tried on it.
    if _FILE.exists() and not is_demo_model(_FILE):
        raise OrtDoctorError(f"{_FILE} exists and is not the demo. Run this in another folder.")
    with replacing(_FILE) as partial:
        partial.write_bytes(demo_model().SerializeToString())
    say(f"Wrote the demo model to {_FILE}.")
    return check_models(arguments, [_FILE])
