"""Runs the real command, as a user does."""

import json
import os
import subprocess
import sys


def start(*arguments, cwd, env=None, **options):
    return subprocess.Popen(
        [sys.executable, "-m", "ortdoctor", *map(str, arguments)],
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in (env or {}).items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        **options,
    )


def finish(process):
    out, err = process.communicate(timeout=300)
    assert "Traceback" not in err
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def ortdoctor(*arguments, cwd, env=None, **options):
    return finish(start(*arguments, cwd=cwd, env=env, **options))


def json_report(*arguments, cwd, env=None, status=0):
    done = ortdoctor(*arguments, "--json", cwd=cwd, env=env)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


def findings(report, rule):
    return [finding for finding in report["findings"] if finding["rule"] == rule]
