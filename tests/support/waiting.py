from pulumi_batchml.sandbox.waiting import becomes_true


def wait_for(condition, what, within=180):
    assert becomes_true(condition, within), f"waited {within} s for {what}"
