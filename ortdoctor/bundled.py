"""Locates the data files: inside the package once installed, at the root of a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parent

RULES = _ROOT / "rules"
PROVIDER_TABLES = RULES / "providers"
MESSAGES = RULES / "messages"
TEMPLATES = _ROOT / "reports" / "templates"
