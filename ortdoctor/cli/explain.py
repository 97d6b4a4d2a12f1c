"""Describe a rule, or list them all."""

import argparse
import sys


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("rule", nargs="?", metavar="RULE", help="such as cpu-fallback")


def run(arguments: argparse.Namespace) -> int:
    from ortdoctor.checks.pages import page, rule_ids

    if arguments.rule is None:
        pages = [page(rule) for rule in rule_ids()]
        width = max(len(one.rule) for one in pages)
        print("\n".join(f"{one.rule:{width}}  {one.severity:7}  {one.title}" for one in pages))
        return 0
    found = page(arguments.rule)
    text = f"# {found.title}\n\n`{found.rule}`, by default: {found.severity}\n\n{found.body}"
    if sys.stdout.isatty():
        from rich.console import Console
        from rich.markdown import Markdown

        console = Console()
        console.print(Markdown(text), width=min(console.width, 100))
    else:
        print(text)
    return 0
