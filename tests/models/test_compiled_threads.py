import subprocess
import sys

# Each child is a process that has not yet called a network.
SCRIPT = """
import os, signal, sys, threading
import numpy as np
from tidemill.models.runtime.compiled import Network; from tidemill.models.runtime.openvino import openvino
from tidemill.models.runtime.devices import Device

ov = openvino()
for _ in range(8):
    if not (child := os.fork()):
        signal.alarm(30)
        given = ov.opset13.parameter([2], ov.Type.f32)
        network = Network(ov.Model([ov.opset13.relu(given)], [given]), Device(threads=4))
        together = threading.Barrier(4)
        sys.setswitchinterval(1e-6)
        Device(threads=4).map(lambda _: (together.wait(), network(np.zeros(2, np.float32))), range(4))
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""


def test_threads_may_make_their_first_call_at_once():
    ended = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
