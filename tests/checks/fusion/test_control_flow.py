from tests.support import field


def test_costly_control_flow_is_a_warning_from_the_file_alone(finding):
    assert finding("control-flow", field.loop_over_rows()).severity == "warning"
    assert "4 Convs" in finding("control-flow", field.if_wrapper()).message
