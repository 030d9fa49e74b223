"""Holds the processor to what CUDA allows during a capture."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tidemill.models.runtime import torch_replay

# These read a value back, make a shape from values, or copy one in from the host.
_FORBIDDEN = {"_local_scalar_dense", "item", "is_nonzero", "nonzero", "masked_select", "lift_fresh"}


class _Capturing(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        assert operation.overloadpacket.__name__ not in _FORBIDDEN, f"{operation} cannot be captured"
        return operation(*arguments, **(options or {}))


def capture_strictly(monkeypatch):
    """Returns a set that gets the name of each function that is captured."""
    imitate, captured = torch_replay._imitate_capture, set()

    def capture(function, inputs):
        assert not torch.is_inference_mode_enabled()
        captured.add(function.__name__)
        with _Capturing():
            return imitate(function, inputs)

    monkeypatch.setattr(torch_replay, "_imitate_capture", capture)
    return captured
