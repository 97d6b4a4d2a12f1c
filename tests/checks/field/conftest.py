import pytest

from ortdoctor.checks.judge import judge
from ortdoctor.model.describe import describe
from ortdoctor.model.file import open_model
from ortdoctor.schema.evidence import Evidence
from ortdoctor.schema.options import Options
from ortdoctor.schema.releases import known_limits
from tests.support.models import save


@pytest.fixture
def findings(tmp_path):
    """What one rule finds in a model's file, given any further evidence."""

    def find(rule, model, *, ort="1.32.0", providers=(), **gathered):
        described = describe(open_model(save(model, tmp_path)))
        options = Options(providers=providers)
        evidence = Evidence(options, known_limits(ort), described, **gathered)
        return [finding for finding in judge(evidence) if finding.rule == rule]

    return find
