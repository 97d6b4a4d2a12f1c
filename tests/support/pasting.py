"""The forms in which people paste an error, and the report on such a text."""

import html
import json
import re
import textwrap

from ortdoctor.options import Options
from ortdoctor.progress import Progress
from ortdoctor.workflows.triage import triage

HEADER = "2025-03-01 10:00:00.1 [{}:onnxruntime:, file.cc:1 onnxruntime::Function] "
WARNING, ERROR = HEADER.format("W"), HEADER.format("E")
NODE = "Non-zero status code returned while running {} node. Name:'{}' Status Message: "
TRACEBACK = """Traceback (most recent call last):
  File "/srv/app/serve.py", line 8, in <module>
    session.run(None, feeds)
  File "/usr/lib/python3/onnxruntime/capi/onnxruntime_inference_collection.py", line 273, in run
    return self._sess.run(output_names, input_feed, run_options)
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
"""
_ISSUE = """### Describe the issue

My model worked last week. Now `run` throws an OnnxRuntimeException, and I see no reason:

```python
try:
    out = session.run(None, feeds)
except MemoryError as err:
    print(f"EP Error: {{err}} using {{providers}}")
```

```
{}
```
Any help is welcome!

### ONNX Runtime Version or Commit ID

1.20.1
"""


def report_on(folder, text, model=None, **options):
    (folder / "app.log").write_text(text, encoding="utf-8")
    return triage([folder / "app.log"], model, Options(**options), Progress())


def said(finding):
    return f"{finding.message} {finding.remedy.advice}"


def _rows(text, width):
    lines = (textwrap.wrap(line, width, break_on_hyphens=False) for line in text.splitlines())
    return [row for rows in lines for row in rows]


def _prefixed(prefix):
    return lambda text: "\n".join(prefix + line for line in text.splitlines())


FORMS = {
    "traceback": lambda text: TRACEBACK + text,
    "issue": lambda text: _ISSUE.format(TRACEBACK + text),
    "quoted": lambda text: f"I get this:\n\n{_prefixed('> ')(text)}\n\nWhy?",
    "inline": lambda text: f"It stops with\n`{text.strip()}`\n\nWhy?",
    "bold": lambda text: f"**{text.strip()}**",
    "html": lambda text: f"<pre>{html.escape(text)}</pre>",
    "one line": lambda text: " ".join((TRACEBACK + text).split()),
    "wrapped": lambda text: "\n".join(_rows(text, 72)),
    "cut at 80": lambda text: "\n".join(row.rstrip() for row in re.findall(".{1,80}", text)),
    "container": lambda text: "\n".join(f"ml-1  | {' ' * 29}{row:<51}" for row in _rows(text, 51)),
    "docker desktop": lambda text: _prefixed("2025-03-01 10:00:00 ")(FORMS["container"](text)),
    "dated": _prefixed("[2025-03-01 10:00:00] "),
    "logcat": _prefixed("E/AndroidRuntime( 4711): "),
    "json": lambda text: json.dumps({"status": 500, "error": {"detail": text}}),
    "after a warning": lambda text: (
        f"{WARNING}Rerunning with verbose output will show more\n{text}"
    ),
}
