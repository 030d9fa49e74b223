"""Work for a crew's helpers, which import it by name."""

import os


def doubler(ask):
    def work(input):
        if input is None:
            raise ValueError("nothing to double")
        if isinstance(input, int):
            os._exit(input)
        return ask("double", [input])[0]

    return work
