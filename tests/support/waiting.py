from pulumi_batchml.sandbox.waiting import becomes_true


def wait_for(condition, what, within=90):
    assert becomes_true(condition, within), f"waited {within} s for {what}"
