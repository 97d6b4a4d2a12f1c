import getpass
import platform

import pytest

from ortdoctor.report import privacy
from ortdoctor.report.privacy import scrub, scrub_text
from ortdoctor.report.render.as_json import render_json
from tests.support.reports import facts, finding, full_report, report


@pytest.mark.parametrize(
    ("text", "scrubbed"),
    [
        ("Load model from /home/kim/My Models/net.onnx failed", "Load model from net.onnx failed"),
        (r"from C:\Users\Kim Lee\OneDrive - Firm\net.onnx failed", "from net.onnx failed"),
        (r"D:\a\_work\1\s\core\graph\model.cc:180 Model::Model", "model.cc:180 Model::Model"),
        (r'"C:\\Users\\kim\\net.onnx"', '"net.onnx"'),
        ("C:/Users/kim/net.onnx", "net.onnx"),
        (r"\\server\share\kim\net.onnx", "net.onnx"),
        (r"\\?\C:\Users\kim\net.onnx", "net.onnx"),
        (r"in C:\Users\Kim Lee is", "in <path> is"),
        ("in /home/kim.lee.", "in <path>."),
        ("/home/kim has net.onnx", "<path> has net.onnx"),
        ("in /srv/customer/cache", "in <path>"),
        ("PATH=/opt/a/lib:/home/kim/lib", "PATH=<path>:<path>"),
        ("[/usr/lib/libcudnn.so.9]", "[libcudnn.so.9]"),
        ("GPU=0 ; hostname=kims-pc ; file=/src/a.cc ;", "GPU=0 ; hostname=<host> ; file=a.cc ;"),
    ],
)
def test_paths_lose_their_folders(text, scrubbed):
    assert scrub_text(text) == scrubbed


@pytest.mark.parametrize(
    "text",
    [
        "Name:'/encoder/layer.0/attention/MatMul_output_0' and/or 3/4 GFLOP/s",
        "See https://onnxruntime.ai/docs/install.html",
        "/data/conv/Conv",
    ],
)
def test_what_only_looks_like_a_path_stays(text):
    assert scrub_text(text) == text


@pytest.mark.parametrize("name", ["/model/layers.0/attn/output_0", "/conv1/Conv", "a:b\\c"])
def test_names_of_nodes_stay(name):
    before = report(findings=[finding(nodes=[name], message=f'At "{name}".')])
    assert scrub(before) == before


def test_a_path_goes_from_every_field():
    assert "kim" not in render_json(scrub(full_report("/home/kim/net.onnx")))


def test_this_user_and_host_go_from_messages_and_metadata(monkeypatch, request):
    monkeypatch.setattr(getpass, "getuser", lambda: "kimlee")
    monkeypatch.setattr(platform, "node", lambda: "build7.example.com")
    privacy._identities.cache_clear()
    request.addfinalizer(privacy._identities.cache_clear)
    found = finding(quote="BUILD7 refused kimlee")
    after = scrub(
        report(model=facts(metadata={"by": "kimlee@build7.example.com"}), findings=[found])
    )
    assert after.findings[0].quote == "<host> refused <user>"
    assert after.model.metadata == {"by": "<user>@<host>"}


def test_a_file_name_that_is_not_utf8_can_be_stored():
    assert r"\ufffd.onnx" in render_json(scrub(report(command=["\udcff.onnx"])))
