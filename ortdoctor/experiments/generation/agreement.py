"""Tests that the loop calls a decoder rightly: a cache must change the time, and not the result."""

import numpy as np

from ortdoctor.comparing.metrics import largest_difference
from ortdoctor.experiments.generation.loop import Loop
from ortdoctor.model.operator_kinds import DYNAMIC_QUANTIZERS
from ortdoctor.ort.process import OrtError
from ortdoctor.ort.session import Session
from ortdoctor.ort.worker.values import unpack
from ortdoctor.workload.modes import with_tokens

_PROMPT, _STEPS, _SECONDS = 3, 4, 5
_ALLOWED = 0.2
"""Prompts and steps take other kernels, which round differently: by about 0.03 in 4 bits."""


def steps_agree(loop: Loop, session: Session) -> bool | None:
    """None where one call on the whole text cannot be made, or may rightly differ."""
    workload, decoder = loop.workload, loop.decoder
    counts = (_PROMPT, _PROMPT + _STEPS)
    short, whole = (with_tokens(workload, workload.cases[0], cached=0, new=n) for n in counts)
    if (
        not decoder.takes_steps
        or decoder.needs_first_call
        or [workload.token_counts(case) for case in (short, whole)] != [(0, n) for n in counts]
        or len(workload.shapes(whole)[decoder.tokens]) != 2
        or any(node.op_type in DYNAMIC_QUANTIZERS for _, node in workload.model.graph.walk())
    ):
        return None
    feeds, shapes, wiring = dict(workload.feeds(whole)), workload.shapes(short), loop.wiring
    start = {
        name: value if np.shape(value) == tuple(shapes[name]) else workload.feeds(short)[name]
        for name, value in feeds.items()
    }
    try:
        stepped = session.generate(start, 0, wiring, _STEPS, _SECONDS)
        if len(stepped["tokens"]) <= _STEPS:
            return None
        chosen = np.array(stepped["tokens"][:-1]) % wiring["id_limit"]
        feeds[decoder.tokens] = text = feeds[decoder.tokens].copy()
        text[0] = [*start[decoder.tokens][0], *chosen]
        at_once = session.generate(feeds, 0, wiring, 0, _SECONDS)
    except OrtError:
        return None
    expected, actual = (unpack(one["last_logits"]).astype(float) for one in (at_once, stepped))
    if not np.isfinite(expected).all():
        return None
    # Only the gaps between logits choose a token, and some models add a large offset to all.
    centred = ([{decoder.logits: logits - np.median(logits)}] for logits in (expected, actual))
    return largest_difference(*centred) <= _ALLOWED
