import onnx
import pytest

import ortdoctor
from tests.support.models import save


@pytest.fixture
def fix(tmp_path, even_races):
    def fix(model, **keywords):
        """The outcome, and the model that was written, if any."""
        path, output = save(model, tmp_path), tmp_path / "fixed.onnx"
        report = ortdoctor.fix(path, output, **{"budget": 600, "threads": 1, **keywords})
        assert path.read_bytes() == model.SerializeToString()
        assert output.exists() == (report.fix.status == "written")
        return report.fix, onnx.load(output) if output.exists() else None

    return fix
