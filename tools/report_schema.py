"""Regenerate docs/report.schema.json from the report's types.

python -m tools.report_schema
"""

import json
from pathlib import Path
from typing import Any

import msgspec

from ortdoctor.files import write_text
from ortdoctor.schema.report import SCHEMA_VERSION, Report

SCHEMA_FILE = Path(__file__).parents[1] / "docs" / "report.schema.json"


def report_schema() -> dict[str, Any]:
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"ortdoctor report, format version {SCHEMA_VERSION}",
        **msgspec.json.schema(Report),
    }


if __name__ == "__main__":
    write_text(SCHEMA_FILE, json.dumps(report_schema(), indent=1) + "\n")
