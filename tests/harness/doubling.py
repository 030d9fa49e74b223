"""Work for child processes, which import it by name."""

import os

from tidemill.system.child_process import request


def double(input):
    if input is None:
        raise ValueError("nothing to double")
    if isinstance(input, int):
        os._exit(input)
    return request("double", [input])[0]
