import time


def becomes_true(condition, within):
    deadline = time.monotonic() + within
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True


def wait_for(condition, what, within=90):
    assert becomes_true(condition, within), f"waited {within} s for {what}"
