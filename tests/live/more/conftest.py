"""These build four more programs, for which CI has no time."""

import pytest

from pulumi_batchml.core.jobs.kinds import JOB_KINDS
from pulumi_batchml.core.schedulers.by_name import SCHEDULERS


@pytest.fixture
def changes(scheduler):
    """Every operator that the scheduler takes."""
    support = SCHEDULERS[scheduler].support
    taken = (kind.operator for kind in JOB_KINDS if not support.refusal(scheduler, kind))
    return {"operators": list(dict.fromkeys(filter(None, taken)))}
