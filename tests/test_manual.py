"""Runs the manual's examples, and follows its links."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from ortdoctor.model.demo import demo_model
from tests.support.commands import ortdoctor
from tests.support.models import save

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def commands(page):
    return re.findall(r"^\$ (.*)", "".join(blocks(page, "console")), re.M)


def scripts(page):
    return [block for block in blocks(page, "python") if "import ortdoctor\n" in block]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if commands(p) + scripts(p)], ids=lambda p: p.name
)
def test_the_examples_run(page, tmp_path):
    save(demo_model(), tmp_path)
    (tmp_path / "ortdoctor.toml").write_text("budget = 1")
    for command in commands(page):
        program, *arguments = shlex.split(command, comments=True)
        assert program == "ortdoctor"
        done = ortdoctor(*arguments, cwd=tmp_path)
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    for script in scripts(page):
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
