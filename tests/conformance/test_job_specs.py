"""The cases of job-spec-valid, with the API server as the judge."""

import pytest

from tests.conformance.test_namespaces import answer
from tests.rules.cases.wiring import JOBS
from tests.support.clusters import edited


@pytest.mark.parametrize(("bad", "good"), JOBS)
def test_the_server_refuses_just_the_bad_job(bare_api, bad, good):
    jobs = (edited(job, "metadata.namespace", "default") for job in (bad, good))
    refused, taken = (answer(bare_api, job) for job in jobs)
    assert "is invalid" in refused
    assert isinstance(taken, dict), taken
