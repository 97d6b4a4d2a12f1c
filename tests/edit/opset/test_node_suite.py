from tools import opset_suite


def test_a_sample_of_onnx_node_tests_converts_or_blocks(capsys):
    status = opset_suite.main(["--sample", "20", "--seed", "1"])
    summary = capsys.readouterr().out
    assert status == 0, summary
    assert ": 0 converted" not in summary
