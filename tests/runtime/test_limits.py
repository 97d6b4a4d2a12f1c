import onnxruntime as ort

from ortdoctor.runtime.limits import probe_limits
from ortdoctor.schema.releases import NEWEST_KNOWN, known_limits, release_of


def refusal(model):
    try:
        ort.InferenceSession(model, providers=["CPUExecutionProvider"])
    except Exception as error:
        return str(error)
    return ""


def test_an_unknown_release_states_its_own_limits():
    probed, known = probe_limits("1.999.0", refusal), known_limits(ort.__version__)
    assert probed.exact
    if release_of(ort.__version__) <= NEWEST_KNOWN:
        assert (probed.ir_version, probed.opsets) == (known.ir_version, known.opsets)
