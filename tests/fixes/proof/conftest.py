from dataclasses import replace

import pytest

from ortdoctor.comparing.reference import Reference
from ortdoctor.comparing.variant import Variant
from ortdoctor.fixes.proof.cases import choose_cases
from ortdoctor.fixes.proof.hard_cases import choose_hard_cases
from ortdoctor.fixes.proof.prover import Prover
from ortdoctor.model.describe import describe
from ortdoctor.model.file import open_model
from ortdoctor.model.skeleton import Skeleton
from ortdoctor.options import WorkloadOptions
from ortdoctor.progress import Budget
from ortdoctor.schema.measurement import SessionConfig
from ortdoctor.workload.workload import Workload
from tests.support.models import save


@pytest.fixture
def prove(shared_worker, tmp_path):
    def prove(original, candidate, *, loads=True, options=None, fixes=()):
        file = open_model(save(original, tmp_path))
        old = Variant(shared_worker, file.skeleton, SessionConfig(threads=1))
        new = Skeleton(candidate, tmp_path)
        workload = Workload(describe(file), options or WorkloadOptions())
        reference = choose_cases(old if loads else old.with_model(new), workload, new, Budget(60))
        hard = choose_hard_cases(reference.variant, workload, new, Budget(6000), any_values=True)
        if not loads:
            reference = Reference(replace(old, by_evaluator=True), reference.cases)
        return Prover(reference, hard=hard).prove(new, fixes)

    return prove
