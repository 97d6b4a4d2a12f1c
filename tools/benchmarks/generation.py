"""Set the report's tokens a second against a plain loop's, or against onnxruntime-genai's.

    python -m tools.benchmarks.generation MODEL [MODEL ...]

A model beside a genai_config.json is set against onnxruntime-genai. The two take turns.
"""

import argparse
import json
import os
import subprocess
import time
from pathlib import Path
from statistics import median

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime as ort

import ortdoctor
from tools.benchmarks.processes import print_header, print_row
from tools.cache import python_with

_TURNS, _STEPS, _THREADS = 3, 32, 1
_GENAI = """
import sys, time, onnxruntime_genai as og
config = og.Config(sys.argv[1])
config.overlay(sys.argv[2])
model = og.Model(config)
for length in [16, *map(int, sys.argv[4:])]:
    steps = int(sys.argv[3])
    params = og.GeneratorParams(model)
    params.set_search_options(max_length=length + steps + 1, min_length=length + steps + 1)
    generator = og.Generator(model, params)
    generator.append_tokens(list(range(10, 10 + length)))
    generator.generate_next_token()
    began = time.perf_counter()
    for _ in range(steps):
        generator.generate_next_token()
    print(steps / (time.perf_counter() - began))
"""


def _of_genai(model: Path, lengths: list[int]) -> list[float]:
    overlay = {"model": {"decoder": {"session_options": {"intra_op_num_threads": _THREADS}}}}
    arguments = [model.parent, json.dumps(overlay), _STEPS, *lengths]
    command = [python_with("onnxruntime-genai"), "-c", _GENAI, *arguments]
    return list(map(float, subprocess.check_output(list(map(str, command))).split()))[1:]


def _of_plain_loop(model: Path, lengths: list[int]) -> list[float]:
    options = ort.SessionOptions()
    options.intra_op_num_threads = _THREADS
    session = ort.InferenceSession(model, options)
    return [_plain_rate(session, length) for length in (16, *lengths)][1:]


def _plain_rate(session: ort.InferenceSession, length: int) -> float:
    """As people write it for optimum's exports, with the cache in numpy arrays."""
    inputs = {info.name: info.shape for info in session.get_inputs()}
    names = [info.name for info in session.get_outputs()]
    past = {name: shape for name, shape in inputs.items() if name.startswith("past")}
    cache = {name: np.zeros((1, shape[1], 0, shape[3]), np.float32) for name, shape in past.items()}
    ids, began = np.arange(10, 10 + length)[None], 0.0
    for total in range(length, length + _STEPS + 1):
        feeds = {
            "input_ids": ids,
            "attention_mask": np.ones((1, total), np.int64),
            "position_ids": np.arange(total - ids.shape[1], total)[None],
            **cache,
        }
        outputs = dict(zip(names, session.run(None, {n: feeds[n] for n in inputs}), strict=True))
        cache = {name: outputs[name.replace("past_key_values", "present")] for name in past}
        ids = outputs["logits"][:, -1].argmax(-1)[None]
        began = began or time.perf_counter()
    return _STEPS / (time.perf_counter() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    print_header("Model", "Against", "Context", "The report's", "Theirs", "Ratio")
    for model in parser.parse_args().models:
        is_genai = model.with_name("genai_config.json").exists()
        turns: dict[int, list[tuple[float, float]]] = {}
        for _ in range(_TURNS):
            found = ortdoctor.diagnose(model, providers="cpu", threads=_THREADS).generation
            assert found
            ours = {p.tokens: p.tokens_per_s for p in found.points if p.tokens in (128, 512)}
            theirs = (_of_genai if is_genai else _of_plain_loop)(model, list(ours))
            for (length, rate), other in zip(ours.items(), theirs, strict=True):
                turns.setdefault(length, []).append((rate or 0, other))
        for length, pairs in turns.items():
            rates = (f"{median(side):.1f}" for side in zip(*pairs, strict=True))
            ratio = median(rate / other for rate, other in pairs)
            peer = "onnxruntime-genai" if is_genai else "a plain loop"
            print_row(model.parent.name, peer, str(length), *rates, f"{ratio:.2f}")


if __name__ == "__main__":
    main()
