"""Builds what the live tests run, before they compete for the processors."""

from pulumi_batchml.integrations.karmada.sandbox.programs import karmada_programs, karmadactl
from pulumi_batchml.sandbox.aws.programs import aws_programs
from pulumi_batchml.sandbox.controllers import local_controllers
from pulumi_batchml.sandbox.extras import UnavailableError
from pulumi_batchml.sandbox.programs import all_programs
from tests.live import kueue
from tests.support.typescript import sdk_generator


def why_unavailable(name):
    try:
        for extra in local_controllers()[name].extras:
            extra.provide()
    except UnavailableError as error:
        return str(error)
    return None


if __name__ == "__main__":
    all_programs()
    aws_programs()
    karmada_programs()
    karmadactl()
    sdk_generator()
    for extra in ("yunikorn", "ray"):  # The slow tests build the others.
        why_unavailable(extra)
    kueue.PROGRAM.provide()
