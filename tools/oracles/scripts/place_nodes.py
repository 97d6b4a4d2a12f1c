"""Create a session on a GPU provider for each model in a folder, and keep what shows its placement.

    python place_nodes.py PROVIDER FOLDER

FOLDER/models.json lists the models' paths. For the Nth, this writes the verbose log to N.log and,
if it loads, the graph that the session would run to N.onnx.
"""

import json
import os
import sys
from pathlib import Path

import onnxruntime
from plugins import plugin_devices


def create_session(model: str, provider: str, saved: Path) -> None:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 0
    options.optimized_model_filepath = str(saved)  # This also turns DirectML's fusion off.
    providers = None
    if devices := plugin_devices(provider):
        options.add_provider_for_devices(devices, {})
    else:
        providers = [(provider, {"device_id": 0})]
    session = onnxruntime.InferenceSession(model, options, providers, enable_fallback=False)
    if provider not in session.get_providers():
        raise SystemExit(f"{provider} did not start.")


def main(provider: str, folder: str) -> None:
    onnxruntime.disable_telemetry_events()
    console = os.dup(2)
    for number, model in enumerate(json.loads(Path(folder, "models.json").read_bytes())):
        saved = Path(folder, f"{number}.onnx")
        with saved.with_suffix(".log").open("wb") as log:
            os.dup2(log.fileno(), 2)
            try:
                create_session(model, provider, saved)
            except Exception:  # ORT's errors have no common base. The missing graph tells.
                saved.unlink(missing_ok=True)
            finally:
                os.dup2(console, 2)


if __name__ == "__main__":
    main(*sys.argv[1:])
