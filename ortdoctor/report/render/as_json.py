"""JSON that survives any console's encoding."""

import json
import re

import msgspec

_NOT_ASCII = re.compile(r"[^\x00-\x7e]+")


def render_json(value: object, indent: int = 2) -> str:
    """In ASCII, since PowerShell decodes what a program prints with the console's code page."""
    text = msgspec.json.format(msgspec.json.encode(value), indent=indent).decode()
    return _NOT_ASCII.sub(lambda found: json.dumps(found[0])[1:-1], text)
