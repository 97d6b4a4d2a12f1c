"""The tables and the plot of a change of precision."""

import math
from typing import NamedTuple

from ortdoctor.checks.outputs.wording import agreement
from ortdoctor.report.render.comparison import Table, outputs_table, without_empty_columns
from ortdoctor.schema.measurement import Speedup
from ortdoctor.schema.precision import Precision, Setting
from ortdoctor.schema.report import Report
from ortdoctor.words import counted, percent, quoted

_LOWEST, _HIGHEST = -3, 0
"""Powers of ten of the error."""


def precision_tables(report: Report, most_rows: int = 200) -> list[Table]:
    if not (found := report.fix and report.fix.precision):
        return []
    heads = ("Setting", "#Error", "#With margin", "#Top-1", "#Speed", "#On the prompt", "Result")
    worst = sorted(found.outputs, key=lambda output: -output.of_worst_part)[:most_rows]
    kept = [(f"{one.op_type} {quoted(one.node)}", one.reason) for one in found.kept_in_float]
    more = [f"And {len(kept) - most_rows:,} more."] if len(kept) > most_rows else []
    tables = [
        Table("What was tried", heads, list(map(_row, found.settings)), [_method(found)]),
        outputs_table(worst),
        Table("Left in float32", ("Node", "Why"), kept[:most_rows], more),
    ]
    return [without_empty_columns(table) for table in tables if table.rows]


def _row(setting: Setting) -> list[str]:
    result = "chosen" if setting.chosen else "" if setting.within_budget else "over budget"
    return [
        setting.title,
        percent(setting.error),
        percent(setting.error_bound),
        "" if setting.top1_agreement is None else agreement(setting.top1_agreement),
        *(_speed(race) if race else "" for race in (setting.speedup, setting.prompt_speedup)),
        setting.objection or result,
    ]


def _speed(race: Speedup) -> str:
    return f"{race.ratio:.2f}x{', inconclusive' if race.inconclusive else ''}"


def _method(found: Precision) -> str:
    budget = f"The budget is {percent(found.max_error)}"
    budget += f" and {agreement(found.min_agreement)} agreement" if found.min_agreement else ""
    if not found.held_out_count:
        return f"{budget}. The inputs were made up."
    used = counted(found.calibration_count, "sample")
    return f"{budget}. Calibrated on {used}, and judged on {found.held_out_count:,}."


class Mark(NamedTuple):
    """Places run from 0 to 1, rightwards and downwards."""

    x: float
    y: float
    setting: Setting


class SpeedPlot(NamedTuple):
    marks: list[Mark]
    errors: list[tuple[float, str]]
    speeds: list[tuple[float, str]]
    limit: float


def speed_plot(found: Precision | None) -> SpeedPlot | None:
    raced = [(one, one.speedup.ratio) for one in found.settings if one.speedup] if found else []
    if not found or not raced:
        return None
    step = (
        0.5 if (fastest := max(1, *(ratio for _, ratio in raced))) < 4 else math.ceil(fastest / 6)
    )
    count = math.floor(fastest / step) + 1
    return SpeedPlot(
        [Mark(_x_of(one.error_bound), 1 - ratio / count / step, one) for one, ratio in raced],
        [(_x_of(10**power), percent(10**power)) for power in range(_LOWEST, _HIGHEST + 1)],
        [(1 - tick / count, f"{tick * step:g}x") for tick in range(count + 1)],
        _x_of(found.max_error),
    )


def _x_of(error: float) -> float:
    power = min(_HIGHEST, math.log10(max(error, 10**_LOWEST)))
    return (power - _LOWEST) / (_HIGHEST - _LOWEST)
