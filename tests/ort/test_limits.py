import onnxruntime as ort

from ortdoctor.ort.limits import probe_limits
from ortdoctor.releases import NEWEST_KNOWN, known_limits, release_of


def test_an_unknown_release_states_its_own_limits(shared_worker):
    probed, known = probe_limits(shared_worker), known_limits(ort.__version__)
    assert probed.exact
    if release_of(ort.__version__) <= NEWEST_KNOWN:
        assert (probed.ir_version, probed.opsets) == (known.ir_version, known.opsets)
