"""Any GPU, through the native WebGPU provider."""

from ortdoctor.providers.provider import Device, DeviceClues, Provider


class WebGpu(Provider):
    def describe_device(self, clues: DeviceClues) -> Device:
        if clues.plugin_type:
            return Device(is_software=clues.plugin_type == "CPU")
        return Device(is_software=all(adapter.software for adapter in clues.adapters))


PROVIDER = WebGpu(
    "webgpu",
    "WebGPU",
    "WebGpuExecutionProvider",
    device="webgpu",
    first_run_work="It compiles a shader for each node.",
    csharp_name="WebGPU",
)
