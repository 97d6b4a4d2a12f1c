"""Moves a model to the opset that was asked for, or to the versions that the runtime loads."""

from ortdoctor.edit.constant_folding import fold_constants
from ortdoctor.edit.editable import drop_unused_imports
from ortdoctor.edit.opset.convert import (
    ML_DOMAIN,
    NEWEST_OPSET,
    OLDEST_OPSET,
    convert_opset,
    lower_ml_opset,
)
from ortdoctor.edit.refusal import Refusal
from ortdoctor.edit.versions import ir_version_for, opset_of, with_ir_version
from ortdoctor.fixes.fix import Applied, Draft, Option, named_fix
from ortdoctor.ort.messages import meaning_of
from ortdoctor.ort.session import load_failure

_OPTION = Option(
    "opset", "convert to this opset, down or up", range(OLDEST_OPSET, NEWEST_OPSET + 1)
)
_FIRST_PATCHY_OPSET = 18
"""From here on, a release can accept an opset before it has all of its kernels."""


@named_fix("lower-opset", f"Lower the opset of {ML_DOMAIN}", is_repair=True)
def fit_ml_opset(draft: Draft) -> Applied | None:
    highest = draft.job.limits.opsets[ML_DOMAIN]
    if opset_of(draft.skeleton.proto, ML_DOMAIN) <= highest:
        return None
    lower_ml_opset(draft.edit(), highest)
    return Applied(title=f"Lower {ML_DOMAIN} to opset {highest}")


@named_fix("raise-opset", "Raise the opset", option=_OPTION)
def raise_opset(draft: Draft) -> Applied | None:
    old, asked = opset_of(draft.skeleton.proto), draft.job.asked[_OPTION.name]
    if asked <= old:
        return None
    caveats = _convert(draft, asked)
    version = max(draft.skeleton.proto.ir_version, _fitting_ir_version(draft))
    draft.skeleton = with_ir_version(draft.skeleton, version)
    _refuse_without_kernel(draft)
    return Applied(title=f"Convert from opset {old} to {asked}", warnings=caveats)


@named_fix("lower-opset", "Lower the opset", option=_OPTION, is_repair=True)
def lower_opset(draft: Draft) -> Applied | None:
    old, asked = opset_of(draft.job.original.proto), draft.job.asked.get(_OPTION.name)
    highest = draft.job.limits.opsets["ai.onnx"]
    opset = asked or (highest if old > highest else _opset_with_kernels(draft))
    if opset is None or opset > old:
        return None
    caveats = _convert(draft, opset)
    while not asked and (lower := _opset_with_kernels(draft)):
        opset, caveats = lower, caveats + _convert(draft, lower)
    if asked:
        _refuse_without_kernel(draft)
    return Applied(title=f"Convert from opset {old} to {opset}", warnings=caveats)


def _opset_with_kernels(draft: Draft) -> int | None:
    """The opset before that of a kernel which ORT says that it lacks."""
    job, model = draft.job, draft.skeleton
    if job.original_loads and model is job.original:
        return None
    if model.proto.ir_version > job.limits.ir_version:
        model = with_ir_version(model, job.limits.ir_version)
    failure = load_failure(job.worker, model)
    since = int(meaning_of(failure).values.get("since_opset", 0)) if failure else 0
    version = min(since, opset_of(model.proto))
    return version - 1 if version >= _FIRST_PATCHY_OPSET else None


def _refuse_without_kernel(draft: Draft) -> None:
    """A valid node can still lack a kernel, for its type or its opset. Only ORT can tell."""
    if not draft.job.original_loads:  # A later fix may yet remove the node.
        return
    failure = load_failure(draft.job.worker, draft.skeleton)
    if failure and meaning_of(failure).kind == "no-kernel":
        release, opset = draft.job.limits.ort_version, opset_of(draft.skeleton.proto)
        raise Refusal(f"ORT {release} has no kernel for a node at opset {opset}.", failure.message)


def _convert(draft: Draft, opset: int) -> list[str]:
    before = draft.skeleton
    try:
        caveats = convert_opset(draft.edit(), opset)
    except Refusal as refusal:  # It may only need a rank, or an operand that can be worked out.
        draft.skeleton = before
        try:
            fold_constants(draft.edit())
        except RuntimeError:  # onnxscript fails on some valid nodes.
            raise refusal from None
        caveats = convert_opset(draft.edit(), opset)
    drop_unused_imports(draft.skeleton.proto)
    return caveats


@named_fix("lower-ir-version", "Lower the IR version", is_repair=True)
def lower_ir_version(draft: Draft) -> Applied | None:
    job, proto = draft.job, draft.skeleton.proto
    old = opset_of(job.original.proto)
    # An opset is lowered for an old runtime, which would refuse a new IR version as well.
    lowered = opset_of(proto) < old or job.asked.get(_OPTION.name) == old
    version = _fitting_ir_version(draft) if lowered else job.limits.ir_version
    if proto.ir_version <= version:
        return None
    draft.skeleton = with_ir_version(draft.skeleton, version)
    return Applied(title=f"Lower the IR version to {version}")


def _fitting_ir_version(draft: Draft) -> int:
    return min(ir_version_for(draft.skeleton.proto), draft.job.limits.ir_version)
