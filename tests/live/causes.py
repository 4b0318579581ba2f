"""Asking `batchml why` of a job in the sandbox."""

import json
import time

from pulumi_batchml.commands.why.diagnose import diagnose
from pulumi_batchml.commands.why.formats import as_json
from pulumi_batchml.commands.why.lookup import fetch, parse_subject
from pulumi_batchml.plan.aws.access import member_group
from tests.live.platform import START_SECONDS


def why(api, job):
    """What `--format json` prints."""
    kind = f"{job['kind']}.{job['apiVersion'].rpartition('/')[0]}".rstrip(".")
    subject = parse_subject([kind, job["metadata"]["name"]])
    asked = fetch(api, subject, job["metadata"]["namespace"])
    return json.loads(as_json(diagnose(api, asked, time.time())))


def answer_once(api, job, holds):
    deadline = time.monotonic() + START_SECONDS
    while not holds(answer := why(api, job)):
        assert time.monotonic() < deadline, json.dumps(answer, indent=1)
        time.sleep(0.5)
    return answer


def expect_cause(platform, job, cause, researcher=None):
    """Waits until an administrator is told the cause, and a member of the job's team too.

    `researcher` is for a cause that a member cannot see; False for a job of no team.
    Gives both answers.
    """
    admins = answer_once(platform.api, job, lambda answer: answer["cause"] == cause)
    if researcher is False:
        return admins, None
    member = platform.api.as_user("someone", member_group(job["metadata"]["namespace"]))
    return admins, answer_once(member, job, lambda told: told["cause"] == (researcher or cause))
