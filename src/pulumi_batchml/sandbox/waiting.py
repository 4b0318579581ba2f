"""Polling for what a controller will do."""

import time
from collections.abc import Callable


def becomes_true(condition: Callable[[], object], within: float, every: float = 0.1) -> bool:
    deadline = time.monotonic() + within
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(every)
    return True
