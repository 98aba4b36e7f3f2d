"""Waiting for another thread or process to get somewhere."""

import time


def wait_until(condition, patience=60, every=0.03):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(every)
    return value
