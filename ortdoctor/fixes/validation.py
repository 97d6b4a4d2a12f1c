"""Refuses a request that makes no sense, before any work is done."""

from ortdoctor.errors import OrtDoctorError
from ortdoctor.fixes.opset.convert import NEWEST_OPSET, OLDEST_OPSET
from ortdoctor.fixes.request import SAVED_LEVELS, Request
from ortdoctor.fixes.rewrites.catalog import REWRITES

_MAX_THREADS = 1024


def check_request(request: Request) -> None:
    if request.opset is not None and not OLDEST_OPSET <= request.opset <= NEWEST_OPSET:
        raise OrtDoctorError(f"--opset takes a number from {OLDEST_OPSET} to {NEWEST_OPSET}.")
    if request.save_optimized not in (None, *SAVED_LEVELS):
        raise OrtDoctorError(f"--save-optimized takes one of {', '.join(SAVED_LEVELS)}.")
    if request.threads is not None and not 1 <= request.threads <= _MAX_THREADS:
        raise OrtDoctorError(f"--threads takes a number from 1 to {_MAX_THREADS}.")
    known = [transform.id for transform in REWRITES]
    for name in sorted(request.skip.difference(known)):
        raise OrtDoctorError(f"--skip: no rewrite is named {name!r}. They are {', '.join(known)}.")
