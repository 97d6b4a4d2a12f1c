"""--sha256, which keeps a pasted command from acting on another file of the same name."""

import argparse
import hashlib
import re
from pathlib import Path

from ortdoctor.errors import OrtDoctorError
from ortdoctor.model.sniff import check_readable


def add_hash_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--sha256", type=_digits, metavar="HEX", help="refuse a model whose hash starts otherwise"
    )


def check_hash(model: Path, expected: str | None) -> None:
    if expected is None:
        return
    if not model.exists():
        raise OrtDoctorError(f"{model} is not here. Run this in the folder that holds it.")
    check_readable(model)
    expected, _, weights = expected.partition(".")
    with model.open("rb") as file:
        found = hashlib.file_digest(file, "sha256").hexdigest()[: len(expected)]
    if found != expected:
        raise OrtDoctorError(
            f"{model} is not the model that this command was made for: its SHA-256 starts with "
            f"{found}. Run it in that model's folder, or leave out --sha256 to use this one."
        )
    if weights:
        from ortdoctor.model.file import open_model

        if open_model(model).weights_sample != weights:
            raise OrtDoctorError(
                f"{model} has other weights than the model that this command was made for. Run it "
                "in that model's folder, or leave out --sha256 to use this one."
            )


def _digits(text: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{8,64}(\.[0-9a-f]{8})?", text.lower()):
        raise argparse.ArgumentTypeError(f"{text!r} is not 8 to 64 hexadecimal digits")
    return text.lower()
