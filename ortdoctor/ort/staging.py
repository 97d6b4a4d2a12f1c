"""Gives an in-memory model a file, for the releases that cannot optimize it from bytes."""

import filecmp
import hashlib
import shutil
from pathlib import Path

from onnx import ModelProto

from ortdoctor.model.external import reference
from ortdoctor.model.walk import all_tensors
from ortdoctor.ort.client import Worker
from ortdoctor.releases import release_of

# Before this, any optimizer that reads an external tensor fails if the model has no path.
_FIRST_WITH_DATA_FOLDER = (1, 21)


def needs_a_file(worker: Worker) -> bool:
    return release_of(worker.info.ort_version) < _FIRST_WITH_DATA_FOLDER


def staged(worker: Worker, model: ModelProto, data_folder: Path) -> Path:
    """The model's file in the worker's scratch folder, with its weight files beside it."""
    folder = worker.scratch / hashlib.sha256(bytes(data_folder)).hexdigest()[:12]
    path = folder / worker.scratch_path("-staged.onnx").name
    folder.mkdir(exist_ok=True)
    for location in {reference(tensor).get("location") for tensor in all_tensors(model)}:
        if location and (data_folder / location).is_file():
            _link(data_folder / location, folder / location)
    path.write_bytes(model.SerializeToString())
    return path


def _link(weights: Path, place: Path) -> None:
    if place.is_symlink() or (place.exists() and filecmp.cmp(weights, place)):
        return
    place.parent.mkdir(parents=True, exist_ok=True)
    try:
        place.symlink_to(weights.absolute())
    except OSError:  # Windows allows links only in developer mode.
        shutil.copy2(weights, place)
