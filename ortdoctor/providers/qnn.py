"""Qualcomm's NPUs, through QNN. Its libraries have their own licence, so we never install them."""

import re
from collections.abc import Collection, Mapping

from ortdoctor.providers.provider import Declined, Provider
from ortdoctor.words import quoted

_CHIP = {"soc_model": "60", "htp_arch": "73"}
_REFUSAL = re.compile(r"Validation FAILED.*\n((?:\tOperator.*\n)+)\tREASON : (.*)")
_NODE = re.compile(r"Operator type: (\S+) Node name: (.*) Node index")


class Qnn(Provider):
    def options_for_asking(self, given: Mapping[str, str], device_type: str) -> dict[str, str]:
        backend = {} if given.keys() & {"backend_path", "backend_type"} else {"backend_type": "htp"}
        names_a_chip = device_type == "NPU" or not given.keys().isdisjoint(_CHIP)
        return backend | ({} if names_a_chip else _CHIP) | dict(given)

    def logged_refusals(self, log: str) -> dict[str, Declined]:
        """It is asked before and after the layout changes, and its last answer holds."""
        found = {}
        for nodes, reason in _REFUSAL.findall(log.replace("\r", "")):
            is_free = re.search("Cannot get shape|Dynamic shape", reason)
            for op_type, name in _NODE.findall(nodes):
                detail = f"QNN declines {op_type}, and says {quoted(reason.strip())}."
                found[name] = Declined("free-shape" if is_free else "declined", detail)
        return found

    def caveat(self, options: Mapping[str, str], op_types: Collection[str]) -> str:
        chip = {key: options[key] for key in _CHIP if options.get(key, "").isdecimal()}
        settings = ", ".join(f"`{key}={value}`" for key, value in chip.items())
        name = "a Snapdragon X Elite" if chip == _CHIP else "the chip that you named"
        target = f"{name} ({settings})" if chip else "this machine's chip"
        other = " Name another with `--provider-option qnn.soc_model=N` and `qnn.htp_arch=N`."
        other = other if chip == _CHIP else ""
        return f"The real provider was asked to compile it for {target}.{other}"


PROVIDER = Qnn(
    "qnn",
    "QNN",
    "QNNExecutionProvider",
    compiles_subgraphs=True,
    is_asked=True,
    how_to_ask=(
        "It takes Qualcomm's libraries, under Qualcomm's licence, on Linux or Windows. If you "
        "accept that, install ortdoctor's `qnn` extra (`pip install onnxruntime-qnn`), or name a "
        "Python that has it with `--python`."
    ),
)
