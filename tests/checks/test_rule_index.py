import re
from pathlib import Path

from ortdoctor.checks.pages import rule_ids

INDEX = Path(__file__).parents[2] / "docs" / "rules.md"


def test_the_manual_leads_from_a_symptom_to_every_rule():
    linked = re.findall(r"\| \[([\w-]+)\]\(\.\./rules/\1\.md\) \|", INDEX.read_text("utf-8"))
    assert set(linked) == set(rule_ids())
