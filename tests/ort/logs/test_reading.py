import gzip
import tracemalloc
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ortdoctor import text
from ortdoctor.errors import OrtDoctorError
from ortdoctor.ort.logs.reading import read_sessions
from tests.support import field
from tests.support.logs import LOG_FORMS, LOGS, PROFILE_FORMS, PROFILES

CPU_NODES = {("/head/größe (1)", "Hardmax"), ("batch", "Gather"), ("target", "Concat")}
LOG = LOGS[-1].read_text(encoding="utf-8")
PROFILE = PROFILES[-1].read_text(encoding="utf-8")


def sessions_in(folder, content):
    path = folder / "sent.txt"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_sessions(path)


@pytest.mark.parametrize(
    ("sample", "form"),
    [*product(LOGS, LOG_FORMS), *product(PROFILES, PROFILE_FORMS)],
    ids=lambda value: getattr(value, "name", value),
)
def test_every_form_gives_the_clean_files_result(tmp_path, sample, form):
    send = (LOG_FORMS | PROFILE_FORMS)[form]
    records = sessions_in(tmp_path, send(sample.read_text(encoding="utf-8")))
    assert len(records) == (2 if form == "twice" else 1)
    for record in records:
        assert {(node.name, node.op_type) for node in record.cpu_nodes} == CPU_NODES
        assert record.node_counts == {"cpu": 3, "cuda": 4}
        assert (record.device, record.memcpy_count, record.cut_off) == ("cuda", 2, False)


@pytest.mark.parametrize("sample", [LOG, PROFILE], ids=["log", "profile"])
def test_shape_arithmetic_is_told_from_real_work(tmp_path, sample):
    [record] = sessions_in(tmp_path, sample)
    arithmetic = {node.name for node in record.cpu_nodes if node.reason == "shape-arithmetic"}
    assert arithmetic == {"batch", "target"}


def test_a_log_of_warnings_counts_each_sessions_copies(tmp_path):
    warnings = "".join(line for line in LOG.splitlines(True) if "[W:" in line)
    records = sessions_in(tmp_path, warnings + warnings.replace("2 Memcpy", "7 Memcpy"))
    assert [(record.memcpy_count, record.node_counts) for record in records] == [(2, {}), (7, {})]


def test_the_copies_of_subgraphs_add_up(tmp_path):
    warning = next(line for line in LOG.splitlines(True) if "Memcpy nodes are added" in line)
    [record] = sessions_in(tmp_path, warning + warning.replace("graph sample", "graph body"))
    assert record.memcpy_count == 4


def test_a_log_that_ends_within_the_placement_says_so(tmp_path):
    [record] = sessions_in(tmp_path, LOG[: LOG.index("Concat (target)")])
    assert (record.cut_off, record.device, len(record.cpu_nodes)) == (True, "cuda", 2)


def test_a_profile_cut_after_its_first_run_still_holds_every_node(tmp_path):
    [record] = sessions_in(tmp_path, PROFILE[: PROFILE.index("model_run") + 200])
    assert (record.cut_off, record.trace.truncated, len(record.cpu_nodes)) == (False, True, 3)
    [record] = sessions_in(tmp_path, PROFILE[: PROFILE.index("Hardmax")])
    assert record.cut_off


def test_one_file_can_hold_both_kinds(tmp_path):
    assert [record.source for record in sessions_in(tmp_path, LOG + PROFILE)] == ["log", "profile"]


@pytest.mark.parametrize(
    "line",
    [
        "Using onnxruntime-gpu==1.22.0",
        r"C:\Users\ann\.nuget\packages\microsoft.ml.onnxruntime.gpu\1.22.0\runtimes",
        "Current ORT Version is: 1.22.0",
    ],
)
def test_the_release_is_taken_from_wherever_it_is_named(tmp_path, line):
    assert sessions_in(tmp_path, f"{line}\n{LOG}")[0].ort_version == "1.22.0"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"\xff\xfe", "is empty"),
        (PROFILE[:30], "ends before any event"),
        (b"Hello\nworld\n", "no ONNX Runtime log line"),
        (b'{"schema_version": 1}', "ortdoctor render"),
        (gzip.compress(LOG.encode()), "Unpack it"),
        (field.gelu_not_fused().SerializeToString(), "--model"),
    ],
    ids=["empty", "mark only", "cut", "prose", "report", "gzip", "model"],
)
def test_a_file_of_another_kind_gets_its_cause(tmp_path, content, cause):
    with pytest.raises(OrtDoctorError, match=cause):
        sessions_in(tmp_path, content)


def test_a_missing_file_and_a_folder_get_their_cause(tmp_path):
    with pytest.raises(OrtDoctorError, match="No such file"):
        read_sessions(tmp_path / "gone.log")
    with pytest.raises(OrtDoctorError, match="folder"):
        read_sessions(tmp_path)


@settings(max_examples=60)
@given(st.sampled_from([LOG, PROFILE]), st.floats(0.1, 1))
def test_a_cut_file_gives_the_whole_result_or_says_that_it_is_cut(tmp_path, sample, share):
    data = sample.encode()
    [record] = sessions_in(tmp_path, data[: int(len(data) * share)])
    found = {(node.name, node.op_type) for node in record.cpu_nodes}
    assert found <= CPU_NODES
    assert (
        record.cut_off or not record.node_counts or (found, record.memcpy_count) == (CPU_NODES, 2)
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
@pytest.mark.parametrize("name", ["编码器上层", "整数数据格式", "エンコーダのそう", "кодировщик"])
def test_a_name_in_any_script_survives_a_file_of_one_encoding(tmp_path, encoding, name):
    [record] = sessions_in(tmp_path, LOG.replace("größe", name).encode(encoding))
    assert f"/head/{name} (1)" in [node.name for node in record.cpu_nodes]


def test_a_wide_line_among_short_narrow_ones_is_read(tmp_path):
    error = "[ONNXRuntimeError] : 1 : FAIL : CUDA failure 2: out of memory\r\n"
    [record] = sessions_in(tmp_path, b"OK\r\n" * 20 + error.encode("utf-16-le") + b"OK\r\n")
    assert record.messages[-1].kind == "out-of-memory"


def test_a_western_name_survives_colour_codes(tmp_path):
    coloured = "".join(f"\x1b[0;93m{line}\x1b[m\n" for line in LOG.splitlines())
    [record] = sessions_in(tmp_path, coloured.encode("cp1252", "replace"))
    assert "/head/größe (1)" in [node.name for node in record.cpu_nodes]


def test_a_narrow_error_among_wide_lines_is_read(tmp_path):
    error = b"[ONNXRuntimeError] : 1 : FAIL : CUDA failure 2: out of memory\r\n"
    [record] = sessions_in(tmp_path, LOG.encode("utf-16-le") + error)
    assert (record.memcpy_count, record.messages[-1].kind) == (2, "out-of-memory")


@pytest.mark.parametrize(
    ("sample", "form"),
    [*product([LOG], LOG_FORMS), *product([PROFILE], PROFILE_FORMS)],
    ids=lambda value: "log" if value is LOG else "profile" if value is PROFILE else value,
)
def test_the_result_is_the_same_wherever_a_block_ends(tmp_path, monkeypatch, sample, form):
    if form == "powershell of a console":  # It mixes encodings, which can garble a name.
        sample = sample.replace("größe", "size")
    data = (LOG_FORMS | PROFILE_FORMS)[form](sample)
    whole = sessions_in(tmp_path, data)
    for block_bytes in (3000, 3404, 5012):
        monkeypatch.setattr(text, "BLOCK_BYTES", block_bytes)
        assert sessions_in(tmp_path, data) == whole


def test_a_long_log_is_never_held_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 1 << 14)
    sessions_in(tmp_path, LOG)  # For the imports.
    line = "2025-03-01 10:00:00.1 [V:onnxruntime:, bfc_arena.cc:317 Extend] Extended by 1024.\n"
    (tmp_path / "long.log").write_text(LOG + line * (4_000_000 // len(line)), encoding="utf-8")
    tracemalloc.start()
    try:
        assert read_sessions(tmp_path / "long.log")[0].memcpy_count == 2
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()
