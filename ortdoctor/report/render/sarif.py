"""SARIF 2.1.0, for code-scanning tools."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote

from ortdoctor.checks.pages import page, rule_ids
from ortdoctor.checks.verdict import introduced
from ortdoctor.report.render.actions import result_of
from ortdoctor.report.render.entry import Entry
from ortdoctor.report.render.phrases import command_line
from ortdoctor.schema.finding import Finding
from ortdoctor.words import inert

Json = dict[str, Any]

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_BASELINE_STATES = {"new": "new", "worse": "updated", "known": "unchanged"}
_MOST_NODES = 20
_LONGEST_DESCRIPTION = 1024  # GitHub's limit.


def sarif_log(entries: Sequence[Entry]) -> Json:
    """One run for all inputs, since GitHub refuses several runs of one tool in one upload."""
    results = [result for entry in entries for result in _results(entry)]
    rules = [_rule(rule) for rule in dict.fromkeys(result["ruleId"] for result in results)]
    invocation = {
        "executionSuccessful": all(entry.report and entry.report.complete for entry in entries),
        "toolExecutionNotifications": [note for entry in entries for note in _notifications(entry)],
    }
    version = next((entry.report.tool_version for entry in entries if entry.report), "unknown")
    driver = {"name": "ortdoctor", "version": version, "rules": rules}
    run = {"tool": {"driver": driver}, "invocations": [invocation], "results": results}
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _rule(rule: str) -> Json:
    if rule not in rule_ids():  # A stored report can name a rule of another release.
        text = {"text": rule}
        return {"id": rule, "shortDescription": text, "fullDescription": text, "help": text}
    about = page(rule)
    return {
        "id": rule,
        "shortDescription": {"text": about.title},
        "fullDescription": {"text": _first_paragraph(about.body)},
        "help": {"text": about.body, "markdown": about.body},
        "defaultConfiguration": {"level": about.severity},
    }


def _first_paragraph(body: str) -> str:
    paragraphs = (part for part in body.split("\n\n") if part.strip() and not part.startswith("#"))
    return " ".join(next(paragraphs).split())[:_LONGEST_DESCRIPTION]


def _results(entry: Entry) -> Iterator[Json]:
    seen: Counter[str] = Counter()
    for finding in entry.report.findings if entry.report else ():
        # The fingerprint leaves out counts and times, so that an alert lives on as they change.
        identity = f"{entry.label}|{finding.rule}|{finding.provider}"
        seen[identity] += 1
        fingerprint = hashlib.sha256(f"{identity}|{seen[identity]}".encode()).hexdigest()[:32]
        nodes = [{"name": name} for name in dict.fromkeys(finding.nodes[:_MOST_NODES])]
        result = {
            "ruleId": finding.rule,
            "level": finding.severity,
            "message": _message(_explanation(finding)),
            "locations": [_location(entry) | {"logicalLocations": nodes}],
            # GitHub reads only the second.
            "partialFingerprints": {
                "ortdoctor/v1": fingerprint,
                "primaryLocationLineHash": f"{fingerprint}:1",
            },
            "properties": {"basis": finding.basis, "provider": finding.provider},
        }
        if finding.since_baseline:
            result["baselineState"] = _BASELINE_STATES[finding.since_baseline]
        yield result


def _explanation(finding: Finding) -> str:
    parts = [introduced(finding), f"({finding.basis})"]
    if remedy := finding.remedy:
        result = result_of(remedy)
        parts += [remedy.advice, result and f"Measured: {result}.", command_line(remedy.command)]
    return " ".join(filter(None, parts))


def _notifications(entry: Entry) -> Iterator[Json]:
    gaps = entry.report.not_checked if entry.report else []
    notes = [("note", f"Not checked: {gap.subject}: {gap.reason}") for gap in gaps]
    for level, text in notes if entry.report else [("error", entry.problem)]:
        yield {"level": level, "message": _message(text), "locations": [_location(entry)]}


def _location(entry: Entry) -> Json:
    """A model has no lines, but GitHub shows no result without one."""
    artifact = {"uri": quote(entry.label or ".")}
    region = {"startLine": 1, "startColumn": 1, "endLine": 1, "endColumn": 1}
    return {"physicalLocation": {"artifactLocation": artifact, "region": region}}


def _message(text: str) -> Json:
    """In SARIF, [text](target) is a link and {0} is a placeholder."""
    text = inert(text)
    if "](" in text:
        text = re.sub(r"[\\\[\]]", r"\\\g<0>", text)
    return {"text": text.replace("{", "{{").replace("}", "}}")}
