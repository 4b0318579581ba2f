from pulumi_batchml.integrations.kinds.choir.release import CHOIR_RELEASE

from pulumi_batchml.check.rules.finding import WARNING
from pulumi_batchml.check.rules.rule import rule
from pulumi_batchml.check.rules.subjects import gang_fault, gangs
from pulumi_batchml.check.rules.topics import Topic


@rule("choir-of-one", WARNING, gangs, CHOIR_RELEASE)
def choir_of_one(gang, _):
    """One pod needs no gang.

    Fix: write it as a Job.
    """
    if gang.kind == "Choir" and gang.replicas == 1:
        yield gang_fault(gang, "has one voice", "raise voices", ("spec", "voices"))


PROVIDES = (Topic("Operators", choir_of_one),)
