import pytest

from ortdoctor import OrtDoctorError
from ortdoctor.cli.config import Config, load_config


@pytest.fixture
def project(tmp_path):
    (tmp_path / ".git").mkdir()
    (tmp_path / "models").mkdir()
    return tmp_path


def test_the_nearest_file_is_found_and_its_paths_are_relative_to_it(project):
    (project / "pyproject.toml").write_text('[tool.ortdoctor]\nbaseline = "old.json"')
    (project / "models" / "pyproject.toml").write_text("[not even toml")
    assert load_config(None, project / "models").baseline == str(project / "old.json")
    (project / "ortdoctor.toml").write_text('fail-on = "never"')
    assert load_config(None, project / "models") == Config(fail_on="never")


def test_the_search_stops_at_the_root_of_the_repository(project):
    (project / "ortdoctor.toml").write_text("redact = true")
    (project / "models" / ".git").mkdir()
    assert load_config(None, project / "models") == Config()


def test_only_a_named_file_may_name_a_program(project):
    path = project / "ortdoctor.toml"
    path.write_text('python = "venv/python"')
    with pytest.raises(OrtDoctorError, match="may not name a program"):
        load_config(None, project)
    assert load_config(path, project).python == str(project / "venv/python")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows_is_read(project, encoding):
    text = '# café\r\nignore = ["control-flow"]\r\nbudget = 5\r\n'
    (project / "ortdoctor.toml").write_bytes(text.encode(encoding))
    assert load_config(None, project) == Config(ignore=["control-flow"], budget=5)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('fail_on = "error"', "Did you mean fail-on?"),
        ("zzz = 1", "The keys are select"),
        ('fail-on = "warn"', "Choose error, warning or never"),
        ("budget = -1", "budget"),
        ("budget = inf", "budget"),
        ("ort = 1.20", "Expected `str | null`, got `float` - at `ort`"),
        ("dim = {batch = 1}", 'dim = ["batch=1"]'),
        ('format = "json"', "The keys are"),
        ('ignore = "control-flow, cpu-falback"', "ortdoctor.toml: There is no rule"),
        ('provider = ["cdua"]', "ortdoctor.toml: There is no provider"),
        ("ignore = [", "not valid TOML"),
    ],
)
def test_a_mistake_is_named(project, text, complaint):
    (project / "ortdoctor.toml").write_text(text)
    with pytest.raises(OrtDoctorError) as refusal:
        load_config(None, project)
    assert complaint in str(refusal.value)
