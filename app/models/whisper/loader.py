"""Loads Whisper on the runtime that a device uses."""

from tidemill.datatypes.model_ref import ModelRef
from tidemill.models.runtime.devices import Device
from tidemill.models.whisper.base import Whisper


def load_whisper(model: ModelRef, device: Device) -> Whisper:
    if device.uses_torch:
        from tidemill.models.whisper.gpu import TorchWhisper

        return TorchWhisper(model, device)
    from tidemill.models.whisper.cpu import CpuWhisper

    return CpuWhisper(model, device)
