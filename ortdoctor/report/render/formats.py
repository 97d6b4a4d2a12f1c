"""Picks a renderer. Each is imported only when it is asked for, since jinja2 is slow to import."""

from collections.abc import Sequence

from ortdoctor.report.render.as_json import render_json
from ortdoctor.report.render.entry import Entry
from ortdoctor.report.render.text import Screen, render_text


def render(entries: Sequence[Entry], kind: str, screen: Screen, *, several: bool = False) -> str:
    """One document. JSON is a list if `several`, however many of them could be read."""
    reports = [entry.report for entry in entries if entry.report]
    if kind == "json":
        return render_json(reports if several else reports[0]) + "\n"
    if kind == "sarif":
        from ortdoctor.report.render.sarif import sarif_log

        return render_json(sarif_log(entries)) + "\n"
    if kind == "markdown":
        from ortdoctor.report.render.markdown import render_markdown

        return "\n".join(map(render_markdown, reports))
    if kind == "html":
        from ortdoctor.report.render.html import render_index, render_page

        if several:
            return render_index(entries)
        return render_page(reports[0], entries[0].shell, entries[0].index_name)
    return "\n".join(render_text(report, screen) for report in reports)
